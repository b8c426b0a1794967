package eventtx

import (
	"context"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
)

type serviceKey struct{}

type service struct {
	box      outbox.Outbox
	appended func()
}

// WithOutbox returns the context for a Service's parts. Under it, [Lend] makes
// their transactions take events for box, and [Appended] calls appended.
func WithOutbox(ctx context.Context, box outbox.Outbox, appended func()) context.Context {
	return context.WithValue(ctx, serviceKey{}, &service{box, appended})
}

// Appended tells the Service, if ctx is one's, that events have committed.
func Appended(ctx context.Context) {
	if s, ok := ctx.Value(serviceKey{}).(*service); ok {
		s.appended()
	}
}

// Lend calls do with tx, which takes events if ctx is from [WithOutbox]. Those
// that are still queued when do returns nil are sent then. It sets appends if do
// has emitted, or has asked for the outbox, as an append does.
func Lend(ctx context.Context, tx pgx.Tx, appends *atomic.Bool, do func(context.Context, pgx.Tx) error) error {
	s, ok := ctx.Value(serviceKey{}).(*service)
	if !ok {
		return do(ctx, tx)
	}
	q := &queue{ctx: ctx, box: s.box, inner: tx}
	if err := q.call(func(tx *Tx) error { return do(ctx, tx) }); err != nil {
		return err
	}
	if q.appends.Load() {
		appends.Store(true)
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
