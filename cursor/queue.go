package cursor

import "time"

const (
	// queueEvents is how many of an aggregate's events the source may queue.
	// The rest are read by key later, so a hot aggregate cannot fill the window.
	queueEvents = 64
	// refillAt is the length at which a queue is topped up by key.
	refillAt = queueEvents / 2
	// queueBytes stops both, for large events.
	queueBytes = PageBytes / 4
	// workingWait keeps a hold that is being worked off from coming due meanwhile.
	workingWait = time.Second
)

// queue is one aggregate in memory.
type queue struct {
	State
	// entries are consecutive versions from the cursor. Only the first is ever sent.
	entries []entry
	bytes   int
	// endsAtGap means that the version after the last entry was looked for in vain.
	endsAtGap bool

	// oldest is the creation of the oldest event confirmed since the last collection, or zero.
	oldest time.Time
	// newlyBlocked means that the database has yet to learn Hold's reason, and wait.
	newlyBlocked bool
	wait         time.Duration
	// holdStored and cursorStored say which rows the database may have.
	holdStored, cursorStored bool

	// sending lasts from when the first entry is ready until the broker's answer.
	sending, late bool
	// These say whether it is on the window's lists of the same names.
	needsRead, unsaved bool
}

// entry is a queued event, and the source's page that waits for it. One that was read by key has none.
type entry struct {
	Row
	page *page
}

// tail is the cursor as it will be once every entry is confirmed.
func (q *queue) tail() Cursor { return Cursor{Next: q.Cursor.Next + int64(len(q.entries))} }

func (q *queue) busy() bool { return q.sending || q.needsRead }

func (q *queue) blocked() bool { return q.Hold.Reason != Behind }

// offer is the gate. It reports whether it queued the event. If not, the event
// has been dealt with or is now covered by the hold.
func (q *queue) offer(e entry) bool {
	switch q.tail().Gate(e.Event.Version) {
	case Passed:
		return false
	case Due:
		q.endsAtGap = false
		if q.Hold.Reason == Gap {
			q.Hold.Reason, q.newlyBlocked = Behind, false
		}
		askedFor := e.page == nil
		if !q.blocked() && (askedFor || len(q.entries) < queueEvents && q.bytes < queueBytes) {
			q.entries, q.bytes = append(q.entries, e), q.bytes+e.Size
			return true
		}
	case Early:
	}
	q.Hold.Through = max(q.Hold.Through, e.Event.Version)
	return false
}

// wantsMore reports whether events that are owed should now be read by key.
func (q *queue) wantsMore() bool {
	room := len(q.entries) == 0 || len(q.entries) <= refillAt && q.bytes < queueBytes && !q.endsAtGap
	return room && !q.blocked() && q.Hold.Through >= q.tail().Next
}

// confirm moves the cursor over the first entry, and returns that.
func (q *queue) confirm() entry {
	first := q.entries[0]
	q.entries[0] = entry{}
	q.entries, q.bytes = q.entries[1:], q.bytes-first.Size
	q.Cursor = Cursor{Next: first.Event.Version + 1, LastID: first.Event.ID}
	q.Hold = Hold{Through: q.Hold.Through, Reason: Behind}
	if q.oldest.IsZero() || first.Event.CreatedAt.Before(q.oldest) {
		q.oldest = first.Event.CreatedAt
	}
	return first
}

// block holds the aggregate, and returns the entries that the hold now covers.
func (q *queue) block(reason Reason, wait time.Duration) []entry {
	covered := q.entries
	q.Hold.Through = max(q.Hold.Through, q.tail().Next-1)
	q.Hold.Reason, q.newlyBlocked, q.wait, q.entries, q.bytes = reason, true, wait, nil, 0
	return covered
}

// collect adds what the database has yet to learn to changes.
func (q *queue) collect(changes *Changes) {
	advance := Advance{Aggregate: q.Aggregate, Cursor: q.Cursor, Oldest: q.oldest, First: !q.cursorStored}
	if !q.oldest.IsZero() {
		changes.Advances, q.cursorStored = append(changes.Advances, advance), true
	}
	owed := q.Hold.Through >= q.Cursor.Next
	if owed {
		raise := Raise{Aggregate: q.Aggregate, Version: q.Cursor.Next, Hold: Hold{Through: q.Hold.Through, Reason: Behind}}
		if q.newlyBlocked {
			raise.Hold, raise.Wait = q.Hold, q.wait
		} else if !q.blocked() {
			raise.Wait = workingWait
		}
		changes.Raises = append(changes.Raises, raise)
	} else if q.holdStored {
		changes.Releases = append(changes.Releases, advance)
	}
	q.oldest, q.newlyBlocked, q.holdStored = time.Time{}, false, owed
}
