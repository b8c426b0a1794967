package cursor

import (
	"slices"
	"time"

	"github.com/inorder/inorder/outbox"
)

// The bounds of a page, which is what a [Window] is given at a time.
const (
	PageRows  = 4096
	PageBytes = 4 << 20
)

const (
	// Reading pauses at these bounds, so the window passes them by two pages at most.
	windowEvents = 8 * PageRows
	windowBytes  = 3 * PageBytes
	// It pauses here already if enough aggregates are sending. More events would only
	// wait, fall out of the processor's caches, and have their cursors saved halfway.
	ampleEvents = 2 * PageRows
	// rangeEvents is the most that one aggregate gets from a read by key.
	rangeEvents = 256
	// The source reports a missing version when it commits. A gap is looked at again
	// all the same, because a former owner may record one that its successor has closed.
	gapRecheck = time.Second
)

// Row is an event, and the bytes of its payload and headers.
type Row struct {
	Event *outbox.Event
	Size  int
}

// Window is a relay's events between the database and the broker. It decides
// what may be sent, what is to be read, and what is to be saved. Set the
// exported fields before use. It is not safe for concurrent use.
type Window struct {
	// MaxAttempts is the number of refusals that makes a dead letter.
	MaxAttempts int
	// Backoff is the wait after so many failures of one event.
	Backoff func(failures int) time.Duration
	// EnoughSending is the number of aggregates that keeps the broker busy.
	EnoughSending int

	queues    map[outbox.Aggregate]*queue
	ready     []*queue // their first event can be sent
	needsRead []*queue // they are owed events that the source has passed
	unsaved   []*queue // they changed since they were last collected
	pages     []*page  // in the order admitted

	events, bytes  int // in all queues
	inFlight, late int
	changed        int
	healed         bool
}

// page counts the events of one read from the source that are neither confirmed nor covered by a hold.
type page struct{ unsettled int }

// Load is how a [Window] stands.
type Load struct {
	// Aggregates are in memory. Ready ones have an event for Next, and InFlight ones await its answer.
	Aggregates, Ready, InFlight int
	// Changed counts the aggregates that have begun to differ from the database since the last Collect.
	Changed int
	// NeedsRead means that Wanted has ranges.
	NeedsRead bool
	// RoomForEvents allows a CatchUp. RoomForAggregates also allows an Admit or an Adopt.
	RoomForEvents, RoomForAggregates bool
	// Healed means that an event which had failed was confirmed since the last Adopt, so others may succeed too.
	Healed bool
}

// Load returns how the window stands.
func (w *Window) Load() Load {
	ample := w.events >= ampleEvents && len(w.ready)+w.inFlight-w.late >= w.EnoughSending
	room := !ample && w.events < windowEvents && w.bytes < windowBytes
	return Load{
		Aggregates: len(w.queues), Ready: len(w.ready), InFlight: w.inFlight, Changed: w.changed, NeedsRead: len(w.needsRead) > 0,
		RoomForEvents: room, RoomForAggregates: room && len(w.queues) < windowEvents, Healed: w.healed,
	}
}

// Unknown returns the rows' aggregates that are not in memory, each once.
func (w *Window) Unknown(rows []Row) []outbox.Aggregate {
	var unknown []outbox.Aggregate
	met := make(map[outbox.Aggregate]bool, len(rows)/4)
	for _, row := range rows {
		if aggregate := row.Event.Aggregate; !met[aggregate] {
			met[aggregate] = true
			if w.queues[aggregate] == nil {
				unknown = append(unknown, aggregate)
			}
		}
	}
	return unknown
}

// Admit takes a page from the source, which may repeat events and have them in
// any order. The states are the stored ones of its [Window.Unknown] aggregates;
// one that has none starts at version 1.
func (w *Window) Admit(rows []Row, states []State) {
	for _, state := range states {
		w.open(state)
	}
	p := &page{}
	w.pages = append(w.pages, p)
	for _, row := range rows {
		q := w.queues[row.Event.Aggregate]
		if q == nil {
			q = w.open(State{Aggregate: row.Event.Aggregate, Cursor: Cursor{Next: 1}, Hold: Hold{Reason: Behind}})
		}
		w.offer(q, entry{row, p})
	}
}

// Adopt gives aggregates whose holds are due another try. It reports whether any was new to the window.
func (w *Window) Adopt(states []State) (anyNew bool) {
	w.healed = false
	for _, state := range states {
		q := w.queues[state.Aggregate]
		switch {
		case q == nil:
			q, anyNew = w.open(state), true
		case q.newlyBlocked:
			continue // It has had its try since the state was stored.
		case q.blocked():
			q.Hold.Attempts = state.Hold.Attempts // An operator may have reset them.
		}
		q.Hold.Through = max(q.Hold.Through, state.Hold.Through)
		q.Hold.Reason, q.holdStored = Behind, true
		w.review(q)
	}
	return anyNew
}

// Range is some versions of an aggregate, both ends included.
type Range struct {
	Aggregate     outbox.Aggregate
	From, Through int64
}

// Wanted returns a page's worth of the events that holds cover, for the
// aggregates that have waited longest. They stay wanted until [Window.CatchUp].
func (w *Window) Wanted() []Range {
	queues := w.needsRead[:min(len(w.needsRead), PageRows/4)]
	ranges := make([]Range, len(queues))
	for i, q := range queues {
		from := q.tail().Next
		share := int64(min(PageRows/len(queues), rangeEvents))
		// Reading past the hold would queue events that nothing durable covers.
		ranges[i] = Range{Aggregate: q.Aggregate, From: from, Through: min(from+share-1, q.Hold.Through)}
	}
	return ranges
}

// CatchUp takes the rows that were found for the wanted ranges, or for as many
// of the first as the read reached. A range that lacks its first version is a gap.
func (w *Window) CatchUp(ranges []Range, rows []Row) {
	served := slices.Clone(w.needsRead[:len(ranges)])
	w.needsRead = slices.Delete(w.needsRead, 0, len(ranges))
	for _, row := range rows {
		w.offer(w.queues[row.Event.Aggregate], entry{Row: row})
	}
	for i, q := range served {
		if q.wantsMore() && q.tail().Next == ranges[i].From {
			q.endsAtGap = true
			if len(q.entries) == 0 {
				q.block(Gap, gapRecheck)
			}
		}
		q.needsRead = false
		w.review(q)
	}
}

// Flight is an event that is on its way to the broker.
type Flight struct {
	Row
	queue *queue
}

// Next returns an event to send, if any is ready. Its aggregate sends no other
// until this one is passed to [Window.Confirm] or [Window.Fail].
func (w *Window) Next() (flight Flight, ok bool) {
	if len(w.ready) == 0 {
		return Flight{}, false
	}
	q := w.ready[0]
	w.ready[0] = nil
	w.ready = w.ready[1:]
	w.inFlight++
	row := q.entries[0].Row
	row.Event.PreviousID = q.Cursor.LastID
	return Flight{row, q}, true
}

// Late says, at most once, that a flight's answer is slow to come. It then no
// longer counts as keeping the broker busy, or a slow partition would pause the
// reading for the others.
func (w *Window) Late(f Flight) {
	f.queue.late = true
	w.late++
}

// Confirm takes the broker's word that it has the event, and frees the next version.
func (w *Window) Confirm(f Flight) {
	q := w.answered(f)
	w.healed = w.healed || q.Hold.Attempts+q.Hold.Outages > 0
	w.count(q.confirm(), -1)
	w.review(q)
}

// Fail holds the event's aggregate. The reason is [Refused] or [Unavailable],
// and only refusals count towards a dead letter.
func (w *Window) Fail(f Flight, reason Reason, cause string) {
	q := w.answered(f)
	if reason != Refused {
		q.Hold.Outages++
	} else if q.Hold.Attempts++; q.Hold.Attempts >= w.MaxAttempts {
		reason = DeadLetter
	}
	q.Hold.LastError = cause
	for _, e := range q.block(reason, w.Backoff(q.Hold.Attempts+q.Hold.Outages)) {
		w.count(e, -1)
	}
	w.review(q)
}

func (w *Window) answered(f Flight) *queue {
	q := f.queue
	if w.inFlight--; q.late {
		w.late--
	}
	q.sending, q.late = false, false
	return q
}

// Collect returns what is to be saved. Unless all is set, it leaves out the
// aggregates that are still busy, whose cursors would be written again and again,
// and so settles no page.
func (w *Window) Collect(all bool) (changes Changes) {
	w.changed = 0
	w.unsaved = slices.DeleteFunc(w.unsaved, func(q *queue) bool {
		if !q.busy() {
			changes.idle = append(changes.idle, q)
		} else if !all {
			return false
		}
		q.collect(&changes)
		q.unsaved = false
		return true
	})
	for ; all && len(w.pages) > 0 && w.pages[0].unsettled == 0; w.pages = w.pages[1:] {
		changes.Settled++
	}
	return changes
}

// Forget is told that changes are saved, and drops the aggregates that have been
// idle since. Were they dropped sooner, a later page could load a stale cursor.
func (w *Window) Forget(saved Changes) {
	for _, q := range saved.idle {
		if !q.unsaved && w.queues[q.Aggregate] == q {
			delete(w.queues, q.Aggregate)
		}
	}
}

func (w *Window) open(state State) *queue {
	if w.queues == nil {
		w.queues = map[outbox.Aggregate]*queue{}
	}
	q := &queue{State: state, holdStored: state.Hold.Through > 0, cursorStored: state.Cursor.Next > 1}
	w.queues[state.Aggregate] = q
	return q
}

func (w *Window) offer(q *queue, e entry) {
	if q.offer(e) {
		w.count(e, +1)
	}
	w.review(q)
}

// count enters an event into the totals, or takes it out.
func (w *Window) count(e entry, sign int) {
	w.events += sign
	w.bytes += sign * e.Size
	if e.page != nil {
		e.page.unsettled += sign
	}
}

// review puts a queue that changed on the lists that it now belongs on.
func (w *Window) review(q *queue) {
	if !q.unsaved {
		q.unsaved, w.unsaved = true, append(w.unsaved, q)
		w.changed++
	}
	if !q.sending && len(q.entries) > 0 {
		q.sending, w.ready = true, append(w.ready, q)
	}
	if !q.needsRead && q.wantsMore() {
		q.needsRead, w.needsRead = true, append(w.needsRead, q)
	}
}
