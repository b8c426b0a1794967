package model

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Consumed is what a consumer's database has of one aggregate.
type Consumed struct {
	// Applied is zero while there is no cursor.
	cursor.Applied
	Waiting bool
	// Parked are in the order of their versions, then of their ids.
	Parked []Parked
}

// Parked is a row of the parked events.
type Parked struct {
	*outbox.Event
	cursor.Parking
	Cause   cursor.Cause
	NextTry time.Duration
}

// Backup returns a copy.
func (c *Consumed) Backup() Consumed { return Consumed{c.Applied, c.Waiting, slices.Clone(c.Parked)} }

// Expected is the version whose turn it is.
func (c *Consumed) Expected() int64 { return max(c.Next, 1) }

func (c *Consumed) find(e *outbox.Event) (at int, found bool) {
	return slices.BinarySearchFunc(c.Parked, e, func(p Parked, e *outbox.Event) int {
		return cmp.Or(cmp.Compare(p.Version, e.Version), strings.Compare(p.ID, e.ID))
	})
}

// Delivery is an event in a transaction, and what became of it there.
type Delivery struct {
	cursor.Arrival
	Judgement cursor.Judgement
	Cause     cursor.Cause
}

// RetryDelay is the wait after a handler's failure.
const RetryDelay = time.Second

// Transact judges a sorted batch under the cursor's lock, as consumer.Consumer does. Then it
// asks handle whether to commit. It reports whether that closed the gap before parked events.
func (c *Consumed) Transact(batch []Delivery, start cursor.Start, now time.Duration, handle func() bool) (woke bool) {
	was := c.Applied
	if was.Next == 0 {
		was.First, was.OutboxFrom = 1, 1
	}
	was.Outbox = cmp.Or(was.Outbox, batch[0].Event.Outbox)
	hasParked := c.Waiting || slices.ContainsFunc(batch, func(d Delivery) bool { return d.Claimed })

	at, asHoped, changed := was, true, false
	for i := range batch {
		d := &batch[i]
		d.Parking = cursor.Parking{}
		if row, found := c.find(d.Event); found && hasParked {
			p := c.Parked[row]
			d.Parking, d.Disputed = p.Parking, p.Cause == cursor.CauseFork || p.Cause == cursor.CauseConflict
		}
		d.Judgement, d.Cause = at.Take(d.Arrival, start)
		asHoped = asHoped && (d.Judgement == cursor.Apply || d.Judgement == cursor.Pass)
		changed = changed || d.Judgement != cursor.Leave && (d.Judgement != cursor.Drop || d.Parked)
	}
	if !handle() || !changed {
		return false
	}
	for i := range batch {
		if d := &batch[i]; d.Judgement == cursor.Park {
			c.park(d, now)
		}
	}
	for _, d := range batch {
		if row, found := c.find(d.Event); found && d.Parked && d.Judgement != cursor.Park && d.Judgement != cursor.Leave {
			c.Parked = slices.Delete(c.Parked, row, row+1)
		}
	}
	c.Applied = at
	return (!asHoped || hasParked) && c.wake(was.Next, now+store.ClaimLease)
}

func (c *Consumed) park(d *Delivery, now time.Duration) {
	row, found := c.find(d.Event)
	if !found {
		c.Parked = slices.Insert(c.Parked, row, Parked{Event: d.Event})
	}
	p := &c.Parked[row]
	p.Parking, p.Cause, p.NextTry = cursor.Parking{Parked: true, Adopted: p.Adopted, Attempts: d.Attempts}, d.Cause, Never
	if d.Cause == cursor.CauseFailed {
		p.Attempts, p.NextTry = p.Attempts+1, now+RetryDelay
	}
}

// wake is the end of the function move_consumer.
func (c *Consumed) wake(from int64, due time.Duration) (woke bool) {
	for i := range c.Parked {
		if p := &c.Parked[i]; p.Version >= from && p.Version <= c.Next && p.Cause == cursor.CauseGap && p.NextTry == Never {
			p.NextTry, woke = due, true
		}
	}
	c.Waiting = len(c.Parked) > 0
	return woke
}

// HandOver is [store.HandOver].
func (c *Consumed) HandOver(e *outbox.Event, due time.Duration) {
	if row, found := c.find(e); !found {
		c.Parked = slices.Insert(c.Parked, row, Parked{e, cursor.Parking{Parked: true, Shelved: true}, cursor.CauseGap, due})
	}
}

// Shelve is [store.Shelve].
func (c *Consumed) Shelve(e *outbox.Event, now time.Duration) (shelved bool) {
	shelved = slices.ContainsFunc(c.Parked, func(p Parked) bool { return p.Cause == cursor.CauseFailed && p.Version == c.Next })
	if shelved {
		c.HandOver(e, now+time.Second)
	}
	return shelved
}

// ClaimDue is [store.ClaimFailed] and [store.ClaimPage].
func (c *Consumed) ClaimDue(now time.Duration, takeable func(*outbox.Event) bool) (claimed []*outbox.Event) {
	for i := range c.Parked {
		if p := &c.Parked[i]; p.NextTry <= now || p.Cause == cursor.CauseUnhandled && p.NextTry == Never && takeable(p.Event) {
			p.NextTry, claimed = now+store.ClaimLease, append(claimed, p.Event)
		}
	}
	return claimed
}

// ClaimRun is [store.ClaimRun].
func (c *Consumed) ClaimRun(now time.Duration) (claimed []*outbox.Event) {
	reached := c.Next - 1
	for i := range c.Parked {
		if p := &c.Parked[i]; c.Next > 0 && p.Version >= c.Next && p.Version <= reached+1 && !p.Contradicts() {
			p.NextTry, claimed, reached = now+store.ClaimLease, append(claimed, p.Event), p.Version
		}
	}
	return claimed
}

// Contradicts reports whether the event waits for an operator.
func (p *Parked) Contradicts() bool {
	return p.Cause == cursor.CauseFork || p.Cause == cursor.CauseConflict
}
