// Package wake ends the pauses of relays and saga engines, in this process and in
// others. It buys speed and nothing else: what a wake-up misses, the next poll finds.
package wake

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
)

// Kind is whom a notification is for.
type Kind string

// The kinds.
const (
	Relays  Kind = "relays"
	Engines Kind = "engines"
)

func (k Kind) payload(schema pg.Schema) string { return string(k) + " " + schema.Name() }

// gap is the least time between a sender's notifications. Those that it woke look often for longer than that.
const gap = 20 * time.Millisecond

// Sender notifies other processes. It does so in a transaction of its own, since
// NOTIFY holds a cluster-wide lock through the commit, and can fail it.
type Sender struct {
	DB   pg.DB
	Kind Kind
	// asked counts the calls of Send that no finished notification has answered.
	asked atomic.Int64
}

// Send notifies at once, or within the gap. It never blocks.
func (s *Sender) Send() {
	if s.asked.Add(1) > 1 {
		return
	}
	go func() {
		for asked := int64(1); asked > 0; asked = s.asked.Add(-asked) {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			_ = store.Notify(ctx, s.DB.Pool, s.Kind.payload(s.DB.Schema))
			cancel()
			time.Sleep(gap)
		}
	}()
}

// Call wakes a worker of this process, and through Others, if set, those elsewhere.
type Call struct {
	Woken  chan struct{}
	Others *Sender
	made   atomic.Int64
}

// NewCall returns a call that nobody listens to yet.
func NewCall() *Call { return &Call{Woken: make(chan struct{}, 1)} }

// Wake says that work is coming. Its transaction may have yet to commit.
func (c *Call) Wake() {
	c.made.Add(1)
	c.everywhere()
}

// Made returns how often Wake has been called.
func (c *Call) Made() int64 { return c.made.Load() }

// Repeat wakes again, after a commit, if Wake has been called since Made returned made.
func (c *Call) Repeat(made int64) {
	if c.Made() != made {
		c.everywhere()
	}
}

func (c *Call) everywhere() {
	if c.Here(); c.Others != nil {
		c.Others.Send()
	}
}

// Here wakes only the worker of this process.
func (c *Call) Here() {
	select {
	case c.Woken <- struct{}{}:
	default:
	}
}

// Carrier lets a public type carry a call without showing it.
type Carrier struct{ carried *Call }

func (c Carrier) call() *Call { return c.carried }

// Carry returns a Carrier of c, to embed.
func Carry(c *Call) Carrier { return Carrier{c} }

// Of returns the call that c carries.
func Of(c interface{ call() *Call }) *Call { return c.call() }
