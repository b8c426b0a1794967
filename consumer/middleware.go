package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/usertx"
)

// The router gives each message a goroutine, which runs the middleware and then
// [handleMessage]. That hands it back to the worker, which has the rest of its batch.

// stragglerWait is how long a batch waits for members that middleware holds up, or has acked on their way in.
const stragglerWait = 50 * time.Millisecond

var (
	errUnearnedAck = errors.New("middleware acked the message without handling it")
	errRefused     = errors.New("middleware nacked the message before the handler; the router has logged why")
	errUnanswered  = errors.New("middleware held the message past the deadline")
	errTooLate     = errors.New("consumer: the message is no longer on offer")
	errNoContext   = errors.New("consumer: middleware replaced the message's context; it must derive from msg.Context()")
)

// routed is the copy of a delivery's message that middleware sees, so that its ack
// or nack never reaches the broker. It is also that copy's context, which has the
// values of the broker's message but does not end with it: a rebalance is no
// failure of a handler.
type routed struct {
	context.Context
	delivery *delivery
	msg      *message.Message
	place    int
	returns  chan<- handedBack
}

// handedBack is a message that has come out of the middleware, and waits for its result.
type handedBack struct {
	*routed
	shown  *message.Message
	result chan error
}

type routedKey struct{}

func (r *routed) Value(key any) any {
	if key == (routedKey{}) {
		return r
	}
	if value := r.Context.Value(key); value != nil || r.delivery.live == nil {
		return value
	}
	return r.delivery.live.Context().Value(key)
}

// handleMessage is the router's handler.
func handleMessage(msg *message.Message) error {
	r, ok := msg.Context().Value(routedKey{}).(*routed)
	if !ok {
		return errNoContext
	}
	result := make(chan error, 1)
	select {
	case r.returns <- handedBack{r, msg, result}:
	case <-r.Done():
		return errTooLate
	}
	select {
	case err := <-result:
		return err
	case <-r.Done():
		return errTooLate
	}
}

// throughRouter sends a batch through the middleware, and applies what comes out,
// as often as it does. Each delivery is then done, or has an error.
func (s *subscription) throughRouter(batch []*delivery) {
	if usertx.IsDirect(s.working) && batch[0].route != notEvent {
		s.pastRouter(batch)
		return
	}
	ctx, cancel := context.WithCancel(s.working)
	defer cancel()
	returns, sent := make(chan handedBack, len(batch)), make([]routed, len(batch))
	for i, d := range batch {
		d.outcome, d.shown, d.failure = outcome{}, nil, nil
		sent[i] = routed{ctx, d, d.copyMessage(), i, returns}
		sent[i].msg.SetContext(&sent[i])
		select {
		case s.out <- sent[i].msg:
		case <-s.stop.Done():
			return
		}
	}
	s.attend(sent, returns)

	for _, r := range sent {
		switch d := r.delivery; {
		case d.done || d.err != nil:
		case s.stop.Err() != nil:
			d.err = usertx.ErrStopped
		case isClosed(r.msg.Acked()):
			d.err = usertx.Blamed(usertx.Code, errUnearnedAck)
		case isClosed(r.msg.Nacked()):
			d.err = usertx.Blamed(usertx.Code, errRefused)
		default:
			d.err = usertx.Blamed(usertx.Code, errUnanswered)
		}
	}
}

// pastRouter is [subscription.throughRouter] where there is no middleware.
func (s *subscription) pastRouter(batch []*delivery) {
	for _, d := range batch {
		if d.outcome, d.shown, d.failure = (outcome{}), d.live, nil; d.live == nil {
			d.shown = d.copyMessage()
		}
	}
	s.c.apply(s.scope(&routed{Context: s.working, delivery: batch[0]}), batch)
}

// attend applies what is handed back, until the router has answered every message or time is up.
func (s *subscription) attend(unanswered []routed, returns <-chan handedBack) {
	deadline := time.NewTimer(s.c.config.Timeout)
	defer deadline.Stop()
	var (
		back      []handedBack
		missing   = len(unanswered) // Some middleware acks first, so an answer does not mean that a message is back.
		impatient <-chan time.Time
		stop      = s.stop.Done()
	)
	for len(unanswered) > 0 || missing > 0 {
		var acked, nacked <-chan struct{}
		if len(unanswered) > 0 {
			acked, nacked = unanswered[0].msg.Acked(), unanswered[0].msg.Nacked()
		}
		before := len(back)
		select {
		case first := <-returns:
			for back = append(back, first); len(returns) > 0; {
				back = append(back, <-returns)
			}
			missing -= len(back) - before
		case <-acked:
			unanswered = unanswered[1:]
		case <-nacked:
			unanswered = unanswered[1:]
		case <-impatient:
			if impatient = nil; len(returns) == 0 { // Otherwise it was this process that was slow.
				missing = 0
			}
		case <-stop:
			// Middleware gets a moment to finish with what is done. The rest comes again.
			deadline.Reset(stragglerWait)
			stop = nil
		case <-deadline.C:
			return
		}
		switch {
		case missing <= 0 && len(back) > 0:
			s.applyHandedBack(back)
			back, impatient = back[:0], nil
		case missing > 0 && (impatient == nil || len(back) > before):
			impatient = time.After(stragglerWait)
		}
	}
}

// applyHandedBack applies the events together, under the first one's context.
func (s *subscription) applyHandedBack(back []handedBack) {
	slices.SortFunc(back, func(a, b handedBack) int { return a.place - b.place })
	batch := make([]*delivery, 0, len(back))
	for _, b := range back {
		switch d, err := b.delivery, b.shown.Context().Err(); {
		case d.done, len(batch) > 0 && batch[len(batch)-1] == d:
		case err == nil:
			d.shown, batch = b.shown, append(batch, d)
		case d.err == nil && s.stop.Err() == nil: // On a retry, the first try's error says more.
			d.err = usertx.Blamed(usertx.Deadline, err)
		}
	}
	if len(batch) > 0 {
		s.c.apply(s.scope(batch[0].shown.Context()), batch)
	}
	for _, b := range back {
		if d := b.delivery; d.goesApart() {
			b.result <- nil // Middleware must not log it, nor retry the batch as it is.
		} else if d.done || d.err != nil {
			b.result <- d.err
		}
	}
}

func (d *delivery) copyMessage() *message.Message {
	if d.live == nil {
		return d.Event.Message()
	}
	msg := message.NewMessage(d.live.UUID, d.live.Payload)
	if d.live.Metadata != nil {
		msg.Metadata = maps.Clone(d.live.Metadata) // Message.Copy would hash each header again.
	}
	return msg
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
