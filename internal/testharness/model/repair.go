package model

import (
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
)

// SkipFirst is consumer.Operator.SkipListed, for the first parked event. That must exist.
func (c *Consumed) SkipFirst(now time.Duration) {
	first := c.Parked[0]
	through := first.Version
	if first.Cause == cursor.CauseGap && c.Expected() < first.Version {
		through--
	}
	leftOver := first.Cause == cursor.CauseFork && first.CreatedAt.Before(c.LatestAt)
	for i := range c.Parked {
		follows := c.Parked[i].Version == through+1 && c.Parked[i].PreviousID == first.ID
		if p := &c.Parked[i]; leftOver && follows && p.Cause == cursor.CauseGap && c.Next < p.Version && p.CreatedAt.Before(c.LatestAt) {
			p.Cause, p.NextTry, p.Shelved = cursor.CauseFork, Never, false
		}
	}
	if first.Cause != cursor.CauseConflict && !leftOver && c.Next > 0 && c.Next <= through {
		c.pass(through, first.Version)
	}
	if through == first.Version {
		c.Parked = slices.Delete(c.Parked, 0, 1)
	}
	c.wakeAtCursor(now)
}

// pass is [store.Repair.Pass], where the first parked event has the given version.
func (c *Consumed) pass(through, firstParked int64) {
	checked := func(p Parked) bool {
		return p.Version == c.Next && (p.Cause == cursor.CauseFailed || p.Cause == cursor.CauseUnhandled)
	}
	if c.LastID != "" && !slices.ContainsFunc(c.Parked, checked) {
		c.Uncompared = c.Next - 1
	}
	c.Cursor = cursor.Cursor{Next: through + 1}
	candidates, telling := 0, through+1
	if !c.AbandonedAt.IsZero() || slices.ContainsFunc(c.Parked, func(p Parked) bool { return p.Version == through && p.Cause != cursor.CauseConflict }) {
		telling = through
	}
	for _, p := range c.Parked {
		if p.Version == telling && p.Cause != cursor.CauseConflict {
			abandoned := !c.AbandonedAt.IsZero() && !p.Adopted && !p.CreatedAt.After(c.AbandonedAt)
			if candidates++; !abandoned || p.Cause != cursor.CauseFork && p.Cause != cursor.CauseGap {
				if c.LastID = p.ID; telling > through {
					c.LastID = p.PreviousID
				}
			}
		}
		if p.Version <= firstParked && !p.Contradicts() && p.CreatedAt.After(c.LatestAt) {
			c.LatestAt = p.CreatedAt
		}
	}
	if candidates > 1 {
		c.LastID = ""
	}
}

func (c *Consumed) wakeAtCursor(now time.Duration) {
	if c.Next > 0 {
		c.wake(c.Next, now)
	}
}

// Fork returns the event from which [Consumed.ResolveFork] would go on, or nil.
func (c *Consumed) Fork() *Parked {
	for i := range c.Parked {
		if p := &c.Parked[i]; p.Contradicts() && !p.Adopted {
			return p
		}
	}
	return nil
}

// ResolveFork is consumer.Operator.ResolveFork. There must be one.
func (c *Consumed) ResolveFork(now time.Duration) {
	fork := *c.Fork()
	for i := range c.Parked {
		if p := &c.Parked[i]; p.Version >= fork.Version && !p.Shelved && (p.Cause != cursor.CauseConflict || fork.Cause == cursor.CauseConflict) {
			p.Adopted, p.Cause, p.NextTry = true, cursor.CauseGap, Never
		}
	}
	c.Cursor, c.AbandonedAt = cursor.Cursor{Next: min(c.Next, fork.Version)}, c.LatestAt
	c.Uncompared = c.Next - 1
	c.wakeAtCursor(now)
}

// BeginAt is [store.BeginAt].
func (c *Consumed) BeginAt(version int64) {
	if c.Next == 0 {
		c.Applied = cursor.Applied{Cursor: cursor.Cursor{Next: version}, First: version, OutboxFrom: 1}
	}
}

// Accept is [store.AcceptCursor], and the waking that follows it.
func (c *Consumed) Accept(to cursor.Cursor, first int64, now time.Duration) (moved bool) {
	if slices.ContainsFunc(c.Parked, func(p Parked) bool {
		return p.Cause == cursor.CauseFork && p.Version >= first || p.Version >= c.Next && p.Version < to.Next
	}) {
		return false
	}
	if c.BeginAt(first); to.Next < c.Next {
		c.AbandonedAt, to.LastID = c.LatestAt, ""
	}
	c.Cursor, c.First = to, first
	c.wakeAtCursor(now)
	return true
}
