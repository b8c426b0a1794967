package simulation

import (
	"slices"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/outbox"
)

func (w *world) tendHold() {
	if held := w.db.Held(w.Below(w.streams)); held.Reason != "" && w.OneIn(3) {
		w.retry(held.Stream)
	} else {
		w.skip(held)
	}
}

func (w *world) retry(stream int) {
	w.Saw("the operator retries the hold of %v", letter(stream))
	w.db.Retry(stream)
}

func (w *world) skip(held model.Held) {
	if !w.calm && len(w.events) > maxEvents+8 {
		return
	}
	if !w.db.Skip(held, func(version int64) *outbox.Event { return w.newEvent(held.Stream, version, outbox.Skipped) }) {
		return
	}
	if w.noteCommits(); held.Reason == cursor.Gap {
		w.Saw("the operator skips the gap at %v%d", letter(held.Stream), held.Version)
	} else {
		w.Saw("the operator skips the dead letter %v%d", letter(held.Stream), held.Version)
	}
}

// published returns a retained event as a republish or a repair reads it, or nil.
func (w *world) published(stream int, version int64) *outbox.Event {
	stored := w.db.Retained(stream, version)
	if stored == nil || version >= w.db.Streams[stream].Next() {
		return nil
	}
	e := stored.Row().Outgoing()
	if before := w.db.Retained(stream, version-1); before != nil {
		e.PreviousID = before.ID
	}
	e.Outbox = ours
	return e
}

func (w *world) republish() {
	stream := w.Below(w.streams)
	next := w.db.Streams[stream].Next()
	for version := max(1, next-1-int64(w.Below(4))); version < next; version++ {
		if e := w.published(stream, version); e != nil {
			w.Saw("the operator republishes %v", name(e))
			w.add(e)
		}
	}
}

func (c *consumer) reset() {
	if !c.OneIn(3) {
		return
	}
	c.stored = stored{start: cursor.Start{FirstSeen: c.start.FirstSeen}, owesNew: c.owesNew}
	if c.generation++; len(c.events) > 0 && c.OneIn(2) {
		from := c.events[c.Below(len(c.events))]
		c.start.At = from.CreatedAt
		c.Saw("the operator resets %v to the time of %v", c, name(from))
	} else {
		c.Saw("the operator resets %v", c)
	}
}

func (c *consumer) giveUpType() {
	if c.owesNew && !slices.ContainsFunc(c.replicas, func(r *replica) bool { return r.running && r.handlesNew }) {
		c.Saw("the operator has %v give up the new type", c)
		c.owesNew = false
	}
}

// tendParked does what the manual says for an aggregate's first parked event, and reports whether there is one.
func (c *consumer) tendParked(stream int) bool {
	consumed := &c.consumed[stream]
	if len(consumed.Parked) == 0 {
		return false
	}
	first, expected := consumed.Parked[0], consumed.Expected()
	if fork := consumed.Fork(); fork == &consumed.Parked[0] && c.forked&one(stream) != 0 && c.current.has(fork.Event) {
		c.Saw("the operator has %v follow the history of %v", c, name(fork.Event))
		consumed.ResolveFork(c.now)
		c.follow(stream)
		return true
	}
	if first.Cause == cursor.CauseGap && expected < first.Version {
		c.Saw("the operator has %v skip the gap before %v", c, name(first.Event))
	} else {
		c.Saw("the operator has %v skip %v", c, name(first.Event))
		c.skipped |= only(first.Event)
	}
	consumed.SkipFirst(c.now)
	c.giveUp(stream, expected)
	return true
}

// giveUpGap notes that an operator was shown an aggregate, and has moved its cursor on, whichever history brought it that far.
func (c *consumer) giveUpGap(stream int, from int64) {
	if c.forked&one(stream) != 0 {
		from = 1
	}
	c.giveUp(stream, from)
}

// isParked is verify's verdict of that name.
func (c *consumer) isParked(stream int, version int64) bool {
	theirs := c.db.Streams[stream].Cursor
	return slices.ContainsFunc(c.consumed[stream].Parked, func(p model.Parked) bool {
		return p.Version == version && (version != theirs.Next-1 || !differ(p.ID, theirs.LastID))
	})
}

func differ(a, b string) bool { return a != "" && b != "" && a != b }

// diverged is verify's verdict of that name. It also returns where accepting it would put the cursor.
func (c *consumer) diverged(stream int) (to cursor.Cursor, diverged bool) {
	at, theirs := c.consumed[stream].Cursor, &c.db.Streams[stream]
	to.Next = at.Next
	if probe := c.db.Retained(stream, at.Next-1); probe != nil {
		to.LastID = probe.ID
	}
	diverged = differ(at.LastID, to.LastID) || at.Next == theirs.Next() && differ(at.LastID, theirs.Cursor.LastID) ||
		to.LastID == "" && (at.Next > theirs.Next() || at.Next > 1 && at.Next < theirs.Next() && differ(c.consumed[stream].Outbox, ours))
	if theirs.Next() <= at.Next {
		to = cursor.Cursor{Next: theirs.Next(), LastID: theirs.Cursor.LastID}
	}
	return to, diverged
}

// repair is `inorder verify --repair` for one aggregate, and reports whether it fetched anything.
func (c *consumer) repair(stream int) (fetched bool) {
	consumed := &c.consumed[stream]
	if _, diverged := c.diverged(stream); diverged {
		return false
	}
	var lacking []*outbox.Event
	for version := consumed.Expected(); version < c.db.Streams[stream].Next(); version++ {
		if e := c.published(stream, version); e != nil && !c.isParked(stream, version) && (consumed.Next > 0 || !c.start.Excludes(e)) {
			lacking, fetched = append(lacking, e), fetched || e.Type != outbox.Skipped && !c.start.Excludes(e)
		}
	}
	if !fetched {
		return false
	}
	if consumed.Next == 0 && c.start != (cursor.Start{}) {
		consumed.BeginAt(lacking[0].Version)
		c.giveUp(stream, 1)
	}
	for _, e := range lacking {
		c.Saw("a repair fetches %v for %v", name(e), c)
		consumed.HandOver(e, c.now)
	}
	return true
}

func (c *consumer) hasCaughtUp() bool {
	for partition, position := range c.positions {
		if position.record < len(c.logs[partition].records) {
			return false
		}
	}
	return true
}

// accept is `inorder verify --accept` for one aggregate, and reports whether it moved the cursor.
func (c *consumer) accept(stream int) bool {
	consumed, next := &c.consumed[stream], c.db.Streams[stream].Next()
	expected, first := consumed.Expected(), max(consumed.First, 1)
	if consumed.Outbox == theirs || !c.hasCaughtUp() {
		return false
	}
	if to, diverged := c.diverged(stream); diverged {
		if !consumed.Accept(to, min(first, to.Next), c.now) {
			return false
		}
		c.Saw("the operator accepts that %v has diverged on %v", c, letter(stream))
		c.giveUp(stream, 1)
		c.follow(stream)
		return true
	}
	to := cursor.Cursor{Next: expected}
	for to.Next < next && c.db.Retained(stream, to.Next) == nil && !c.isParked(stream, to.Next) {
		to.Next++
	}
	if to.Next == next {
		to.LastID = c.db.Streams[stream].Cursor.LastID
	}
	if to.Next == expected || !consumed.Accept(to, first, c.now) {
		return false
	}
	c.Saw("the operator accepts that %v lacks what is swept of %v", c, letter(stream))
	c.giveUpGap(stream, expected)
	return true
}
