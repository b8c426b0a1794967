package consumer

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
)

// Handler applies an event in tx, which is READ COMMITTED. The consumer commits
// if the handler returns nil in time; tx's own Commit and Rollback only return
// [ErrManagedTx]. After any other outcome the handler is called again, so what
// it does outside tx may happen more than once.
type Handler func(ctx context.Context, tx pgx.Tx, event outbox.Event) error

// BatchHandler is a [Handler] for many events in one transaction. Each
// aggregate's are in order. If it fails, it is called with fewer and fewer of
// them, until the event at fault is alone.
type BatchHandler func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error

// ForeignHandler is a [Handler] for a record that is not an event. Such a
// record has no version, so a redelivery reaches the handler again.
type ForeignHandler func(ctx context.Context, tx pgx.Tx, msg *message.Message) error

type routeKey struct{ aggregateType, eventType string }

// route is where events go. Only events with the same route share a transaction.
type route struct {
	handle  BatchHandler
	batched bool
}

var (
	// unhandled events only move the cursor.
	unhandled = &route{batched: true}
	// notEvent is the route of records that are not events.
	notEvent = &route{}
)

// Handle registers h for events of one type. An empty eventType takes every
// type of that aggregate type that has no handler of its own. Events that no
// handler takes, and markers, only move the cursor.
//
// It panics if those events already have a handler.
func (c *Consumer) Handle(aggregateType, eventType string, h Handler) {
	c.register(routeKey{aggregateType, eventType}, h == nil, &route{
		handle: func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error { return h(ctx, tx, events[0]) },
	})
}

// HandleBatch is [Consumer.Handle] for a [BatchHandler]. A batch is what has
// arrived while earlier ones ran, so it takes a subscriber with many messages
// in flight to fill one.
func (c *Consumer) HandleBatch(aggregateType, eventType string, h BatchHandler) {
	c.register(routeKey{aggregateType, eventType}, h == nil, &route{handle: h, batched: true})
}

// On is [Consumer.Handle] for one kind of event. A payload that does not decode
// is a failure of the handler.
func On[T any](c *Consumer, kind outbox.Kind[T], h func(ctx context.Context, tx pgx.Tx, event outbox.Event, value T) error) {
	c.Handle(kind.AggregateType, kind.EventType, func(ctx context.Context, tx pgx.Tx, event outbox.Event) error {
		value, err := kind.Decode(event)
		if err != nil {
			return err
		}
		return h(ctx, tx, event, value)
	})
}

// HandleForeign registers h for records that lack inorder's headers, have them
// wrong, or have a null value. Without it, or if it fails, they are set aside.
func (c *Consumer) HandleForeign(h ForeignHandler) {
	if c.foreign != nil {
		panic("consumer: foreign records already have a handler")
	}
	c.foreign = h
}

func (c *Consumer) register(key routeKey, isNil bool, r *route) {
	switch {
	case isNil:
		panic("consumer: handler is nil")
	case key.aggregateType == "":
		panic("consumer: a handler needs an aggregate type")
	case key.eventType == outbox.Skipped:
		panic("consumer: markers reach no handler")
	case c.routes[key] != nil:
		panic(fmt.Sprintf("consumer: events %q of %q already have a handler", key.eventType, key.aggregateType))
	}
	c.routes[key] = r
}

func (c *Consumer) routeOf(event *outbox.Event) *route {
	if event.Type == outbox.Skipped {
		return unhandled
	}
	for _, eventType := range [...]string{event.Type, ""} {
		if r := c.routes[routeKey{event.Aggregate.Type, eventType}]; r != nil {
			return r
		}
	}
	return unhandled
}
