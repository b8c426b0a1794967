package relay

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

// Reading pauses at these bounds, so the window passes them by two pages at most.
const (
	windowEvents = 8 * store.PageRows
	windowBytes  = 8 * store.PageBytes
	// It pauses here already if enough aggregates are sending. More events would only
	// wait, fall out of the processor's caches, and have their cursors saved halfway.
	ampleEvents = 2 * store.PageRows
)

// The back-off of an aggregate whose event failed.
const (
	firstRetry   = 100 * time.Millisecond
	longestRetry = 10 * time.Second
)

// window is the events between the database and the broker, and every decision
// about them. It does no I/O and reads no clock.
type window struct {
	maxAttempts int
	// enoughSending is the number of aggregates that keeps the broker busy.
	enoughSending int
	streams       map[outbox.Aggregate]*stream

	ready  []*stream // their first event can be sent
	hungry []*stream // they want events read by key
	dirty  []*stream // they changed since they were last collected
	pages  []*page   // in the order read

	events, bytes int // in all queues
	inFlight      int
	late          int  // of those in flight
	dirtied       int  // streams that became dirty since the last collection
	healed        bool // an event that had failed went through
}

// page is a read from the source. Positions may pass it once it and all
// earlier pages are settled: each event confirmed, or covered by a hold.
type page struct {
	unsettled int
	progress
}

// progress is how far a read took its source.
type progress struct {
	positions positions
	lsn       store.LSN
}

func newWindow(config Config) *window {
	return &window{maxAttempts: config.MaxAttempts, enoughSending: config.MaxInFlight / 4, streams: map[outbox.Aggregate]*stream{}}
}

func (w *window) hasRoomForEvents() bool {
	ample := w.events >= ampleEvents && len(w.ready)+w.inFlight-w.late >= w.enoughSending
	return !ample && w.events < windowEvents && w.bytes < windowBytes
}

func (w *window) hasRoomForStreams() bool {
	return w.hasRoomForEvents() && len(w.streams) < windowEvents
}

// strangers returns the rows' aggregates that are not in memory.
func (w *window) strangers(rows []*store.Row) []outbox.Aggregate {
	var aggregates []outbox.Aggregate
	met := make(map[outbox.Aggregate]bool, len(rows)/4)
	for _, row := range rows {
		if met[row.Aggregate] {
			continue
		}
		met[row.Aggregate] = true
		if w.streams[row.Aggregate] == nil {
			aggregates = append(aggregates, row.Aggregate)
		}
	}
	return aggregates
}

// admit takes a page from the source, with the stored states of its strangers.
func (w *window) admit(rows []*store.Row, states []store.State, passed progress) {
	if len(rows) == 0 && len(passed.positions) == 0 && passed.lsn == 0 {
		return
	}
	for _, state := range states {
		w.open(state)
	}
	p := &page{progress: passed}
	w.pages = append(w.pages, p)
	for _, row := range rows {
		s := w.streams[row.Aggregate]
		if s == nil {
			s = w.open(store.NewState(row.Aggregate))
		}
		w.offer(s, entry{row, p})
	}
}

func (w *window) open(state store.State) *stream {
	s := &stream{State: state, held: state.Hold.Through > 0, stored: state.Cursor.Next > 1}
	w.streams[state.Aggregate] = s
	return s
}

func (w *window) offer(s *stream, e entry) {
	if s.offer(e) {
		w.count(e, +1)
	}
	w.review(s)
}

// count enters an event into the totals, or takes it out.
func (w *window) count(e entry, sign int) {
	w.events += sign
	w.bytes += sign * e.row.Size
	if e.page != nil {
		e.page.unsettled += sign
	}
}

// review puts a stream that changed on the lists that it now belongs on.
func (w *window) review(s *stream) {
	if !s.dirty {
		s.dirty, w.dirty = true, append(w.dirty, s)
		w.dirtied++
	}
	if !s.sending && len(s.queue) > 0 {
		s.sending, w.ready = true, append(w.ready, s)
	}
	if !s.hungry && s.wantsMore() {
		s.hungry, w.hungry = true, append(w.hungry, s)
	}
}

// next returns a stream whose first event is to be sent, and that event's row.
// The stream is not returned again before its answer.
func (w *window) next() (*stream, *store.Row) {
	s := w.ready[0]
	w.ready[0] = nil
	w.ready = w.ready[1:]
	w.inFlight++
	row := s.queue[0].row
	row.PreviousID = s.Cursor.LastID
	return s, row
}

// answer takes the broker's answer about a stream's first event.
func (w *window) answer(s *stream, err error) {
	w.inFlight--
	s.sending = false
	defer w.review(s)
	if err == nil {
		w.healed = w.healed || s.Hold.Attempts+s.Hold.Outages > 0
		w.count(s.confirm(), -1)
		return
	}

	reason := cursor.Unavailable
	if !errors.Is(err, publish.ErrRefused) {
		s.Hold.Outages++
	} else if s.Hold.Attempts++; s.Hold.Attempts < w.maxAttempts {
		reason = cursor.Refused
	} else {
		reason = cursor.DeadLetter
	}
	s.Hold.LastError = pg.ErrorText(err)
	for _, e := range s.block(reason, retry.Delay(s.Hold.Attempts+s.Hold.Outages, firstRetry, longestRetry)) {
		w.count(e, -1)
	}
}

// collection is what the database has yet to learn.
type collection struct {
	store.Changes
	// Once it has, these streams can be forgotten, and the WAL given up as far as settled.
	finished []*stream
	settled  store.LSN
}

// collect leaves streams that are still busy for later, which saves writing
// their cursors again and again, unless all is set. Only then can positions move.
func (w *window) collect(all bool) (c collection) {
	w.dirtied = 0
	w.dirty = slices.DeleteFunc(w.dirty, func(s *stream) bool {
		if !s.busy() {
			c.finished = append(c.finished, s)
		} else if !all {
			return false
		}
		s.collect(&c.Changes)
		s.dirty = false
		return true
	})
	if all {
		c.Positions = positions{}
		for ; len(w.pages) > 0 && w.pages[0].unsettled == 0; w.pages = w.pages[1:] {
			maps.Copy(c.Positions, w.pages[0].positions)
			c.settled = max(c.settled, w.pages[0].lsn)
		}
	}
	return c
}

// forget drops the streams that have not changed since they were collected.
func (w *window) forget(finished []*stream) {
	for _, s := range finished {
		if !s.dirty && w.streams[s.Aggregate] == s {
			delete(w.streams, s.Aggregate)
		}
	}
}
