package simulation

import (
	"slices"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/outbox"
)

// Promise 5 is the sagas'. Promise 6 has no check of its own: the others hold
// while clocks jump and leases run out, and nothing here is ever notified.

// check looks at the outbox if it has changed. The other checks run where their subject changes.
func (w *world) check() {
	if !w.unchecked {
		return
	}
	w.unchecked = false
	for i := range w.db.Events {
		e := &w.db.Events[i]
		stream, shard := &w.db.Streams[e.Stream], &w.db.Shards[w.db.ShardOf(e.Stream)]
		switch {
		case e.Place == model.Uncommitted:
		case e.Version < stream.Next() || e.Place != model.Hot:
			if !w.confirmed.has(e.Event) {
				w.Failf("promise 1: %v counts as published, and the broker never confirmed it", name(e.Event))
			}
		case !shard.Restored && shard.Snapshot.Sees(uint32(e.Mark.Xid)) && stream.Hold.Through < e.Version:
			w.Failf("promise 1: position %v has passed %v, which no cursor or hold covers", shard.Snapshot, name(e.Event))
		}
	}
	for i := range w.streams {
		if reason := w.db.Streams[i].Hold.Reason; (reason == cursor.Refused || reason == cursor.DeadLetter) && w.everRefused&one(i) == 0 {
			w.Failf("promise 4: %v is held as %s, and the broker has refused none of its events", letter(i), reason)
		}
	}
}

func (r *relay) checkSend(e *outbox.Event) {
	stream := model.Index(e.Aggregate)
	if e.Version > 1 {
		i := slices.Index(numerals[:len(r.events)], e.PreviousID)
		if i < 0 || r.events[i].Aggregate != e.Aggregate || r.events[i].Version != e.Version-1 || !r.confirmed.has(r.events[i]) {
			r.Failf("promise 2: %v is sent after %q, which is not a confirmed version %d", name(e), e.PreviousID, e.Version-1)
		}
		if r.opened == r.epoch && !r.current.has(r.events[i]) {
			r.Failf("promise 2: %v is sent after %v, which a restore has taken away", name(e), name(r.events[i]))
		}
	}
	if r.opened == r.epoch && !r.current.has(e) {
		r.Failf("promise 1: %v is sent, and is not committed", name(e))
	}
	if slices.ContainsFunc(r.sends, func(s *send) bool {
		return s.from == r.session && s.awaited() && model.Index(s.Event.Aggregate) == stream
	}) {
		r.Failf("promise 2: %v is sent while its relay awaits another of its aggregate", name(e))
	}
}

// ledger is what has really happened in a consumer's database, kept apart from its cursors.
type ledger struct {
	// applied and passed have had their turn, and an operator has skipped others by name.
	applied, passed, skipped set
	// lost went unread, as the status says.
	lost set
	// again may take effect once more: an operator has wound the cursor back to apply their history, or what was parked.
	again set
	// givenUp are the versions that an operator has moved the cursor over.
	givenUp [model.Aggregates]set
	// turn is the version that is to take effect next, if any has, and began the first that did.
	turn  [model.Aggregates]cursor.Cursor
	began [model.Aggregates]int64
}

// giveUp notes that an operator has moved the cursor on, from a version.
func (c *consumer) giveUp(stream int, from int64) {
	if next := c.consumed[stream].Next; next > from {
		c.givenUp[stream] |= between(from, next-1)
		c.turn[stream] = cursor.Cursor{Next: next}
	}
}

// follow notes that an operator has had the consumer go on with the producer's history.
func (c *consumer) follow(stream int) {
	c.turn[stream] = cursor.Cursor{Next: c.consumed[stream].Next}
	for _, e := range c.events {
		if model.Index(e.Aggregate) == stream && e.Version >= c.turn[stream].Next && c.current.has(e) {
			c.again |= only(e)
		}
	}
	for _, p := range c.consumed[stream].Parked {
		if p.Adopted {
			c.again |= only(p.Event)
		}
	}
}

func (c *consumer) checkJudgement(d *model.Delivery) {
	e, stream := d.Event, model.Index(d.Event.Aggregate)
	if c.began[stream] == 0 {
		c.began[stream] = c.consumed[stream].First
	}
	switch d.Judgement {
	case cursor.Apply, cursor.Pass:
		turn := c.turn[stream]
		if e.Version != max(turn.Next, 1) && (turn.Next > 0 || c.start == cursor.Start{}) || differ(e.PreviousID, turn.LastID) {
			c.Failf("promise 3: %v takes %v where version %d is to follow %q", c, name(e), turn.Next, turn.LastID)
		}
		if turn.LastID != "" && turn.LastID == e.PreviousID && !c.consumed[stream].AbandonedAt.IsZero() {
			c.again |= only(e) // It follows from the event that the operator chose.
		}
		c.turn[stream] = cursor.Cursor{Next: e.Version + 1, LastID: e.ID}
		c.checkEffect(d)
	case cursor.Park:
		if d.Cause == cursor.CauseFailed && !c.failing.has(e) {
			c.Failf("promise 4: %v parks %v for another event's failure", c, name(e))
		}
		explained := c.forked&one(stream) != 0 || c.givenUp[stream]&one(e.Version) != 0 || e.Version < c.began[stream]
		if (d.Cause == cursor.CauseFork || d.Cause == cursor.CauseConflict) && !explained {
			c.Failf("promise 4: %v parks %v as a %s, and its aggregate has one history", c, name(e), d.Cause)
		}
	case cursor.Drop, cursor.Leave:
	}
}

func (c *consumer) checkEffect(d *model.Delivery) {
	e := d.Event
	if d.Judgement == cursor.Pass {
		if e.Type != outbox.Skipped && !c.start.Excludes(e) && (e.Type == usualType || c.owesNew) {
			c.Failf("promise 7: %v passes over %v, which it is owed", c, name(e))
		}
		c.passed |= only(e)
		return
	}
	if (c.applied &^ c.again).has(e) {
		c.Failf("promise 3: %v applies %v twice", c, name(e))
	}
	c.applied, c.again = c.applied|only(e), c.again&^only(e)
}

// isSettled reports whether an event has had its turn, or is not owed one.
func (c *consumer) isSettled(e *outbox.Event) bool {
	stream := model.Index(e.Aggregate)
	return (c.applied | c.passed | c.skipped).has(e) || c.givenUp[stream]&one(e.Version) != 0 ||
		e.Type == outbox.Skipped || c.start.Excludes(e) || c.start.FirstSeen && e.Version < c.began[stream]
}

// checkAccountedFor checks that an event which will not come again has taken effect, or shows in the status.
func (c *consumer) checkAccountedFor(e *outbox.Event, lost set) {
	stream := model.Index(e.Aggregate)
	switch {
	case c.isSettled(e), lost.has(e):
	case slices.ContainsFunc(c.consumed[stream].Parked, func(p model.Parked) bool { return p.ID == e.ID }):
	case !c.current.has(e): // Only verify sees what a restored producer has lost.
	case c.mayPassForOld(e): // Verify must still find it, in the end.
	default:
		c.Failf("promise 7: %v is done with %v, which has had no effect and is not parked", c, name(e))
	}
}

// mayPassForOld reports whether an event of a fork may be taken for a duplicate. It must be no newer than all that has been applied.
func (c *consumer) mayPassForOld(e *outbox.Event) bool {
	stream := model.Index(e.Aggregate)
	at := &c.consumed[stream]
	return c.forked&one(stream) != 0 && !e.CreatedAt.After(at.LatestAt) &&
		(c.skew > 0 || !e.CreatedAt.After(at.AbandonedAt) || e.Version <= at.Uncompared || c.isBridged(e) || c.wasCommittedAhead(e))
}

// wasCommittedAhead reports whether an event is older than an earlier version that the consumer has taken.
func (c *consumer) wasCommittedAhead(e *outbox.Event) bool {
	return slices.ContainsFunc(c.events, func(earlier *outbox.Event) bool {
		return earlier.Aggregate == e.Aggregate && earlier.Version < e.Version && earlier.ID > e.ID && (c.current & (c.applied | c.passed)).has(earlier)
	})
}

// isBridged reports whether the consumer has taken a later version that was committed ahead of an event of a
// fork. That version belongs to both histories, so no id after it tells them apart.
func (c *consumer) isBridged(e *outbox.Event) bool {
	return c.forked&one(model.Index(e.Aggregate)) != 0 && slices.ContainsFunc(c.events, func(later *outbox.Event) bool {
		return later.Aggregate == e.Aggregate && later.Version > e.Version && later.ID < e.ID && (c.current & (c.applied | c.passed | c.skipped)).has(later)
	})
}

func (c *consumer) checkPositions() {
	for partition, position := range c.positions {
		for _, e := range c.logs[partition].records[:position.record] {
			c.checkAccountedFor(e, c.lost)
		}
	}
}
