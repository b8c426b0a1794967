// Package model is the database in memory, for the simulation. Each method stands
// for one transaction of internal/store, and the tests hold both to the same answers.
//
// An aggregate's id starts with a letter from a to d, and that is all that the model reads of it.
package model

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Aggregates is how many there can be.
const Aggregates = 4

// Index numbers an aggregate, from 0.
func Index(a outbox.Aggregate) int { return int(a.ID[0] - 'a') }

// Never is the next try of what has none.
const Never = time.Duration(math.MaxInt64)

// Outbox is a producer's database.
type Outbox struct {
	// Now is its clock, which others may share.
	Now *time.Duration
	// PageRows is the most that a read returns.
	PageRows int
	// Events are in the order of their marks.
	Events  []Event
	Streams [Aggregates]Stream
	Shards  []Shard
	relays  []string // those whose lease has not run out, ascending

	// open are the transactions that have begun and not ended, ascending. None from xmax on has ended.
	open               []int64
	nextXid, xmax, seq int64
}

// Place is where an event is.
type Place uint8

// The places, in the order that an event passes them.
const (
	Uncommitted Place = iota
	Hot
	Cold
	Swept
)

// Event is a row of the events, or was one.
type Event struct {
	*outbox.Event
	Mark    store.Mark
	Size    int
	Stream  int
	Place   Place
	Skipped bool
}

// Row returns a copy that a reader may change.
func (e *Event) Row() *store.Row {
	return &store.Row{Event: *e.Event, Mark: e.Mark, Size: e.Size, Skipped: e.Skipped}
}

// NewOutbox returns an empty one.
func NewOutbox(now *time.Duration, shards int) *Outbox {
	o := &Outbox{Now: now, PageRows: store.PageRows, Events: make([]Event, 0, 24), Shards: make([]Shard, shards), nextXid: 1, xmax: 1}
	for i := range o.Shards {
		o.Shards[i].Position = store.Position{Shard: store.Shard(i), Snapshot: store.Snapshot{Xmax: 1}}
	}
	return o
}

// ShardOf returns the shard of the aggregate with that index.
func (o *Outbox) ShardOf(stream int) store.Shard { return store.Shard(stream % len(o.Shards)) }

// Backup returns a copy, in which the open transactions have rolled back.
func (o *Outbox) Backup() *Outbox {
	b := *o
	b.Events = slices.DeleteFunc(slices.Clone(o.Events), func(e Event) bool { return e.Place == Uncommitted })
	b.Shards, b.relays, b.open, b.xmax = slices.Clone(o.Shards), slices.Clone(o.relays), nil, o.nextXid
	return &b
}

// LoadElsewhere makes a backup a dump that was loaded into a cluster whose next transaction id is xid.
func (o *Outbox) LoadElsewhere(xid int64) {
	o.nextXid, o.xmax = xid, xid
	for i := range o.Shards {
		o.Shards[i].Restored = true
	}
}

// Begin opens a transaction, and returns its id.
func (o *Outbox) Begin() (xid int64) {
	o.open = append(o.open, o.nextXid)
	o.nextXid++
	return o.nextXid - 1
}

// End commits a transaction, or rolls it back.
func (o *Outbox) End(xid int64, commit bool) {
	o.open, o.xmax = slices.DeleteFunc(o.open, func(open int64) bool { return open == xid }), max(o.xmax, xid+1)
	if !commit {
		o.Events = slices.DeleteFunc(o.Events, func(e Event) bool { return e.Place == Uncommitted && e.Mark.Xid == xid })
	}
	for i := range o.Events {
		if e := &o.Events[i]; e.Place == Uncommitted && e.Mark.Xid == xid {
			e.Place = Hot
		}
	}
}

// Outcome is what became of an append.
type Outcome int

// The outcomes. An append that would wait for another transaction does nothing here.
const (
	Appended Outcome = iota
	VersionTaken
	WouldWait
)

// Append adds an event, and gives it the next version if it has none.
func (o *Outbox) Append(xid int64, event *outbox.Event, size int) Outcome {
	stream := Index(event.Aggregate)
	if event.Version == 0 {
		event.Version = o.Streams[stream].Next()
		for i := range o.Events {
			if e := &o.Events[i]; e.Stream == stream && (e.Place == Hot || e.Place == Uncommitted && e.Mark.Xid == xid) {
				event.Version = max(event.Version, e.Version+1)
			}
		}
	}
	switch rival := o.Find(stream, event.Version); {
	case rival != nil && rival.Place == Uncommitted && rival.Mark.Xid != xid:
		return WouldWait
	case rival != nil || event.Version < o.Streams[stream].Next():
		return VersionTaken
	}
	o.seq++
	at, _ := slices.BinarySearchFunc(o.Events, xid+1, func(e Event, xid int64) int { return cmp.Compare(e.Mark.Xid, xid) })
	o.Events = slices.Insert(o.Events, at, Event{Event: event, Mark: store.Mark{Xid: xid, Seq: o.seq}, Size: size, Stream: stream})
	return Appended
}

// Find returns the event with a version, wherever it is, or nil.
func (o *Outbox) Find(stream int, version int64) *Event {
	for i := range o.Events {
		if e := &o.Events[i]; e.Stream == stream && e.Version == version {
			return e
		}
	}
	return nil
}

// Retained is Find for the events that are hot or cold.
func (o *Outbox) Retained(stream int, version int64) *Event {
	if e := o.Find(stream, version); e != nil && (e.Place == Hot || e.Place == Cold) {
		return e
	}
	return nil
}

// Snapshot returns the current one.
func (o *Outbox) Snapshot() store.Snapshot {
	below, _ := slices.BinarySearch(o.open, o.xmax)
	return store.Snapshot{Xmax: o.xmax, Open: slices.Clone(o.open[:below])}
}

// pager fills a page up to its bounds.
type pager struct {
	store.Page
	bytes int
}

func (p *pager) add(e *Event, request, limit int) {
	row := e.Row()
	row.Request, p.Rows, p.bytes = request, append(p.Rows, row), p.bytes+e.Size
	p.Full = len(p.Rows) == limit || p.bytes >= store.PageBytes
}

// ReadSpans is [store.Store.ReadSpans].
func (o *Outbox) ReadSpans(_ context.Context, spans []store.Span, share int) (store.Page, error) {
	var p pager
	for request, span := range spans {
		for i, read := 0, 0; i < len(o.Events) && read < share && !p.Full; i++ {
			e := &o.Events[i]
			after := e.Mark.Xid > span.After.Xid || e.Mark.Xid == span.After.Xid && e.Mark.Seq > span.After.Seq
			if after && e.Mark.Xid < span.Until && e.Place == Hot && o.ShardOf(e.Stream) == span.Shard {
				p.add(e, request, o.PageRows)
				read++
			}
		}
	}
	return p.Page, nil
}

// ReadRanges is [store.Store.ReadRanges].
func (o *Outbox) ReadRanges(ranges []cursor.Range) store.Page {
	var p pager
	for request, r := range ranges {
		for version := r.From; version <= r.Through && !p.Full; version++ {
			if e := o.Find(Index(r.Aggregate), version); e != nil && e.Place == Hot {
				p.add(e, request, o.PageRows)
			}
		}
	}
	return p.Page
}

// Move makes a shard's published events cold, and counts them.
func (o *Outbox) Move(shard store.Shard) (moved int64) { return o.age(shard, Hot) }

// Sweep deletes a shard's cold events, and counts them.
func (o *Outbox) Sweep(shard store.Shard) (swept int64) { return o.age(shard, Cold) }

func (o *Outbox) age(shard store.Shard, from Place) (aged int64) {
	for i := range o.Events {
		if e := &o.Events[i]; e.Place == from && o.ShardOf(e.Stream) == shard && e.Version < o.Streams[e.Stream].Next() {
			e.Place++
			aged++
		}
	}
	return aged
}
