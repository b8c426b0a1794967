package consumer

import (
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/outbox"
)

// patience is how long a group waits for members that middleware holds up, or
// has acked on their way in.
const patience = 50 * time.Millisecond

var (
	errUnearnedAck = errors.New("middleware acked the message without handling it")
	errRefused     = errors.New("middleware nacked the message before the handler; the router has logged why")
	errUnanswered  = errors.New("middleware held the message past the deadline")
	errTooLate     = errors.New("consumer: the message is no longer on offer")
	errNoContext   = errors.New("consumer: middleware replaced the message's context; it must derive from msg.Context()")
)

// offer sends a group through the router, and applies what reaches the handler,
// as often as it does. Unless ctx ends, each delivery is then done or has a setback.
func (s *subscription) offer(ctx context.Context, group []*delivery) {
	t := newTrip(ctx, len(group))
	defer t.end()
	offerings := make([]offering, len(group))
	for i, d := range group {
		d.failure, d.setback = nil, nil
		o := &offerings[i]
		*o = offering{Context: t.ctx, values: ctx, trip: t, delivery: d, place: i}
		if d.live != nil {
			o.msg, o.values = copyOf(d.live), d.live.Context()
		} else {
			o.msg = d.event.Message()
		}
		o.msg.SetContext(o)
		select {
		case s.out <- o.msg:
		case <-ctx.Done():
			return
		}
	}

	s.attend(ctx, t, offerings)
	for i := range offerings {
		switch o := &offerings[i]; {
		case o.done || o.setback != nil:
		case isClosed(o.msg.Acked()):
			o.setback = &setback{onHandler, errUnearnedAck}
		case isClosed(o.msg.Nacked()):
			o.setback = &setback{onHandler, errRefused}
		default:
			o.setback = &setback{onHandler, errUnanswered}
		}
	}
}

// attend serves calls until the router has answered every offering, or time is up.
func (s *subscription) attend(ctx context.Context, t *trip, unanswered []offering) {
	deadline := time.NewTimer(s.config.Timeout)
	defer deadline.Stop()
	var impatient <-chan time.Time
	for {
		for len(unanswered) > 0 && isClosed(unanswered[0].msg.Acked()) {
			unanswered = unanswered[1:]
		}
		waiting, uncalled := t.count()
		if len(unanswered) == 0 && waiting == 0 && uncalled == 0 {
			return
		}
		var acked, nacked <-chan struct{}
		if len(unanswered) > 0 {
			acked, nacked = unanswered[0].msg.Acked(), unanswered[0].msg.Nacked()
		}
		if impatient == nil && uncalled > 0 && (waiting > 0 || len(unanswered) == 0) {
			impatient = time.After(patience)
		}
		select {
		case <-t.called:
			if waiting, uncalled = t.count(); waiting == 0 || uncalled > 0 {
				continue
			}
		case <-impatient:
			before, _ := t.count()
			runtime.Gosched()
			if waiting, uncalled = t.count(); waiting > before && uncalled > 0 { // It was this process that was slow.
				impatient = nil
				continue
			}
			if waiting == 0 {
				return
			}
		case <-acked:
			continue
		case <-nacked:
			unanswered = unanswered[1:]
			continue
		case <-deadline.C:
			return
		case <-ctx.Done():
			return
		}
		calls, answered := t.take()
		s.answer(ctx, calls)
		close(answered)
		impatient = nil
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// answer applies the calls' events together, under the first one's context.
func (s *subscription) answer(ctx context.Context, calls []*call) {
	slices.SortFunc(calls, func(a, b *call) int { return a.place - b.place })
	var callCtx context.Context
	entries := make([]*entry, 0, len(calls))
	for _, c := range calls {
		switch err := c.left.Context().Err(); {
		case c.done, len(entries) > 0 && entries[len(entries)-1] == c.entry:
		case err == nil:
			c.show()
			if entries = append(entries, c.entry); callCtx == nil {
				callCtx = c.left.Context() //nolint:fatcontext // It is chosen, not nested.
			}
		case c.setback == nil: // On a retry, the first try's error says more.
			c.setback = &setback{onDeadline, err}
		}
	}
	if len(entries) > 0 {
		s.apply(ctx, callCtx, entries)
	}
	for _, c := range calls {
		if c.done {
			c.result = nil
		} else {
			c.result = c.setback.err
		}
	}
}

// show lets the handler see the payload and headers as middleware left them.
func (c *call) show() {
	c.shownRecord, c.shownPayload = c.left, c.left.Payload
	if c.shownHeaders == nil && hasOnlyOwnHeaders(c.left) {
		return
	}
	if event, err := outbox.FromMessage(c.left); err == nil {
		c.shownHeaders = event.Headers
	}
}

// hasOnlyOwnHeaders spares most messages a second decoding. An event needs five
// headers, so with no more than those and its predecessor's id it has none of the user's.
func hasOnlyOwnHeaders(msg *message.Message) bool {
	const required = 5
	return len(msg.Metadata) <= required || len(msg.Metadata) == required+1 && msg.Metadata[outbox.HeaderPreviousID] != ""
}

// copyOf is [message.Message.Copy] without hashing each header again.
func copyOf(msg *message.Message) *message.Message {
	c := message.NewMessage(msg.UUID, msg.Payload)
	if msg.Metadata != nil {
		c.Metadata = maps.Clone(msg.Metadata)
	}
	return c
}
