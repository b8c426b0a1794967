package simulation

import (
	"maps"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/internal/testharness/schedule"
)

// save is on its way from a relay to the database.
type save struct {
	changes   cursor.Changes
	positions store.Positions
	epoch     int
	// written means that it has succeeded, and fails that its next try will not.
	written, fails bool
}

func (r *relay) saveAll() bool { return r.startSave(true) && r.finishSave() }

func (r *relay) startSave(all bool) bool {
	if !r.finishSave() {
		return false
	}
	changes := r.window.Collect(all)
	r.saving = &save{changes: changes, positions: store.Positions{Owner: r.id}, epoch: r.opened}
	for i, moved := range r.pages[:changes.Settled] {
		if i == 0 {
			r.saving.positions.Snapshots = moved
		} else {
			maps.Copy(r.saving.positions.Snapshots, moved)
		}
	}
	r.pages = r.pages[changes.Settled:]
	return true
}

// write is the goroutine of the save under way.
func (r *relay) write() {
	if r.session != nil && !r.frozen && r.saving != nil && !r.saving.written && !r.saving.fails {
		r.saving.written = r.store(r.saving)
	}
}

func (r *relay) finishSave() bool {
	if r.saving == nil {
		return true
	}
	if r.write(); !r.saving.written {
		r.saving.fails = false
		return false
	}
	r.window.Forget(r.saving.changes)
	r.saving = nil
	return true
}

func (r *relay) failSave() {
	if r.session == nil || r.frozen || r.saving == nil && (r.then != nil || !r.startSave(true)) || r.saving.written {
		return
	}
	if r.saving.fails = true; r.OneIn(2) {
		r.Saw("%v's save fails", r)
	} else {
		r.Saw("%v's save times out, and may yet arrive", r)
		r.lateSaves = append(r.lateSaves, r.saving)
	}
}

func (w *world) saveLate() {
	if s, ok := schedule.Take(w.Run, &w.lateSaves); ok && s.epoch == w.epoch {
		w.Saw("an earlier save arrives")
		w.store(s)
	}
}

func (w *world) store(s *save) (written bool) {
	if s.epoch != w.epoch {
		return false
	}
	for _, a := range s.changes.Advances {
		stream := model.Index(a.Aggregate)
		if a.Cursor.Next < w.db.Streams[stream].Next() {
			w.Saw("a stale cursor of %v, at %d, is not saved", letter(stream), a.Cursor.Next)
		} else {
			w.Saw("the cursor of %v is saved at %d", letter(stream), a.Cursor.Next)
		}
	}
	for _, raise := range s.changes.Raises {
		w.Saw(raiseLines[raise.Hold.Reason], letter(model.Index(raise.Aggregate)), raise.Version, raise.Hold.Through)
	}
	for _, a := range s.changes.Releases {
		w.Saw("the hold of %v is released", letter(model.Index(a.Aggregate)))
	}
	if len(s.positions.Snapshots) > 0 {
		w.Saw("positions are saved as %v", s.positions.Snapshots)
	}
	w.db.Save(s.changes, s.positions)
	w.unchecked = true
	return true
}

var raiseLines = map[cursor.Reason]string{
	cursor.Behind:      "%v%d to %d are held as behind",
	cursor.Gap:         "%v%d to %d are held by a gap",
	cursor.Unavailable: "%v%d to %d are held as unavailable",
	cursor.Refused:     "%v%d to %d are held as refused",
	cursor.DeadLetter:  "%v%d to %d are held by a dead letter",
}
