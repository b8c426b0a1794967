package consumer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/jsonfit"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/setting"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/outbox"
)

// ErrManagedTx is what Commit and Rollback return on a handler's transaction.
// They have no other effect.
var ErrManagedTx = usertx.ErrManaged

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

// handlers is what a consumer's code has registered.
type handlers struct {
	routes  map[store.EventType]*route
	ignored []store.EventType
	foreign ForeignHandler
	shared  *route
}

// route is where events go. Only events with the same route share a transaction.
type route struct {
	handle  BatchHandler
	batched bool
	// key is that of [Consumer.HandleBatchBy].
	key func(outbox.Event) string
	// limit, if positive, keeps batches below [Config.MaxBatch].
	limit atomic.Int64
	// met is set once an event has come for it.
	met atomic.Bool
}

var (
	// noHandler is the route of markers, and of events that this replica does not handle.
	noHandler = &route{batched: true}
	// notEvent is the route of records that are not events.
	notEvent = &route{}
)

// Handle registers h for events of one type. An empty eventType takes every type
// of that aggregate type that has no handler of its own, and an empty aggregateType
// takes that event type wherever it has no other.
//
// From then on the consumer's name is owed those events: a replica that lacks the
// handler parks them. Handle panics if they already have one, or the consumer is running.
func (c *Consumer) Handle(aggregateType, eventType string, h Handler) {
	c.route(aggregateType, eventType, h != nil, &route{
		handle: func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error { return h(ctx, tx, events[0]) },
	})
}

// HandleBatch is [Consumer.Handle] for a [BatchHandler]. A batch is what has
// arrived since the last, which it follows by 10 ms unless it is full.
func (c *Consumer) HandleBatch(aggregateType, eventType string, h BatchHandler) {
	c.route(aggregateType, eventType, h != nil, &route{handle: h, batched: true})
}

// ErrBusy is for the handler of [Consumer.HandleBatchBy].
var ErrBusy = errors.New("a row that the batch needs is locked")

// HandleBatchBy is [Consumer.HandleBatch] for events that lock a row which others may
// hold for long. key names that row. Given events of several keys, h returns [ErrBusy]
// rather than wait. That is no failure: each key's events then get a call of their
// own, in which h may wait. So a locked row holds up only its own events, and one connection.
func (c *Consumer) HandleBatchBy(aggregateType, eventType string, key func(outbox.Event) string, h BatchHandler) {
	need(key != nil, "the key function is nil")
	c.route(aggregateType, eventType, h != nil, &route{handle: h, batched: true, key: key})
}

// On is [Consumer.Handle] for one kind of event. A payload that does not decode
// is a failure of the handler.
func On[T any](c *Consumer, kind outbox.Kind[T], h func(ctx context.Context, tx pgx.Tx, event outbox.Event, value T) error) {
	need(h != nil, "the handler is nil")
	need(kind.AggregateType != "" && kind.EventType != "", "the kind needs an AggregateType and an EventType")
	unfit := jsonfit.Check(reflect.TypeFor[T]())
	need(kind.Codec != nil || unfit == nil, "%s: %v", kind.EventType, unfit)
	c.Handle(kind.AggregateType, kind.EventType, func(ctx context.Context, tx pgx.Tx, event outbox.Event) error {
		value, err := kind.DecodeContext(ctx, event)
		if err != nil {
			return err
		}
		return h(ctx, tx, event, value)
	})
}

// HandleForeign registers h for records that lack inorder's headers, have them
// wrong, or have a null value. Without it, or if it fails, they are set aside.
func (c *Consumer) HandleForeign(h ForeignHandler) {
	need(c.foreign == nil, "foreign records already have a handler")
	c.foreign = h
}

// Ignore gives up events that would otherwise be parked as [Unhandled]: a type whose
// handler was removed. It takes effect once no running replica handles them.
//
// An empty eventType gives up a whole aggregate type. Beside handlers for that aggregate
// type, it says only that the event types which never had a handler are not needed.
func (c *Consumer) Ignore(aggregateType, eventType string) {
	need(aggregateType != "", "Ignore needs an aggregate type")
	c.ignored = append(c.ignored, c.newType(aggregateType, eventType))
}

// AggregateTypes returns those that have a handler, sorted.
func (c *Consumer) AggregateTypes() (types []string) {
	for t := range c.routes {
		if t.Aggregate != "" {
			types = append(types, t.Aggregate)
		}
	}
	slices.Sort(types)
	return slices.Compact(types)
}

func (c *Consumer) route(aggregateType, eventType string, given bool, r *route) {
	need(given, "the handler is nil")
	if c.routes == nil {
		c.routes = map[store.EventType]*route{}
	}
	handle := r.handle
	r.handle = func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
		return c.observer.handle(ctx, tx, handle, events)
	}
	c.routes[c.newType(aggregateType, eventType)] = r
}

// sharedTime is about how long a shared transaction's handlers take together. Past
// that a commit saves next to nothing, and locks would be held for longer.
const sharedTime = 50 * time.Millisecond

// newSharedRoute returns the route that stands in for every [Handler]'s, under [Config.ShareCommits].
func (c *Consumer) newSharedRoute() *route {
	r := &route{batched: true}
	r.limit.Store(1)
	r.handle = func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
		began := time.Now()
		for i := range events {
			if err := c.routeOf(typeOf(&events[i])).handle(ctx, tx, events[i:i+1]); err != nil {
				return err
			}
		}
		fitting := int64(len(events)) * int64(sharedTime) / int64(time.Since(began)+1)
		r.limit.Store(max(1, min(fitting, 2*r.limit.Load(), int64(c.config.MaxBatch))))
		return nil
	}
	return r
}

// newType returns a type that may be handled or ignored. The handlers are then to be declared again.
func (c *Consumer) newType(aggregateType, eventType string) store.EventType {
	t := store.EventType{Aggregate: aggregateType, Event: eventType}
	need(t != store.EventType{}, "a handler needs an aggregate type")
	if err := setting.Topic("the aggregate type", aggregateType); aggregateType != "" && err != nil {
		panic("consumer: " + err.Error())
	}
	need(len(eventType) <= maxTypeBytes && pg.IsText(eventType), "no event type can be %q", eventType)
	need(eventType != outbox.Skipped, "markers reach no handler")
	need(c.routes[t] == nil && !slices.Contains(c.ignored, t), "events %q of %q already have a handler, or are ignored", eventType, aggregateType)
	c.mu.Lock()
	defer c.mu.Unlock()
	need(!slices.ContainsFunc(c.subscriptions, (*subscription).started), "register handlers before the consumer runs")
	c.registration.Store(nil)
	return t
}

const maxTypeBytes = 255

func need(ok bool, mistake string, args ...any) {
	if !ok {
		panic("consumer: " + fmt.Sprintf(mistake, args...))
	}
}

// handledTypes says of each type that has a handler whether an event has come for it.
func (h *handlers) handledTypes() map[store.EventType]bool {
	met := make(map[store.EventType]bool, len(h.routes))
	for t, r := range h.routes {
		met[t] = r.met.Load()
	}
	return met
}

func (h *handlers) routeOf(t store.EventType) *route {
	for _, key := range [...]store.EventType{t, {Aggregate: t.Aggregate}, {Event: t.Event}} {
		if r := h.routes[key]; r != nil && t.Event != outbox.Skipped {
			return r
		}
	}
	return noHandler
}

func typeOf(event *outbox.Event) store.EventType {
	return store.EventType{Aggregate: event.Aggregate.Type, Event: event.Type}
}
