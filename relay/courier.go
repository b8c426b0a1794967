package relay

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/inorder/inorder/outbox"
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
	overdue        map[outbox.Aggregate]int
	// unansweredSince is the first try since the broker last answered for itself.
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
		window: newWindow(config), overdue: map[outbox.Aggregate]int{},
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
	c.window, c.paused = newWindow(c.config), false
}

// land stops sending until the next forget, and waits for what is in flight.
func (c *courier) land(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, landingTime)
	defer cancel()
	for {
		var inFlight int
		c.with(func(w *window) { c.paused, inFlight = true, w.inFlight })
		if inFlight == 0 {
			return
		}
		select {
		case <-c.answered:
		case <-ctx.Done():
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
