package wake

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
)

func TestMain(m *testing.M) { testharness.Main(m) }

// listening counts the wake-ups of each kind, from when it listens.
func listening(t *testing.T, db pg.DB) (relays, engines *atomic.Int64) {
	relays, engines = new(atomic.Int64), new(atomic.Int64)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		Listen(ctx, db, slog.New(slog.DiscardHandler), map[Kind]func(){Relays: func() { relays.Add(1) }, Engines: func() { engines.Add(1) }})
	})
	t.Cleanup(func() { cancel(); running.Wait() })
	testharness.Eventually(t, "the listener", func() bool { return relays.Load() > 0 && engines.Load() > 0 })
	relays.Store(0)
	engines.Store(0)
	return relays, engines
}

func forwarding(t *testing.T, db pg.DB, kind Kind) *Call {
	call := NewCall()
	var running sync.WaitGroup
	running.Go(func() { call.Forward(t.Context(), db, kind) })
	t.Cleanup(running.Wait)
	return call
}

func TestOnlyTheKindAndSchemaThatWereMeantAreWoken(t *testing.T) {
	pool := inordertest.NewDB(t).Pool
	db := pg.DB{Pool: pool, Schema: "one"}
	relays, engines := listening(t, db)
	if err := store.Notify(t.Context(), pool, Relays.payload("other")); err != nil {
		t.Fatal(err)
	}
	forwarding(t, db, Engines).Wake()
	testharness.Eventually(t, "the engine's wake-up", func() bool { return engines.Load() > 0 })
	if relays.Load() != 0 {
		t.Error("the relay was woken too")
	}
}

func TestABusyCallNotifiesOnceInEachGapAndAfterItsLastCall(t *testing.T) {
	db := pg.DB{Pool: inordertest.NewDB(t).Pool, Schema: "busy"}
	relays, _ := listening(t, db)
	call, began := forwarding(t, db, Relays), time.Now()
	for relays.Load() < 3 {
		call.Wake()
		time.Sleep(gap / 100)
	}
	before := relays.Load()
	call.Wake()
	testharness.Eventually(t, "the last call's notification", func() bool { return relays.Load() > before })
	if sent, most := relays.Load(), int64(time.Since(began)/gap)+1; sent > most {
		t.Errorf("%d notifications were sent, in time for %d", sent, most)
	}
}
