package relay

import (
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
)

const (
	// offeredQueue is how many of an aggregate's events the source may queue.
	// The rest are read by key later, so a hot aggregate cannot fill the window.
	offeredQueue = 64
	// lowQueue is the length at which a queue is topped up by key.
	lowQueue = offeredQueue / 2
	// queueBytes stops both, for large events.
	queueBytes = store.PageBytes / 4
)

// stream is one aggregate in memory.
type stream struct {
	store.State
	// queue holds consecutive versions from the cursor. Only the first is ever sent.
	queue []entry
	bytes int
	// stopsShort means that the version after the queue was looked for in vain.
	stopsShort bool

	// What the database has yet to learn.
	oldest  time.Time     // creation of the oldest event confirmed; zero if none was
	verdict bool          // Hold has a new reason
	wait    time.Duration // and this long until its next try
	// held means that the database may have a hold to release.
	held bool
	// stored means that it has a cursor.
	stored bool

	// Which of the window's lists it is on.
	sending, hungry, dirty bool
}

// entry is a queued event, and the source's page that waits for it. One that was read by key has none.
type entry struct {
	row  *store.Row
	page *page
}

// tail is the cursor as it will be once the queue is confirmed.
func (s *stream) tail() cursor.Cursor {
	return cursor.Cursor{Next: s.Cursor.Next + int64(len(s.queue))}
}

func (s *stream) busy() bool { return s.sending || s.hungry }

func (s *stream) blocked() bool { return s.Hold.Reason != cursor.Behind }

// offer is the gate. It reports whether it queued the event. If not, the event
// has been dealt with or is now covered by the hold.
func (s *stream) offer(e entry) bool {
	verdict := s.tail().Gate(e.row.Version)
	if verdict == cursor.Passed {
		return false
	}
	if verdict == cursor.Due {
		s.stopsShort = false
		if s.Hold.Reason == cursor.Gap {
			s.Hold.Reason, s.verdict = cursor.Behind, false
		}
		askedFor := e.page == nil
		if !s.blocked() && (askedFor || len(s.queue) < offeredQueue && s.bytes < queueBytes) {
			s.queue, s.bytes = append(s.queue, e), s.bytes+e.row.Size
			return true
		}
	}
	s.Hold.Through = max(s.Hold.Through, e.row.Version)
	return false
}

// wantsMore reports whether events that are owed should now be read by key.
func (s *stream) wantsMore() bool {
	room := len(s.queue) == 0 || len(s.queue) <= lowQueue && s.bytes < queueBytes && !s.stopsShort
	return room && !s.blocked() && s.Hold.Through >= s.tail().Next
}

// confirm moves the cursor over the first event, and returns that.
func (s *stream) confirm() entry {
	first := s.queue[0]
	s.queue[0] = entry{}
	s.queue, s.bytes = s.queue[1:], s.bytes-first.row.Size
	s.Cursor = cursor.Cursor{Next: first.row.Version + 1, LastID: first.row.ID}
	s.Hold = cursor.Hold{Through: s.Hold.Through, Reason: cursor.Behind}
	if s.oldest.IsZero() || first.row.CreatedAt.Before(s.oldest) {
		s.oldest = first.row.CreatedAt
	}
	return first
}

// block holds the aggregate, and returns the events that the hold now covers.
func (s *stream) block(reason cursor.Reason, wait time.Duration) []entry {
	covered := s.queue
	s.Hold.Through = max(s.Hold.Through, s.tail().Next-1)
	s.Hold.Reason, s.verdict, s.wait, s.queue, s.bytes = reason, true, wait, nil, 0
	return covered
}

// workingWait keeps a hold that is being worked off from coming due meanwhile.
const workingWait = time.Second

// collect adds what the database has yet to learn to changes.
func (s *stream) collect(changes *store.Changes) {
	advance := store.Advance{Aggregate: s.Aggregate, Cursor: s.Cursor, Oldest: s.oldest, First: !s.stored}
	if !s.oldest.IsZero() {
		changes.Advances, s.stored = append(changes.Advances, advance), true
	}
	owed := s.Hold.Through >= s.Cursor.Next
	if owed {
		raise := store.Raise{
			Aggregate: s.Aggregate, Version: s.Cursor.Next, Hold: cursor.Hold{Through: s.Hold.Through, Reason: cursor.Behind},
		}
		if s.verdict {
			raise.Hold, raise.Wait = s.Hold, s.wait
		} else if !s.blocked() {
			raise.Wait = workingWait
		}
		changes.Raises = append(changes.Raises, raise)
	} else if s.held {
		changes.Releases = append(changes.Releases, advance)
	}
	s.oldest, s.verdict, s.held = time.Time{}, false, owed
}
