package consumer

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
)

// trip is a group's way through the router, which gives each message a goroutine.
// It is where those meet the worker that has the group.
type trip struct {
	// ctx ends with the trip, and not with the broker's messages: a rebalance is
	// no failure of a handler.
	ctx    context.Context
	cancel context.CancelFunc
	// called wakes the worker for the first call that waits, and once none is missing.
	called chan struct{}

	mu      sync.Mutex
	waiting []*call
	// answered is closed when the calls that now wait have their results.
	answered chan struct{}
	uncalled int
	over     bool
}

func newTrip(ctx context.Context, size int) *trip {
	t := &trip{called: make(chan struct{}, 1), waiting: make([]*call, 0, size), uncalled: size}
	t.ctx, t.cancel = context.WithCancel(ctx)
	return t
}

// offering is a delivery on a trip. Middleware gets a copy of the message, so its
// ack or nack never reaches the broker. The offering is that copy's context: it
// ends with the trip, and has the values of the broker's message.
type offering struct {
	context.Context
	*delivery
	values context.Context
	trip   *trip
	place  int
	msg    *message.Message
	called bool
}

type offeringKey struct{}

func (o *offering) Value(key any) any {
	if key == (offeringKey{}) {
		return o
	}
	if value := o.Context.Value(key); value != nil {
		return value
	}
	return o.values.Value(key)
}

// call is a message that has come out of the middleware, and waits for its result.
type call struct {
	*offering
	// left is the message as middleware left it.
	left   *message.Message
	result error
}

// handleMessage is the router's handler. It hands the message back to the worker
// that offered it, which has the rest of its batch.
func handleMessage(msg *message.Message) error {
	o, ok := msg.Context().Value(offeringKey{}).(*offering)
	if !ok {
		return errNoContext
	}
	c := &call{o, msg, errTooLate}
	if answered := o.trip.join(c); answered != nil {
		<-answered
	}
	return c.result
}

// join adds a call to those that wait. It returns nil if the trip is over.
func (t *trip) join(c *call) (answered <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.over {
		return nil
	}
	if !c.called {
		c.called = true
		t.uncalled--
	}
	if t.waiting = append(t.waiting, c); len(t.waiting) == 1 {
		t.answered = make(chan struct{})
	}
	if len(t.waiting) == 1 || t.uncalled == 0 {
		select {
		case t.called <- struct{}{}:
		default:
		}
	}
	return t.answered
}

// count returns how many calls wait, and how many offerings have yet to make one.
func (t *trip) count() (waiting, uncalled int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.waiting), t.uncalled
}

// take returns the calls that wait, and what to close once they have their results.
func (t *trip) take() (calls []*call, answered chan<- struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	calls, t.waiting = t.waiting, nil
	return calls, t.answered
}

// end turns away the calls that wait, and any that come later.
func (t *trip) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.over = true
	if len(t.waiting) > 0 {
		close(t.answered)
	}
	t.cancel()
}
