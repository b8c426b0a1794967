package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/inorder/inorder/publish"
)

// stallMemory is how long a replica counts as stalled after it last tried to
// send. Then it takes shards again, to see whether the broker is back.
const stallMemory = 30 * time.Second

// courier carries events from the window to the broker, in waves: many
// aggregates in flight, one event of each. It also guards the window.
type courier struct {
	config Config
	sender publish.Sender
	// wake tells the courier to look for events to send; answered tells the
	// replica that the window wants something of the database.
	wake, answered signal

	mu     sync.Mutex
	window *window
	paused bool
	// awaitsRoom means that the replica has stopped reading until answers come.
	awaitsRoom bool
	// What the sender still holds, even past the timeout, so that one that hangs
	// cannot pile up memory.
	records, bytes int
	// unansweredSince is the first try since the broker last took or refused an event.
	unansweredSince, lastTry time.Time
	lastFailure              error
}

// signal is a wake-up call that never blocks and is never lost.
type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newCourier(config Config, sender publish.Sender) *courier {
	return &courier{
		config: config, sender: sender, wake: make(signal, 1), answered: make(signal, 1),
		window: newWindow(config.MaxAttempts),
	}
}

// with runs f on the window, and then sends what f made ready.
func (c *courier) with(f func(w *window)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f(c.window)
	if len(c.window.ready) > 0 {
		c.wake.notify()
	}
}

// forget starts over with an empty window. Late answers go to the old one.
func (c *courier) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.window, c.paused = newWindow(c.config.MaxAttempts), false
}

// land stops sending until the next forget, and waits for what is in flight.
func (c *courier) land(patience time.Duration) {
	deadline := time.After(patience)
	for {
		var inFlight int
		c.with(func(w *window) { c.paused, inFlight = true, w.inFlight })
		if inFlight == 0 {
			return
		}
		select {
		case <-c.answered:
		case <-deadline:
			return
		}
	}
}

// stall returns an error if the broker has long answered none of our tries.
func (c *courier) stall() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.window.ready)+c.window.inFlight > 0 {
		c.lastTry = time.Now()
	} else if time.Since(c.lastTry) > stallMemory {
		c.unansweredSince = time.Time{}
	}
	if c.unansweredSince.IsZero() || time.Since(c.unansweredSince) < c.config.AckTimeout {
		return nil
	}
	return fmt.Errorf("the broker has confirmed nothing for %v: %w",
		time.Since(c.unansweredSince).Round(time.Second), cmp.Or(c.lastFailure, errNoAnswer))
}

func (c *courier) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.wake:
		}
		if w, records := c.nextWave(); len(records) > 0 {
			w.send(ctx, records)
		}
	}
}

var errNoAnswer = errors.New("no answer from the broker in time")

// wave is the events of one call to the sender.
type wave struct {
	courier *courier
	window  *window
	// streams are nil once they have their answer.
	streams    []*stream
	sizes      []int
	unreported int
	finish     func()
}

func (c *courier) nextWave() (*wave, []publish.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused || len(c.window.ready) == 0 {
		return nil, nil
	}
	c.lastTry = time.Now()
	if c.unansweredSince.IsZero() {
		c.unansweredSince = c.lastTry
	}
	size := min(len(c.window.ready), c.config.MaxInFlight-c.records)
	w := &wave{courier: c, window: c.window, streams: make([]*stream, 0, size), sizes: make([]int, 0, size)}
	records := make([]publish.Record, 0, size)
	for len(records) < size && c.bytes < windowBytes {
		s, row := c.window.next()
		w.streams, w.sizes = append(w.streams, s), append(w.sizes, row.Size)
		c.records, c.bytes = c.records+1, c.bytes+row.Size
		topic := cmp.Or(c.config.Topics[s.Aggregate.Type], s.Aggregate.Type)
		records = append(records, publish.Record{Topic: topic, Event: row.Outgoing()})
	}
	w.unreported = len(records)
	return w, records
}

func (w *wave) send(ctx context.Context, records []publish.Record) {
	ctx, cancel := context.WithTimeout(ctx, w.courier.config.AckTimeout)
	// A Watermill publisher may ignore the context, so the timeout is ours to enforce.
	disarm := context.AfterFunc(ctx, w.expire)
	w.finish = func() { disarm(); cancel() }
	w.courier.sender.Send(ctx, records, w.report)
}

func (w *wave) report(i int, err error) {
	c := w.courier
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records, c.bytes = c.records-1, c.bytes-w.sizes[i]
	if err == nil || errors.Is(err, publish.ErrRefused) {
		c.unansweredSince = time.Time{}
	}
	w.answer(i, err)
	if w.unreported--; w.unreported == 0 {
		w.finish()
	}
}

func (w *wave) expire() {
	w.courier.mu.Lock()
	defer w.courier.mu.Unlock()
	for i := range w.streams {
		w.answer(i, errNoAnswer)
	}
}

func (w *wave) answer(i int, err error) {
	c := w.courier
	if s := w.streams[i]; s != nil {
		w.streams[i] = nil
		w.window.answer(s, err)
		if err != nil {
			c.lastFailure = err
		}
	}
	now := c.window
	if len(now.ready) > 0 {
		c.wake.notify()
	}
	if c.paused || now.hasRoomForEvents() && (c.awaitsRoom || now.healed || len(now.hungry) > 0) {
		c.answered.notify()
	}
}
