package consumer

import (
	"context"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
)

// maxUnclear is how many times in a row an event, alone, may lose a working
// connection before that counts as its own failure.
const maxUnclear = 2

// delivery is an entry that a subscription is seeing through.
type delivery struct {
	*entry
	// live is the broker's message. It is nil for a parked event.
	live   *message.Message
	polled bool
	// unclear counts towards maxUnclear.
	unclear int
}

func (d *delivery) size() int {
	if d.live != nil {
		return len(d.live.Payload)
	}
	return len(d.event.Payload)
}

func entriesOf(group []*delivery) []*entry {
	entries := make([]*entry, len(group))
	for i, d := range group {
		entries[i] = d.entry
	}
	return entries
}

// settle sees a sorted group into the database, and acks what is there. It gives
// up only when ctx ends, or on a message that the subscriber has taken back.
func (s *subscription) settle(ctx context.Context, group []*delivery) {
	for outages := 1; ; outages++ {
		if group = unsettled(group); len(group) == 0 {
			return
		}
		// Only a record that nobody handles has failed before it is offered.
		isUnwanted := group[0].route == notEvent && s.foreign == nil
		if !isUnwanted {
			s.offer(ctx, group)
		}
		if ctx.Err() != nil {
			unsettled(group)
			return
		}
		alone := len(group) == 1
		if group = unsettled(group); len(group) == 0 {
			return
		}

		var failed []*delivery
		for _, d := range group {
			if isUnwanted || d.hasFailed(alone) {
				failed = append(failed, d)
			}
		}
		if len(failed) > 0 {
			s.apply(ctx, ctx, entriesOf(failed))
		}
		if group = unsettled(group); len(group) == 0 {
			return
		}

		if !alone && slices.ContainsFunc(group, func(d *delivery) bool { return d.setback.blame == unclear }) {
			for i := range group {
				s.settle(ctx, group[i:i+1])
			}
			return
		}
		if !s.sitOut(ctx, outages, group[0].setback.err) {
			return
		}
	}
}

// hasFailed reports whether the last setback counts against the event, and if so
// makes it the entry's failure.
func (d *delivery) hasFailed(alone bool) bool {
	switch d.setback.blame {
	case onDatabase:
		d.unclear = 0
		return false
	case unclear:
		if alone {
			d.unclear++
		}
		if d.unclear < maxUnclear {
			return false
		}
	case onHandler, onDeadline:
	}
	d.failure = d.setback.err
	return true
}

// unsettled answers the broker for what is finished, and returns the rest.
func unsettled(group []*delivery) (rest []*delivery) {
	for _, d := range group {
		switch {
		case d.done && d.live != nil:
			d.live.Ack()
		case d.done:
		case d.live != nil && d.live.Context().Err() != nil && d.setback != nil && d.setback.blame == onDatabase:
			// Its partition has moved during an outage, and it will come again.
			d.live.Nack()
		default:
			rest = append(rest, d)
		}
	}
	return rest
}
