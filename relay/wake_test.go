package relay

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// A running relay would find the event by polling too, so this drives its parts by hand.
func TestANotifyingAppendEndsARelaysPause(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	r, err := New(db.Pool, gochannel.NewGoChannel(gochannel.Config{}, nil), Config{Schema: db.Schema})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
	listening := make(chan struct{})
	go func() { defer close(listening); r.listen(ctx, db.Pool) }()
	defer func() { cancel(); <-listening }()
	wantWoken := func() {
		t.Helper()
		far := time.Now().Add(time.Hour)
		idle := &session{Relay: r, renewAt: far, pacer: pacer{next: far}}
		if idle.wait(ctx); !isDue(idle.pacer.next) {
			t.Fatal("the relay was not woken")
		}
	}
	wantWoken() // as soon as it listens, for what it missed before

	err = pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
		event := outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: "a"}, Type: "E"}
		_, err := outbox.Outbox{Schema: db.Schema, Notify: true}.Append(ctx, tx, event)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	wantWoken()
}
