package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/scan"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness/model"
)

// relay is a replica of relay.Relay. Its methods have the names of those that they
// stand for, and stop wherever those wait for the database.
type relay struct {
	*world
	// id and session are zero while no process runs.
	id string
	*session
}

type session struct {
	window cursor.Window
	// over means that answers to it are ignored, and paused that it sends no more.
	over, paused bool
	// frozen means that its process stands still, and so do its connections.
	frozen bool
	opened int // the database's epoch
	// then is the rest of the job in progress.
	then func()

	shards   []store.Shard
	rebuilds []store.Position
	scans    scan.Scans
	ahead    *scan.Page
	pages    []scan.Positions
	saving   *save
}

func (r *relay) String() string { return "relay " + r.id }

func backoff(failures int) time.Duration { return time.Duration(failures) * time.Second }

func (r *relay) newSession() {
	if r.session != nil {
		r.over = true
	}
	r.session = &session{window: cursor.Window{MaxAttempts: r.maxAttempts, Backoff: backoff, EnoughSending: 2}, opened: r.epoch}
}

// ready starts a process or a session if one is needed, and reports whether there is one.
func (r *relay) ready() bool {
	switch {
	case r.session == nil && r.started < len(numerals):
		r.id = numerals[r.started]
		r.started++
		r.newSession()
		r.Saw("%v starts", r)
	case r.session != nil && !r.frozen && r.opened != r.epoch:
		r.newSession()
		r.Saw("%v finds a new epoch, and starts over", r)
	}
	return r.session != nil
}

// work begins a job or goes on with one. The real jobs take turns as timers allow, so here they come in any order.
func (r *relay) work() {
	if !r.ready() || r.frozen {
		return
	}
	switch job := r.Below(16); {
	case r.then != nil:
		r.resume()
	case job < 2 || len(r.shards) == 0:
		r.renew()
	case len(r.rebuilds) > 0 && job < 6:
		r.rebuild()
	case job < 5:
		r.startSave(job > 2)
	case job < 7:
		r.adopt(job > 5)
	case job < 13 && r.window.Load().NeedsRead:
		r.catchUp()
	default:
		r.poll()
	}
	for r.session != nil && r.then != nil && !r.OneIn(4) {
		r.resume()
	}
	if r.session != nil && !r.OneIn(4) {
		r.dispatch()
	}
}

func (r *relay) resume() {
	then := r.then
	r.then = nil
	then()
}

func (r *relay) crash() {
	if r.session == nil {
		return
	}
	r.Saw("%v crashes", r)
	r.frozen = false
	if r.saving != nil && !r.saving.written {
		r.lateSaves = append(r.lateSaves, r.saving)
	}
	r.over, r.session, r.id = true, nil, ""
}

// freeze stops a relay for longer than its lease, or lets it go on with what it remembers.
func (r *relay) freeze() {
	switch {
	case r.session == nil:
	case r.frozen:
		r.frozen = false
		r.Saw("%v thaws", r)
	case r.window.Load().Aggregates > 0:
		r.frozen = true
		r.db.Leave(r.id)
		r.Saw("%v freezes, and its lease runs out", r)
	}
}

func (r *relay) failRead() {
	if r.session != nil && r.then != nil && !r.paused {
		r.then = nil
		r.Saw("%v gets an error from the database, and drops its job", r)
	}
}

func (r *relay) renew() {
	lease := r.db.Renew(r.id)
	switch {
	case slices.ContainsFunc(r.shards, func(shard store.Shard) bool { return !slices.Contains(lease.Shards, shard) }):
		r.Saw("%v finds that it has lost a shard", r)
		r.settle(r.newSession)
	case len(lease.Shards) > lease.Quota:
		r.Saw("%v begins to hand a shard over", r)
		r.settle(func() {
			r.db.Release(r.id, lease.Shards[lease.Quota:])
			r.newSession()
		})
	case len(lease.Shards) > len(r.shards):
		r.then = func() { r.take(lease.Shards) }
	}
}

func (r *relay) take(shards []store.Shard) {
	for _, shard := range shards {
		if slices.Contains(r.shards, shard) {
			continue
		}
		r.Saw("%v takes shard %d", r, shard)
		if position := r.db.Position(shard); position.Restored {
			r.rebuilds = append(r.rebuilds, position)
		} else {
			r.scans, r.ahead = r.scans.With(position), nil
		}
	}
	r.shards = shards
}

// settle stops sending. What the broker answers before the next step is saved, if the save succeeds.
func (r *relay) settle(then func()) {
	r.paused, r.then = true, func() {
		r.saveAll()
		then()
	}
}

func (r *relay) stop() {
	if r.session == nil || r.paused {
		return
	}
	r.Saw("%v is told to stop", r)
	r.settle(func() {
		r.Saw("%v leaves", r)
		r.db.Leave(r.id)
		r.over, r.session, r.id = true, nil, ""
	})
}

func (r *relay) rebuild() {
	position := r.rebuilds[0]
	changes := r.db.Strays(position)
	r.then = func() {
		r.Saw("%v rebuilds shard %d", r, position.Shard)
		r.store(&save{changes: changes, epoch: r.opened})
		r.rebuilds, r.scans, r.ahead = r.rebuilds[1:], r.scans.With(position), nil
		r.enter(nil, nil, scan.Positions{position.Shard: position.Snapshot})
	}
}

func (r *relay) adopt(retrying bool) {
	if !r.hasRoom() || !r.saveAll() {
		return
	}
	r.then = func() {
		states := r.db.DueHolds(r.shards, retrying)
		r.then = func() {
			for _, state := range states {
				r.Saw("%v adopts the hold of %v", r, letter(model.Index(state.Aggregate)))
			}
			r.window.Adopt(states)
		}
	}
}

func (r *relay) hasRoom() bool {
	room := r.window.Load().RoomForAggregates
	if !room {
		r.Saw("%v has a full window, and does not read", r)
	}
	return room
}

// reader is the database, with a snapshot that may have been taken some steps ago.
type reader struct {
	*model.Outbox
	snapshot store.Snapshot
}

func (r *reader) Snapshot(context.Context) (store.Snapshot, error) { return r.snapshot, nil }

func (r *relay) read(scans scan.Scans, snapshot store.Snapshot) scan.Page {
	page, _ := scans.Read(context.Background(), &reader{r.db, snapshot}, max(r.db.PageRows, len(scans))) // The model does not fail.
	return page
}

func (r *relay) poll() {
	if !r.hasRoom() {
		return
	}
	if ahead := r.ahead; ahead != nil {
		r.Saw("%v takes the page that it read ahead", r)
		r.ahead = nil
		r.admit(*ahead)
		return
	}
	snapshot := r.db.Snapshot()
	r.then = func() { r.admit(r.read(r.scans, snapshot)) }
}

func (r *relay) admit(page scan.Page) {
	if len(page.Rows)+len(page.Moved) == 0 {
		r.scans = page.After
		return
	}
	r.then = func() {
		rows := r.prepare(page.Rows)
		states := r.db.States(r.window.Unknown(rows))
		r.then = func() {
			for _, row := range rows {
				r.Saw("%v admits %v", r, name(row.Event))
			}
			r.enter(rows, states, page.Moved)
			if r.scans = page.After; r.scans.Behind() && r.OneIn(2) {
				r.ahead = new(r.read(r.scans, r.db.Snapshot()))
			}
		}
	}
}

func (r *relay) prepare(read []*store.Row) []cursor.Row {
	rows := make([]cursor.Row, len(read))
	for i, row := range read {
		rows[i] = cursor.Row{Event: row.Outgoing(), Size: row.Size}
	}
	return rows
}

func (r *relay) enter(rows []cursor.Row, states []cursor.State, moved scan.Positions) {
	r.pages = append(r.pages, moved)
	r.window.Admit(rows, states)
}

func (r *relay) catchUp() {
	if load := r.window.Load(); !load.RoomForEvents || !load.NeedsRead {
		return
	}
	ranges := r.window.Wanted()
	page := r.db.ReadRanges(ranges)
	if page.Full {
		if reached := page.Rows[len(page.Rows)-1].Request + 1; reached < len(ranges) {
			r.Saw("%v's read by key is cut short", r)
			ranges = ranges[:reached]
		}
	}
	r.then = func() {
		for _, wanted := range ranges {
			r.Saw("%v reads %v%d to %d by key", r, letter(model.Index(wanted.Aggregate)), wanted.From, wanted.Through)
		}
		r.window.CatchUp(ranges, r.prepare(page.Rows))
	}
}
