package relay

import (
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
)

// The catch-up lane serves aggregates that the source has passed by: it reads
// what they are owed by key, from the cursor on, and offers it to the gate.

const (
	// catchUpStreams is how many aggregates share one read.
	catchUpStreams = store.PageRows / 4
	// catchUpEvents is the most that one of them gets from it.
	catchUpEvents = 256
	// The source reports a missing version when it commits. A gap is looked at again
	// all the same, because a former owner may record one that its successor has closed.
	gapRecheck = time.Second
)

// adopt gives held aggregates another try. It reports whether any was new to the window.
func (w *window) adopt(states []store.State) (anyNew bool) {
	for _, state := range states {
		s := w.streams[state.Aggregate]
		switch {
		case s == nil:
			s, anyNew = w.open(state), true
		case s.verdict:
			continue // It has just had its try.
		case s.blocked():
			s.Hold.Attempts = state.Hold.Attempts // An operator may have reset them.
		}
		s.Hold.Through = max(s.Hold.Through, state.Hold.Through)
		s.Hold.Reason, s.held = cursor.Behind, true
		w.review(s)
	}
	return anyNew
}

// wanted returns the ranges that the hungriest streams want read. They stay
// hungry until the page is passed to catchUp.
func (w *window) wanted() []store.Range {
	streams := w.hungry[:min(len(w.hungry), catchUpStreams)]
	ranges := make([]store.Range, len(streams))
	for i, s := range streams {
		from := s.tail().Next
		share := int64(min(store.PageRows/len(streams), catchUpEvents))
		// Reading past the hold would queue events that nothing durable covers.
		ranges[i] = store.Range{Aggregate: s.Aggregate, From: from, Through: min(from+share-1, s.Hold.Through)}
	}
	return ranges
}

// catchUp takes the page that was read for the ranges.
func (w *window) catchUp(ranges []store.Range, read store.Page) {
	if read.Full {
		ranges = ranges[:read.Rows[len(read.Rows)-1].Request+1]
	}
	served := slices.Clone(w.hungry[:len(ranges)])
	w.hungry = slices.Delete(w.hungry, 0, len(ranges))
	for _, row := range read.Rows {
		w.offer(served[row.Request], entry{row: row})
	}
	for i, s := range served {
		if s.wantsMore() && s.tail().Next == ranges[i].From { // It was looked for, and is not there.
			s.stopsShort = true
			if len(s.queue) == 0 {
				s.block(cursor.Gap, gapRecheck)
			}
		}
		s.hungry = false
		w.review(s)
	}
}
