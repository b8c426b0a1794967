package consumer_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
)

func TestABusyKeyHoldsUpOnlyItsOwnEventsAndOneConnection(t *testing.T) {
	f := setUp(t)
	f.forbidParking()
	c, first, row := f.consumerOn(f.Pool, consumer.Config{Concurrency: 2}, nil), newGate(t), newGate(t)
	key := func(e outbox.Event) string { return e.Aggregate.ID[:1] }
	var refusals, complaints atomic.Int64
	c.HandleBatchBy("order", "", key, func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
		if slices.ContainsFunc(events, func(e outbox.Event) bool { return key(e) == "h" }) {
			if slices.ContainsFunc(events, func(e outbox.Event) bool { return key(e) != "h" }) {
				refusals.Add(1)
				return consumer.ErrBusy
			}
			row.pass()
		}
		return each(record)(ctx, tx, events)
	})
	c.Handle("order", "Blocker", func(context.Context, pgx.Tx, outbox.Event) error { first.pass(); return nil })
	in := f.feed(c, func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			produced, err := next(msg)
			if err != nil {
				complaints.Add(1)
			}
			return produced, err
		}
	})
	for _, id := range []string{"x", "y"} { // A backlog forms behind them.
		blocker := event(id, 1)
		blocker.Type = "Blocker"
		in.send(blocker)
	}

	held := in.send(event("ha", 1), event("ha", 2), event("hb", 1))
	others := in.send(event("a", 1), event("a", 2), event("z", 1), event("z", 2))
	first.open()
	awaitAcks(t, others...)
	held = append(held, in.send(event("hc", 1), event("hd", 1), event("ha", 3))...)
	in.deliver(event("a", 3))
	wantUnacked(t, held...)

	row.open()
	awaitAcks(t, held...)
	f.wantEffects("a", ids("a", 3)...)
	f.wantEffects("ha", ids("ha", 3)...)
	equal(t, "refused batches", 1, refusals.Load())
	equal(t, "errors that middleware saw", 0, complaints.Load())
}

func TestErrBusyForOneKeyIsAFailure(t *testing.T) {
	f := setUp(t)
	c := f.consumerOn(f.Pool, consumer.Config{}, nil)
	c.HandleBatchBy("order", "", func(outbox.Event) string { panic("no key") },
		func(context.Context, pgx.Tx, []outbox.Event) error { return consumer.ErrBusy })
	f.feed(c).deliver(event("a", 1))
	f.wantParked("a1 failed")
}
