package consumer

import (
	"context"
	"errors"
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

// offering is one trip of a delivery through the router. Middleware gets a copy
// of the message, so its ack or nack never reaches the broker.
type offering struct {
	*delivery
	place  int
	msg    *message.Message
	calls  chan<- call
	over   <-chan struct{}
	called bool
}

type offeringKey struct{}

// call is a message that has come out of the middleware, and waits for its result.
type call struct {
	*offering
	shown  *message.Message
	result chan error
}

// handleMessage is the router's handler. It hands the message back to the worker
// that offered it, which has the rest of its batch.
func handleMessage(msg *message.Message) error {
	o, ok := msg.Context().Value(offeringKey{}).(*offering)
	if !ok {
		return errNoContext
	}
	result := make(chan error, 1)
	select {
	case o.calls <- call{o, msg, result}:
	case <-o.over:
		return errTooLate
	}
	select {
	case err := <-result:
		return err
	case <-o.over:
		if len(result) > 0 {
			return <-result
		}
		return errTooLate
	}
}

// offer sends a group through the router, and applies what reaches the handler,
// as often as it does. Unless ctx ends, each delivery is then done or has a setback.
func (s *subscription) offer(ctx context.Context, group []*delivery) {
	// The copies' contexts end with the trip, and not with the broker's messages:
	// a rebalance is no failure of a handler.
	trip, end := context.WithCancel(ctx)
	defer end()
	calls, over := make(chan call, len(group)), make(chan struct{})
	defer close(over)
	offerings := make([]offering, len(group))
	for i, d := range group {
		d.failure, d.setback = nil, nil
		o := &offerings[i]
		*o = offering{delivery: d, place: i, calls: calls, over: over}
		if d.live != nil {
			o.msg = d.live.Copy()
			o.msg.SetContext(tripContext{trip, d.live.Context(), o})
		} else {
			o.msg = d.event.Message()
			o.msg.SetContext(tripContext{trip, ctx, o})
		}
		select {
		case s.out <- o.msg:
		case <-ctx.Done():
			return
		}
	}

	s.attend(ctx, offerings, calls)
	for _, o := range offerings {
		switch {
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
func (s *subscription) attend(ctx context.Context, offerings []offering, calls <-chan call) {
	deadline := time.NewTimer(s.config.Timeout)
	defer deadline.Stop()
	var (
		waiting    []call
		impatient  <-chan time.Time
		unanswered = offerings
		uncalled   = len(offerings)
	)
	admit := func(c call) {
		if !c.called {
			c.called = true
			uncalled--
		}
		waiting = append(waiting, c)
	}
	for {
		for len(unanswered) > 0 && isClosed(unanswered[0].msg.Acked()) {
			unanswered = unanswered[1:]
		}
		if len(unanswered) == 0 && len(waiting) == 0 && uncalled == 0 {
			return
		}
		var acked, nacked <-chan struct{}
		if len(unanswered) > 0 {
			acked, nacked = unanswered[0].msg.Acked(), unanswered[0].msg.Nacked()
		}
		if impatient == nil && (len(waiting) > 0 || len(unanswered) == 0) {
			impatient = time.After(patience)
		}
		select {
		case c := <-calls:
			admit(c)
			for len(calls) > 0 {
				admit(<-calls)
			}
			if uncalled > 0 {
				continue
			}
		case <-impatient:
			if len(calls) > 0 { // It was this process that was slow.
				impatient = nil
				continue
			}
			if len(waiting) == 0 {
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
		s.answer(ctx, waiting)
		waiting, impatient = waiting[:0], nil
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
func (s *subscription) answer(ctx context.Context, calls []call) {
	slices.SortFunc(calls, func(a, b call) int { return a.place - b.place })
	var callCtx context.Context
	entries := make([]*entry, 0, len(calls))
	for _, c := range calls {
		switch err := c.shown.Context().Err(); {
		case c.done, len(entries) > 0 && entries[len(entries)-1] == c.entry:
		case err == nil:
			c.show()
			if entries = append(entries, c.entry); callCtx == nil {
				callCtx = c.shown.Context() //nolint:fatcontext // It is chosen, not nested.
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
			c.result <- nil
		} else {
			c.result <- c.setback.err
		}
	}
}

// show lets the handler see the payload and headers as middleware left them.
func (c call) show() {
	c.shownRecord, c.entry.shown.Payload = c.shown, c.shown.Payload
	if event, err := outbox.FromMessage(c.shown); err == nil {
		c.entry.shown.Headers = event.Headers
	}
}

// tripContext ends with a trip, and has the values of the broker's message.
type tripContext struct {
	context.Context
	values   context.Context
	offering *offering
}

func (t tripContext) Value(key any) any {
	if key == (offeringKey{}) {
		return t.offering
	}
	if value := t.Context.Value(key); value != nil {
		return value
	}
	return t.values.Value(key)
}
