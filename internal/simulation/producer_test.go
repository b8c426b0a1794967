package simulation

import (
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/internal/testharness/schedule"
	"github.com/inorder/inorder/outbox"
)

const (
	// maxEvents leaves room in a set for the markers of their gaps.
	maxEvents = 24
	// Every replica has a handler for usualType, and only some have one for newType.
	usualType, newType = "usual", "new"
	ours, theirs       = "ours", "theirs"
)

// producer is the outbox's database, and its writers.
type producer struct {
	db, backup *model.Outbox
	epoch      int
	open       []int64
	// heavy means that events are large enough to fill queues, pages and windows.
	heavy bool
	// skew is how far the clock has been set back.
	skew time.Duration
	// unchecked means that the database has changed since the last check.
	unchecked bool

	// events are all that were ever made, by id.
	events []*outbox.Event
	// current are those that the database has committed, and no restore has taken away.
	current set
	// forked are the aggregates that have lost an event to a restore, or have one from another outbox.
	forked set
	// Until they are mended, the broker refuses some events and has no partition for others, and handlers fail on some.
	refused, unavailable, failing set
}

func (w *world) newEvent(stream int, version int64, eventType string) *outbox.Event {
	w.now += time.Millisecond
	if len(w.events) == 64 {
		w.Failf("the simulation has more events than a set holds")
	}
	w.events = append(w.events, &outbox.Event{
		Aggregate: aggregates[stream], Version: version, ID: numerals[len(w.events)], Type: eventType, CreatedAt: w.clock(),
	})
	return w.events[len(w.events)-1]
}

func (w *world) clock() time.Time { return beginning.Add(w.now - w.skew) }

func (w *world) produce() {
	if len(w.open) > 0 && w.OneIn(2) {
		w.end(true)
		return
	}
	w.append(w.Below(w.streams), 0)
	if w.OneIn(2) {
		w.end(true)
	}
}

// numberAhead is a writer that numbers its events itself. It leaves a gap, or fills one.
func (w *world) numberAhead() {
	stream := w.Below(w.streams)
	version := w.db.Streams[stream].Next()
	for w.db.Find(stream, version) != nil {
		version++
	}
	w.append(stream, version+int64(w.Below(2)))
}

func (w *world) append(stream int, version int64) {
	if len(w.events) >= maxEvents {
		return
	}
	if len(w.open) == 0 || len(w.open) < 3 && w.OneIn(2) {
		w.open = append(w.open, w.db.Begin())
	}
	xid, eventType, size := schedule.Pick(w.Run, w.open), usualType, 0
	if w.OneIn(4) {
		eventType = newType
	}
	if w.heavy {
		size = cursor.PageBytes / 16 << w.Below(8)
	}
	if e := w.newEvent(stream, version, eventType); w.db.Append(xid, e, size) == model.Appended {
		w.Saw("transaction %d appends %v", xid, name(e))
	} else {
		w.events = w.events[:len(w.events)-1]
	}
}

func (w *world) rollBack() { w.end(false) }

func (w *world) end(commit bool) {
	xid, ok := schedule.Take(w.Run, &w.open)
	switch {
	case !ok:
		return
	case !commit:
		w.Saw("transaction %d rolls back", xid)
	case len(w.open) > 0 && w.open[0] < xid:
		w.Saw("transaction %d commits ahead of %d", xid, w.open[0])
	default:
		w.Saw("transaction %d commits", xid)
	}
	w.db.End(xid, commit)
	w.noteCommits()
}

func (w *world) noteCommits() {
	w.current, w.unchecked = 0, true
	for i := range w.db.Events {
		if e := &w.db.Events[i]; e.Place != model.Uncommitted {
			w.current |= only(e.Event)
		}
	}
}

func (w *world) poison() {
	e := schedule.Pick(w.Run, w.events[max(0, len(w.events)-2):])
	switch kind := w.Below(4); {
	case e == nil:
	case kind == 0:
		w.refused |= only(e)
		w.Saw("the broker will refuse %v", name(e))
	case kind == 1:
		w.unavailable |= only(e)
		w.Saw("the broker has no partition for %v", name(e))
	default:
		w.failing |= only(e)
		w.Saw("handlers will fail on %v", name(e))
	}
}

func (w *world) mendOne() {
	for _, e := range w.events {
		if (w.refused | w.unavailable | w.failing).has(e) {
			w.refused, w.unavailable, w.failing = w.refused&^only(e), w.unavailable&^only(e), w.failing&^only(e)
			w.Saw("the trouble with %v is mended", name(e))
			return
		}
	}
}

func (w *world) jumpClock() {
	if w.OneIn(4) {
		w.skew += time.Minute
		w.Saw("the producer's clock is set back")
	} else {
		w.now += time.Hour
		w.Saw("an hour passes")
	}
}

// restore takes a backup, or goes back to the last. If nothing has committed since, that is a crash, which loses only the relays' saves.
func (w *world) restore() {
	if w.backup == nil || w.OneIn(2) {
		w.backup = w.db.Backup()
		w.Saw("the producer's database is backed up")
		return
	}
	had := w.current
	w.db, w.open = w.backup.Backup(), nil
	w.epoch++
	if w.noteCommits(); w.current == had {
		w.Saw("the producer's database crashes, and loses what was saved since")
	} else {
		w.Saw("the producer's database is restored, and loses events")
	}
	for _, e := range w.events {
		if had.has(e) && !w.current.has(e) {
			w.forked |= one(model.Index(e.Aggregate))
		}
	}
	if xid := int64(1 + w.Below(20)); w.OneIn(3) {
		w.db.LoadElsewhere(xid)
		w.Saw("it is loaded into a cluster whose next transaction is %d", xid)
	}
}

// maintain is a relay's maintenance, which goes on with a shard that has been taken from it.
func (w *world) maintain() {
	shard := store.Shard(w.Below(len(w.db.Shards)))
	switch w.Below(4) {
	case 0, 1:
		w.moveToCold(shard)
	case 2:
		w.sweep(shard)
	default:
		w.reconcile(shard)
	}
	w.unchecked = true
}

func (w *world) reconcile(shard store.Shard) {
	if position := w.db.Position(shard); !position.Restored {
		if changes := w.db.Strays(position); len(changes.Raises) > 0 {
			w.Saw("reconciliation finds strays in shard %d", shard)
			w.lateSaves = append(w.lateSaves, &save{changes: changes, epoch: w.epoch})
		}
	}
}

func (w *world) expireLease() {
	if leased := w.db.Leased(); len(leased) > 0 {
		id := schedule.Pick(w.Run, leased)
		w.db.Leave(id)
		if slices.ContainsFunc(w.relays, func(r *relay) bool { return r.id == id }) {
			w.Saw("the lease of relay %s runs out while it works", id)
		} else {
			w.Saw("the lease of relay %s, which is gone, runs out", id)
		}
	}
}
