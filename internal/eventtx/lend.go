package eventtx

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
)

type outboxKey struct{}

// WithOutbox returns the context for a Service's parts. Under it, [Lend] makes
// their transactions take events for box.
func WithOutbox(ctx context.Context, box outbox.Outbox) context.Context {
	return context.WithValue(ctx, outboxKey{}, box)
}

// Lend calls do with tx, which takes events if ctx is from [WithOutbox]. Those
// that are still queued when do returns nil are sent then.
func Lend(ctx context.Context, tx pgx.Tx, do func(context.Context, pgx.Tx) error) error {
	box, ok := ctx.Value(outboxKey{}).(outbox.Outbox)
	if !ok {
		return do(ctx, tx)
	}
	q := &queue{ctx: ctx, box: box, inner: tx}
	if err := q.call(func(tx *Tx) error { return do(ctx, tx) }); err != nil {
		return err
	}
	return q.flush(ctx)
}

// Unwrap sends what is queued in tx, if it was lent, and returns the transaction underneath.
func Unwrap(ctx context.Context, tx pgx.Tx) (pgx.Tx, error) {
	if t, ok := tx.(*Tx); ok {
		err := t.ready(ctx)
		return t.inner, err
	}
	return tx, nil
}

// Take empties the queue, for a caller that has a round trip for the events to join.
func (t *Tx) Take() (events []outbox.Event) {
	for _, queued := range t.events {
		events = append(events, queued.Event)
	}
	t.events = nil
	return events
}
