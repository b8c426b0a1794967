package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// delivery is an event, or a record that is none, on its way to the database.
type delivery struct {
	// Parkable is the event as it arrived.
	store.Parkable
	route *route
	// key is what it waits its turn by: its aggregate, unless the route has keys of its own.
	key outbox.Aggregate
	// apart means that it shares a transaction only with events of its key.
	apart bool
	// live is the broker's message. It is nil for an event that was claimed from
	// among the parked ones, or given to Apply.
	live    *message.Message
	claimed bool
	// paged means that it was claimed with a backlog of others, and has no precedence over live events.
	paged bool
	// positions, if set, are those from which live was read.
	positions *positions
	// shown, if set, is the message as middleware left it.
	shown *message.Message
	// failure, if set, has it parked where it would have been applied.
	failure error

	outcome
}

// outcome is what became of a delivery's last transaction.
type outcome struct {
	// done means that the database has it, and otherwise err says why not.
	done bool
	err  error

	judgement cursor.Judgement
	cause     Cause
	// attempts and retryIn are set if it was parked for a failure.
	attempts int
	retryIn  time.Duration
	// hasParked means that its aggregate had parked events, and woke that some became due.
	hasParked, woke bool
}

func (c *Consumer) newDelivery(p store.Parkable) *delivery {
	d := &delivery{Parkable: p, route: c.routeOf(typeOf(&p.Event)), key: p.Event.Aggregate}
	if !d.route.met.Load() {
		d.route.met.Store(true)
	}
	if d.route.key != nil {
		d.askForKey()
	}
	if c.startOf(c.registration.Load()).Excludes(&p.Event) {
		d.route = noHandler // There they share transactions.
	} else if c.config.ShareCommits && !d.route.batched {
		d.route = c.shared
	}
	return d
}

// askForKey keeps the aggregate as the key if the user's function panics, as on a bad payload. That is the handler's to report.
func (d *delivery) askForKey() {
	defer func() { _ = recover() }()
	d.key = outbox.Aggregate{ID: d.route.key(d.Event)} // With no type, it is no aggregate's.
}

// received returns the delivery of a message from the broker.
func (c *Consumer) received(msg *message.Message, topic string) *delivery {
	event, err := eventOf(msg)
	if err != nil {
		d := &delivery{Parkable: store.Parkable{Topic: topic}, route: notEvent, live: msg}
		if c.foreign == nil {
			d.failure = err
		}
		return d
	}
	d := c.newDelivery(store.Parkable{Event: event, Topic: topic})
	d.live = msg
	return d
}

// claimed returns the deliveries of parked events, sorted.
func (c *Consumer) claimed(parked []store.Parkable) []*delivery {
	deliveries := make([]*delivery, len(parked))
	for i, p := range parked {
		deliveries[i] = c.newDelivery(p)
		deliveries[i].claimed = true
	}
	slices.SortFunc(deliveries, (*delivery).compare)
	return deliveries
}

// eventOf returns the event in msg, or why there is none.
func eventOf(msg *message.Message) (outbox.Event, error) {
	event, err := outbox.FromMessage(msg)
	if err == nil && msg.Payload == nil {
		err = fmt.Errorf("%w: its value is null", outbox.ErrNotEvent)
	}
	return event, err
}

// compare gives the order in which cursors are locked and events applied.
func (d *delivery) compare(other *delivery) int {
	return cmp.Or(d.Event.Aggregate.Compare(other.Event.Aggregate), cmp.Compare(d.Event.Version, other.Event.Version))
}

// isUrgent reports whether it is a retry, or its predecessor has just been applied.
func (d *delivery) isUrgent() bool { return d.claimed && !d.paged }

func (d *delivery) goesApart() bool { return errors.Is(d.err, errApart) }

func (d *delivery) size() int {
	if d.live != nil {
		return len(d.live.Payload)
	}
	return len(d.Event.Payload)
}

// shownEvent returns the event as the handler sees it, with middleware's payload and headers.
func (d *delivery) shownEvent() outbox.Event {
	event := d.Event
	if d.shown == nil {
		return event
	}
	// With no headers of the user's, before or after, there is nothing to decode again.
	if event.Payload = d.shown.Payload; event.Headers != nil || d.live == nil || len(d.shown.Metadata) != len(d.live.Metadata) {
		if changed, err := outbox.FromMessage(d.shown); err == nil {
			event.Headers = changed.Headers
		}
	}
	return event
}
