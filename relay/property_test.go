package relay_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"pgregory.net/rapid"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

// Replay a failure with -rapid.seed, and search longer with -rapid.checks.
func TestNothingIsLostOrReorderedWhateverWritersAndRelaysDo(t *testing.T) {
	t.Parallel()
	for _, source := range []relay.Source{relay.Poll, relay.WAL} {
		t.Run(string(source), func(t *testing.T) {
			t.Parallel()
			server := startServer(t)
			rapid.Check(t, func(t *rapid.T) {
				w := &world{fixture: fixtureOn(t, inordertest.NewDBAt(t, server.URL())), address: server.Addr(), numbered: map[string]int64{}}
				w.source = source
				w.play(t)
			})
		})
	}
}

// world is writers and relays at work on one schema.
type world struct {
	*fixture
	address  string
	writers  []*writer
	replicas []replica
	// numbered is the last version handed out for each aggregate whose writers give versions.
	numbered map[string]int64
}

// writer is an open transaction.
type writer struct {
	tx pgx.Tx
	// locked is the aggregate that it has appended to without a version.
	locked string
	given  []outbox.Event
}

type replica struct{ stop, crash func() }

func (w *world) play(t *rapid.T) {
	writing := w.connect(w.URL + "&pool_max_conns=8")
	for range rapid.IntRange(1, 8).Draw(t, "relays") {
		w.join(t)
	}
	if rapid.Bool().Draw(t, "settled") {
		w.awaitSQL(evenAmong(len(w.replicas)))
		w.awaitSource()
	}
	for range rapid.IntRange(40, 120).Draw(t, "steps") {
		switch step := rapid.SampledFrom([]string{
			"write", "write", "write", "end", "end", "burst", "pause", "pause", "join", "stop", "crash", "expire",
		}).Draw(t, "step"); {
		case step == "write" && len(w.writers) < 6:
			tx, err := writing.Begin(t.Context())
			w.check(err)
			t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
			w.write(t, &writer{tx: tx})
		case step == "end" && len(w.writers) > 0:
			w.end(take(t, &w.writers), rapid.IntRange(0, 3).Draw(t, "outcome") > 0)
		case step == "burst":
			w.appendMany("burst", rapid.IntRange(1, 4).Draw(t, "aggregates"), rapid.IntRange(1, 100).Draw(t, "events"))
		case step == "pause":
			time.Sleep(time.Duration(rapid.IntRange(1, 100).Draw(t, "ms")) * time.Millisecond)
		case step == "join" && len(w.replicas) < 8:
			w.join(t)
		case step == "stop" && len(w.replicas) > 1:
			take(t, &w.replicas).stop()
		case step == "crash":
			take(t, &w.replicas).crash()
			w.exec(`UPDATE relays SET expires_at = '-infinity' WHERE id = ANY (ARRAY(SELECT id FROM relays FOR UPDATE SKIP LOCKED))`)
			w.join(t)
		case step == "expire": // Owners go on until they notice, beside the relays that take over.
			w.exec(`UPDATE shards SET owner = NULL WHERE shard = ANY (ARRAY(SELECT shard FROM shards FOR UPDATE SKIP LOCKED))`)
		}
	}
	for len(w.writers) > 0 {
		w.end(take(t, &w.writers), true)
	}
	w.drain()
}

func take[T any](t *rapid.T, from *[]T) T {
	i := rapid.IntRange(0, len(*from)-1).Draw(t, "which")
	taken := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return taken
}

func (w *world) write(t *rapid.T, wr *writer) {
	id := fmt.Sprint("auto", rapid.IntRange(0, 5).Draw(t, "aggregate"))
	if !slices.ContainsFunc(w.writers, func(other *writer) bool { return other.locked == id }) {
		wr.locked = id
		w.appendIn(wr.tx, id, 0)
	}
	for _, id := range rapid.SliceOfN(rapid.SampledFrom([]string{"x", "y", "z"}), 1, 4).Draw(t, "numbered") {
		w.numbered[id]++
		wr.given = append(wr.given, outbox.Event{Aggregate: outbox.Aggregate{ID: id}, Version: w.numbered[id]})
		w.appendIn(wr.tx, id, w.numbered[id])
	}
	w.writers = append(w.writers, wr)
}

func (w *world) end(wr *writer, commit bool) {
	if commit {
		w.check(wr.tx.Commit(w.t.Context()))
		return
	}
	w.check(wr.tx.Rollback(w.t.Context()))
	for _, e := range slices.Backward(wr.given) { // Other events take the unused versions.
		w.appendIn(w.Pool, e.Aggregate.ID, e.Version)
	}
}

// join starts a relay whose broker is slow and fails now and then.
func (w *world) join(t *rapid.T) {
	var (
		mu      sync.Mutex
		random  = rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "broker"), 0))
		crashed atomic.Bool
	)
	unsteady := w.broker.another()
	unsteady.react(func(context.Context, outbox.Event) error {
		mu.Lock()
		luck := random.IntN(1000)
		mu.Unlock()
		time.Sleep(time.Duration(luck) * time.Microsecond)
		switch {
		case crashed.Load() || luck < 2:
			return errors.New("not sent")
		case luck < 4:
			return errAckLost
		}
		return nil
	})
	proxy := testharness.NewProxy(t, w.address)
	_, stop := w.run(w.via(proxy), unsteady, relay.Config{})
	w.replicas = append(w.replicas, replica{stop: stop, crash: func() { crashed.Store(true); proxy.Refuse(); stop() }})
}
