package simulation

import (
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/outbox"
)

// patience is how many rounds the work may take once the faults have stopped.
const patience = 100

// finish stops the faults. First all that has no trouble of its own must get done, with no
// operator. Then the troubles are mended, an operator follows the manual, and all must get done.
func (w *world) finish() {
	w.Saw("the faults stop")
	w.calm = true
	for _, r := range w.relays {
		if r.session != nil && r.frozen {
			r.freeze()
		}
	}
	for len(w.open) > 0 {
		w.end(true)
	}
	for len(w.lateSaves) > 0 {
		w.saveLate()
	}
	for _, id := range slices.Clone(w.db.Leased()) {
		if !slices.ContainsFunc(w.relays, func(r *relay) bool { return r.id == id }) {
			w.db.Leave(id)
		}
	}
	for round := 0; ; round++ {
		w.round()
		e := w.heldUp()
		if e == nil {
			break
		} else if round == patience {
			w.Failf("promise 4: %v has not got through, and its aggregate has no trouble of its own", name(e))
		}
	}

	w.Saw("the troubles are mended")
	w.refused, w.unavailable, w.failing = 0, 0, 0
	for _, c := range w.consumers {
		if c.owesNew && !slices.ContainsFunc(c.replicas, func(r *replica) bool { return r.handlesNew }) {
			c.replicas[0].deploy()
		}
	}
	for round := 0; !w.tend(); round++ {
		if round == patience {
			w.Failf("the work does not end")
		}
		w.round()
	}
}

// round gives everything a turn, after every wait has run out.
func (w *world) round() {
	w.now += time.Hour
	for _, r := range w.relays {
		r.round()
	}
	for len(w.sends) > 0 {
		w.carry()
	}
	for _, c := range w.consumers {
		c.round()
	}
}

func (c *consumer) round() {
	// The partitions are with one replica by now, and others only claim.
	c.replicas[0].report()
	for partition := range c.partitions {
		c.replicas[0].fetch(partition, len(c.logs[partition].records))
	}
	for _, r := range c.replicas {
		r.report()
		for r.claim(); len(r.queue) > 0; {
			r.apply(r.takeBatch())
		}
	}
	c.replicas[0].savePositions()
}

func (r *relay) round() {
	do := func(job func()) {
		if r.ready() {
			job()
		}
		for r.session != nil && r.then != nil {
			r.resume()
		}
		r.check()
	}
	do(func() {})
	if do(r.renew); r.session == nil || len(r.shards) == 0 {
		return
	}
	for len(r.rebuilds) > 0 {
		do(r.rebuild)
	}
	do(func() { r.adopt(true) })
	for more := true; more; {
		do(r.poll)
		for do(r.catchUp); r.window.Load().Ready+len(r.sends) > 0; do(r.catchUp) {
			for r.dispatch(); len(r.sends) > 0; {
				r.carry()
			}
		}
		more = r.scans.Behind() && r.hasRoom()
	}
	do(func() { r.saveAll() })
}

// heldUp returns an event that is not through, though nothing is wrong with its aggregate, or nil.
func (w *world) heldUp() *outbox.Event {
	var troubled, unapplied set
	for i := range w.db.Events {
		e := &w.db.Events[i]
		if (w.refused | w.unavailable).has(e.Event) || e.Version > 1 && w.db.Find(e.Stream, e.Version-1) == nil {
			troubled |= one(e.Stream)
		}
		if w.failing.has(e.Event) {
			unapplied |= one(e.Stream)
		}
	}
	troubled |= w.everRefused
	for i := range w.db.Events {
		e := &w.db.Events[i]
		if troubled&one(e.Stream) != 0 {
			continue
		}
		if e.Version >= w.db.Streams[e.Stream].Next() {
			return e.Event
		}
		for _, c := range w.consumers {
			if !c.isSettled(e.Event) && !e.Skipped && (unapplied|w.forked)&one(e.Stream) == 0 && !c.hasTrouble(e.Stream) {
				return e.Event
			}
		}
	}
	return nil
}

// hasTrouble reports whether the consumer has lost an aggregate's records, lacks a handler that they need, or began it too late.
func (c *consumer) hasTrouble(stream int) bool {
	lacksHandler := c.owesNew && !slices.ContainsFunc(c.replicas, func(r *replica) bool { return r.handlesNew })
	return slices.ContainsFunc(c.events, func(e *outbox.Event) bool {
		return model.Index(e.Aggregate) == stream &&
			(c.lost.has(e) || lacksHandler && e.Type == newType || e.Version < c.began[stream] && !c.isSettled(e))
	})
}

// tend is the operator's look at everything. It reports whether all the work is done.
func (w *world) tend() (done bool) {
	done = true
	for i := range w.db.Events {
		e := &w.db.Events[i]
		done = done && e.Version < w.db.Streams[e.Stream].Next()
	}
	for stream := range w.streams {
		switch held := w.db.Held(stream); {
		case held.Reason == cursor.DeadLetter:
			w.retry(stream)
		case held.Reason == cursor.Gap:
			w.skip(held)
		case held.Reason != "" && w.db.Streams[stream].Hold.NextTry == model.Never:
			w.Saw("the dead letter of %v got through after all, and its hold waits for reconciliation", letter(stream))
			w.reconcile(w.db.ShardOf(stream))
			w.saveLate()
		}
	}
	if !done || slices.ContainsFunc(w.relays, func(r *relay) bool { return r.session != nil && r.window.Load().Aggregates+len(r.pages) > 0 }) {
		return false
	}
	for _, c := range w.consumers {
		for stream := range w.streams {
			done = c.tend(stream) && done
		}
	}
	return done
}

func (c *consumer) tend(stream int) (done bool) {
	if slices.ContainsFunc(c.consumed[stream].Parked, func(p model.Parked) bool { return p.NextTry != model.Never || p.Cause == cursor.CauseUnhandled }) {
		return false // The replicas are not done with it.
	}
	if parked := c.consumed[stream].Parked; len(parked) > 0 && parked[0].Cause == cursor.CauseGap && parked[0].Version <= c.consumed[stream].Next {
		c.Failf("promise 7: %v keeps %v behind a gap that has closed", c, name(parked[0].Event))
	}
	if c.repair(stream) || c.consumed[stream].Fork() == nil && c.accept(stream) || c.tendParked(stream) {
		return false
	}
	if c.consumed[stream].Outbox == theirs {
		c.Saw("verify says that %v follows another outbox for %v", c, letter(stream))
		return true
	}
	for i := range c.db.Events {
		switch e := &c.db.Events[i]; {
		case e.Stream != stream || e.Skipped || c.isSettled(e.Event):
		case e.Version < c.began[stream]: // Verify calls it overtaken, and nothing repairs that.
		case e.Version <= c.consumed[stream].Uncompared && c.forked&one(stream) != 0: // Verify calls it uncompared.
		case c.isBridged(e.Event):
		default:
			c.Failf("promise 7: %v has had no effect at %v, and neither the status nor verify says so", name(e.Event), c)
		}
	}
	return true
}
