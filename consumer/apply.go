package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/outbox"
)

// ErrParked marks an error of [Consumer.Apply] after which the event is safe: a
// handler failed, and its event is parked.
var ErrParked = errors.New("event is parked")

// entry is an event, or a record that is none, on its way to the database.
type entry struct {
	// event is as it arrived, and as it is parked.
	event outbox.Event
	// shownPayload and shownHeaders are as middleware left them.
	shownPayload []byte
	shownHeaders map[string]string
	topic        string
	route        *route
	// record and shownRecord are their counterparts on the route notEvent.
	record, shownRecord *message.Message
	// failure, if set, has the entry parked where it would have been applied.
	failure error
	// claimed is set if it was read from among the parked events.
	claimed bool
	// runner and chain are those of the worker that has it, if any.
	runner runner
	chain  *chain

	// done means that the database has it: applied, parked or a duplicate.
	done bool
	// setback is why the last try left it not done.
	setback *setback
	// cause is set if it was parked, and the next two if for a failure.
	cause    Cause
	attempts int
	retryIn  time.Duration
	// waiting is set if its aggregate had parked events, and woke if some became due.
	waiting, woke bool
}

func (c *Consumer) newEntry(event outbox.Event, topic string) *entry {
	// Times are compared with ones that have been through the database.
	event.CreatedAt = event.CreatedAt.Truncate(time.Microsecond)
	return &entry{event: event, shownPayload: event.Payload, shownHeaders: event.Headers, topic: topic, route: c.routeOf(&event)}
}

// shown returns the event as the handler sees it.
func (e *entry) shown() outbox.Event {
	event := e.event
	event.Payload, event.Headers = e.shownPayload, e.shownHeaders
	return event
}

// compare gives the order in which cursors are locked and events applied.
func (e *entry) compare(other *entry) int {
	return cmp.Or(e.event.Aggregate.Compare(other.event.Aggregate), cmp.Compare(e.event.Version, other.event.Version))
}

// apply steps sorted entries of one route, and halves a batch that fails until
// the event at fault is alone. Each entry ends done or with a setback.
func (c *Consumer) apply(ctx, call context.Context, entries []*entry) {
	entries, failed := c.stepOrShelve(ctx, call, entries)
	if failed != nil && len(entries) > 1 {
		switch failed.blame {
		case onHandler:
			half := len(entries) / 2
			c.apply(ctx, call, entries[:half])
			c.apply(ctx, call, entries[half:])
			return
		case onDeadline:
			failed.blame = unclear
		case onDatabase, unclear:
		}
	}
	for _, e := range entries {
		e.done, e.setback = failed == nil, failed
	}
}

// Apply applies one event without a router, by the same rule, and then the
// parked events of its aggregate whose turn has come. It returns nil for a
// duplicate, and for an event that it parks as early or as a fork.
//
// If a handler fails, its event is parked and the error is also an [ErrParked].
// Applying any event of that aggregate tries it again. After any other error the
// event may not have been stored: keep it, and call Apply again.
func (c *Consumer) Apply(ctx context.Context, event outbox.Event) error {
	event, err := eventOf(event.Message())
	if err != nil {
		return err
	}
	if err := c.checkSchema(ctx); err != nil {
		return err
	}
	for next := []*entry{c.newEntry(event, "")}; len(next) > 0; {
		for _, e := range next {
			if err := c.applyAlone(ctx, e); err != nil {
				return fmt.Errorf("apply version %d of %s: %w", e.event.Version, e.event.Aggregate, err)
			}
		}
		if !slices.ContainsFunc(next, func(e *entry) bool { return e.waiting }) {
			break
		}
		if next, err = c.claimRun(ctx, event.Aggregate, c.config.MaxBatch); err != nil {
			return fmt.Errorf("read parked events of %s: %w", event.Aggregate, err)
		}
	}
	return nil
}

func (c *Consumer) applyAlone(ctx context.Context, e *entry) error {
	if c.apply(ctx, ctx, []*entry{e}); e.done {
		return nil
	}
	if e.setback.blame == onDatabase || e.setback.blame == unclear || ctx.Err() != nil {
		return e.setback.err
	}
	e.failure = e.setback.err
	if c.apply(ctx, ctx, []*entry{e}); !e.done {
		return errors.Join(e.failure, e.setback.err)
	}
	return fmt.Errorf("%w: %w", ErrParked, e.failure)
}
