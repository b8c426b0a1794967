// Package wake ends the pauses of relays and saga engines, in this process and in
// others. It buys speed and nothing else: what a wake-up misses, the next poll finds.
package wake

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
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

// Call wakes a worker of this process, and while [Call.Forward] runs, those elsewhere.
type Call struct {
	Woken  chan struct{}
	unsent chan struct{}
	made   atomic.Int64
}

// NewCall returns a call that nobody listens to yet.
func NewCall() *Call { return &Call{Woken: make(chan struct{}, 1), unsent: make(chan struct{}, 1)} }

// Wake says that work is coming. Its transaction may have yet to commit. It never blocks.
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
	c.Here()
	Signal(c.unsent)
}

// Here wakes only the worker of this process.
func (c *Call) Here() { Signal(c.Woken) }

// Signal wakes the receiver of a channel that has room for one. It never blocks, and is never lost.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// gap is the least time between a call's notifications. Those that it woke look often for longer than that.
const gap = 20 * time.Millisecond

// Forward notifies other processes of the wake-ups, until stop ends. It does so in transactions
// of its own, since NOTIFY holds a cluster-wide lock through the commit, and can fail it.
func (c *Call) Forward(stop context.Context, db pg.DB, kind Kind) {
	for {
		select {
		case <-stop.Done():
			return
		case <-c.unsent:
		}
		ctx, cancel := context.WithTimeout(stop, time.Second)
		_ = store.Notify(ctx, db.Pool, kind.payload(db.Schema))
		cancel()
		retry.Sleep(stop, gap)
	}
}

// Carrier lets a public type carry a call without showing it.
type Carrier struct{ carried *Call }

func (c Carrier) call() *Call { return c.carried }

// Carry returns a Carrier of c, to embed.
func Carry(c *Call) Carrier { return Carrier{c} }

// Of returns the call that c carries.
func Of(c interface{ call() *Call }) *Call { return c.call() }
