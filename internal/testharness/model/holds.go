package model

import (
	"cmp"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Stream is an aggregate's cursor and hold. Each is zero while it has no row.
type Stream struct {
	Aggregate outbox.Aggregate
	Cursor    cursor.Cursor
	Hold      Hold
}

// Hold is a row of the holds.
type Hold struct {
	cursor.Hold
	Version        int64
	NextTry, since time.Duration
}

// Next is the version whose turn it is.
func (s *Stream) Next() int64 { return max(s.Cursor.Next, 1) }

// Reason is the one that stands, or "" if nothing is owed.
func (s *Stream) Reason() cursor.Reason {
	switch {
	case s.Next() <= s.Hold.Version:
		return s.Hold.Reason
	case s.Next() <= s.Hold.Through:
		return cursor.Behind
	}
	return ""
}

func (s *Stream) state() cursor.State {
	state := cursor.State{Aggregate: s.Aggregate, Cursor: cursor.Cursor{Next: s.Next(), LastID: s.Cursor.LastID}, Hold: s.Hold.Hold}
	if reason := s.Reason(); reason == "" || reason == cursor.Behind {
		state.Hold = cursor.Hold{Through: s.Hold.Through, Reason: cursor.Behind}
	}
	return state
}

// States is [store.Store.States].
func (o *Outbox) States(aggregates []outbox.Aggregate) (states []cursor.State) {
	for _, a := range aggregates {
		if s := &o.Streams[Index(a)]; s.Cursor.Next > 0 || s.Hold.Through > 0 {
			states = append(states, s.state())
		}
	}
	return states
}

// DueHolds is [store.Store.DueHolds], with a limit that is never reached.
func (o *Outbox) DueHolds(shards []store.Shard, troubledToo bool) (states []cursor.State) {
	for i := range o.Streams {
		s := &o.Streams[i]
		if s.Hold.Through == 0 || s.Hold.NextTry > *o.Now || !slices.Contains(shards, o.ShardOf(i)) {
			continue
		}
		if troubledToo || s.Hold.Reason == cursor.Behind {
			states = append(states, s.state())
		}
		if failures := s.Hold.Attempts + s.Hold.Outages; troubledToo && failures >= 1 && failures <= 3 {
			states = append(states, s.state())
		}
	}
	return states
}

// Save is [store.Store.Save].
func (o *Outbox) Save(changes cursor.Changes, positions store.Positions) {
	for _, a := range changes.Advances {
		if s := &o.Streams[Index(a.Aggregate)]; s.Cursor.Next < a.Cursor.Next {
			s.Aggregate, s.Cursor = a.Aggregate, a.Cursor
		}
	}
	for _, a := range changes.Releases {
		if s := &o.Streams[Index(a.Aggregate)]; s.Hold.Through < a.Cursor.Next {
			s.Hold = Hold{}
		}
	}
	for _, r := range changes.Raises {
		s := &o.Streams[Index(r.Aggregate)]
		s.Aggregate = r.Aggregate
		s.Hold.raise(r, *o.Now)
	}
	for shard, snapshot := range positions.Snapshots {
		if s := &o.Shards[shard]; s.Owner == positions.Owner {
			s.Snapshot, s.Restored = snapshot, false
		}
	}
}

func (h *Hold) raise(r cursor.Raise, now time.Duration) {
	raised := Hold{Hold: r.Hold, Version: r.Version, NextTry: now + r.Wait, since: now}
	if r.Hold.Reason == cursor.DeadLetter {
		raised.NextTry = Never
	}
	through := max(h.Through, r.Hold.Through)
	switch {
	case r.Version > h.Version:
		*h = raised
	case r.Version == h.Version && r.Hold.Reason != cursor.Behind:
		if raised.since = h.since; r.Hold.Reason == cursor.Gap {
			raised.NextTry = max(raised.NextTry, now+min(now-h.since, time.Minute))
		}
		*h = raised
	case raised.NextTry != Never && raised.NextTry > now:
		h.NextTry = max(h.NextTry, raised.NextTry)
	}
	h.Through = through
}

// Strays is the reading half of [store.Store.Reconcile]: it returns the holds to save.
func (o *Outbox) Strays(position store.Position) (changes cursor.Changes) {
	for i := range o.Streams {
		s, raise := &o.Streams[i], cursor.Raise{Hold: cursor.Hold{Reason: cursor.Behind}}
		for j := range o.Events {
			e := &o.Events[j]
			if e.Stream != i || e.Place != Hot || o.ShardOf(i) != position.Shard || e.Version < s.Next() {
				continue
			}
			stray := position.Snapshot.Sees(uint32(e.Mark.Xid)) || e.Mark.Xid >= o.xmax
			if s.Hold.Through >= e.Version {
				stray = s.Hold.NextTry == Never && s.Reason() != cursor.DeadLetter
			}
			if stray {
				raise.Aggregate, raise.Version, raise.Hold.Through = e.Aggregate, s.Next(), max(raise.Hold.Through, e.Version)
			}
		}
		if raise.Version > 0 {
			changes.Raises = append(changes.Raises, raise)
		}
	}
	return changes
}

// Held is a hold as an operator sees it. Its Reason is "" if there is none.
type Held struct {
	Stream           int
	Reason           cursor.Reason
	Version, Missing int64
}

// Held lists an aggregate's hold.
func (o *Outbox) Held(stream int) Held {
	s := &o.Streams[stream]
	var first int64 // of the versions from the cursor on
	for i := range o.Events {
		if e := &o.Events[i]; e.Stream == stream && e.Place == Hot && e.Version >= s.Next() && (first == 0 || e.Version < first) {
			first = e.Version
		}
	}
	return Held{Stream: stream, Reason: s.Reason(), Version: s.Next(), Missing: cmp.Or(first, s.Hold.Through+1) - s.Next()}
}

// Retry is [store.RestartHolds].
func (o *Outbox) Retry(stream int) {
	if h := &o.Streams[stream].Hold; h.Through > 0 {
		h.Reason, h.Attempts, h.Outages, h.NextTry = cursor.Behind, 0, 0, *o.Now
	}
}

// Skip gives up on a dead letter or a gap, if it is still as listed. It gets the markers of a gap from marker.
func (o *Outbox) Skip(held Held, marker func(version int64) *outbox.Event) (skipped bool) {
	s := &o.Streams[held.Stream]
	switch e := o.Find(held.Stream, held.Version); {
	case held.Version != s.Next():
		return false
	case held.Reason == cursor.DeadLetter && e != nil && e.Place == Hot && !e.Skipped && s.Hold.Version == held.Version && s.Hold.Reason == cursor.DeadLetter:
		e.Skipped = true
	case held.Reason == cursor.Gap && held.Missing > 0:
		for version := range held.Missing {
			if o.Find(held.Stream, held.Version+version) != nil {
				return false
			}
		}
		xid := o.Begin()
		for version := range held.Missing {
			o.Append(xid, marker(held.Version+version), 0)
			o.Find(held.Stream, held.Version+version).Skipped = true
		}
		o.End(xid, true)
	default:
		return false
	}
	o.Retry(held.Stream)
	return true
}
