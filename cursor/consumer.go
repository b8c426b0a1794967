package cursor

import (
	"time"

	"github.com/inorder/inorder/outbox"
)

// Applied is how far a consumer has got with an aggregate. The zero value has met none of its events.
type Applied struct {
	Cursor
	// First is the version at which the consumer began.
	First int64
	// LatestAt is when the newest applied event was created.
	LatestAt time.Time
	// AbandonedAt is the end of the history that a resolved fork left behind.
	AbandonedAt time.Time
	// Outbox wrote the versions from OutboxFrom on. It is empty if no record has said.
	Outbox     string
	OutboxFrom int64
	// Uncompared is the last applied version that no previous id ties to what followed, so the producer may
	// have had another event there. Its successor was skipped, began a resolved fork, or came from an
	// outbox with no previous id, as a copy does once its predecessor is swept.
	Uncompared int64
}

// Start is where a consumer chose to begin. The zero value is version 1 of everything.
type Start struct {
	// FirstSeen begins each aggregate at the first version that is met.
	FirstSeen bool
	// At does so too, and passes over the events that were created before it.
	At time.Time
}

// Excludes reports whether an event was created before the start.
func (s Start) Excludes(event *outbox.Event) bool {
	return !s.At.IsZero() && event.CreatedAt.Before(s.At)
}

// NeedsRereading reports whether a replica that remembers s must read the start again before it judges an event,
// since a reset may have changed it. opens means that the aggregate has no cursor before this event. told is the
// start that the cursor tells, if any.
func (s Start) NeedsRereading(in Arrival, opens bool, told time.Time) bool {
	mayBePassed := s.Excludes(in.Event) || !in.Handled && !s.At.IsZero()
	beginsLate := opens && in.Event.Version > 1 // A restore, too, may be why the cursor is missing.
	return mayBePassed || beginsLate || !told.IsZero() && !told.Equal(s.At)
}

// Parking is what the database holds of an event. The zero value is "not parked".
type Parking struct {
	Parked bool
	// Adopted means that it was parked when a fork was resolved, so it is no duplicate, whatever its age.
	Adopted bool
	// Shelved means that it was stored unjudged, so it may be a duplicate.
	Shelved bool
	// Disputed means that it is parked as a fork or a conflict.
	Disputed bool
	Attempts int
}

// Arrival is an event before a consumer, with all that bears on what becomes of it.
type Arrival struct {
	Event *outbox.Event
	Parking
	// Claimed means that it was read from among the parked events, and Live that the broker has delivered it.
	Claimed, Live bool
	// Handled means that this replica has its handler. If not, Owed means that another is to apply it.
	Handled, Owed bool
	// Failed means that its handler has just failed on it.
	Failed bool
}

// Judgement is what a consumer does with an event.
type Judgement int

const (
	// Apply moves the cursor and calls the handler.
	Apply Judgement = iota
	// Pass only moves the cursor.
	Pass
	// Drop does nothing with a duplicate.
	Drop
	// Park stores the event, for a [Cause].
	Park
	// Leave leaves a parked event to the retry that is coming.
	Leave
)

// Take judges an event, and moves the cursor if it is to be applied or passed.
func (a *Applied) Take(in Arrival, start Start) (Judgement, Cause) {
	if a.Next == 0 {
		a.Next = 1
		// Claims come in any order, so the first of them says nothing.
		if start != (Start{}) && !in.Claimed {
			a.Next = in.Event.Version
		}
		a.First = a.Next
	}
	passes := !in.Handled || start.Excludes(in.Event)
	switch due, cause := a.turn(in, start); {
	case cause != "":
		return Park, cause
	case !due:
		return Drop, ""
	case passes && in.Owed && in.Event.Type != outbox.Skipped && !start.Excludes(in.Event):
		return Park, CauseUnhandled
	case in.Failed:
		return Park, CauseFailed
	case in.Live && in.Attempts > 0 && !passes: // Here it could hold its partition again.
		return Leave, ""
	}
	if in.Event.PreviousID == "" && in.Event.Outbox != "" && a.LastID != "" {
		a.Uncompared = a.Next - 1
	}
	if a.Move(in.Event); passes {
		return Pass, ""
	}
	return Apply, ""
}

// turn says whether an event is the next of the applied history. If not, it is a duplicate or has a cause to be parked.
func (a *Applied) turn(in Arrival, start Start) (due bool, _ Cause) {
	event, gate := in.Event, a.Gate(in.Event.Version)
	// Resolving a fork winds the cursor back over events that were applied.
	abandoned := !a.AbandonedAt.IsZero() && !in.Adopted && !event.CreatedAt.After(a.AbandonedAt)
	stranger := event.Outbox != "" && a.Outbox != "" && event.Outbox != a.Outbox && event.Version >= a.OutboxFrom
	contradiction := CauseFork
	if stranger {
		contradiction = CauseConflict
	}

	switch {
	case in.Claimed && !in.Parked: // Another replica has applied it since, or an operator has removed it.
		return false, ""
	case gate == Early:
		return false, CauseGap
	case gate == Due:
		// A producer that has moved to another outbox goes on with no previous id.
		checkable := event.PreviousID != "" && a.LastID != ""
		if checkable && event.PreviousID != a.LastID && !abandoned {
			return false, contradiction
		}
		// What is stored outweighs an event's age, and a republished copy that lacks the previous id which showed the fork.
		if !checkable && in.Parked && (abandoned || in.Disputed && !in.Claimed) {
			return false, contradiction
		}
		return !abandoned || checkable && event.PreviousID == a.LastID, ""
	}

	isLast := event.Version == a.Next-1 && a.LastID != ""
	// A missing version's marker is created late, and has no effect to lose.
	hasEffect := event.Type != outbox.Skipped
	isNewer := !a.LatestAt.IsZero() && event.CreatedAt.After(a.LatestAt) && hasEffect
	overtaken := event.Version < a.First && !start.At.IsZero() && !start.Excludes(event) && hasEffect
	switch {
	case isLast && event.ID == a.LastID, abandoned:
		return false, ""
	case stranger, isLast, isNewer, overtaken, in.Parked && !in.Shelved: // Had it been applied, it would not be parked.
		return false, contradiction
	}
	return false, ""
}

// Move puts the cursor just after event.
func (a *Applied) Move(event *outbox.Event) {
	a.Cursor = Cursor{Next: event.Version + 1, LastID: event.ID}
	if event.CreatedAt.After(a.LatestAt) {
		a.LatestAt = event.CreatedAt
	}
	if event.Outbox != "" && event.Outbox != a.Outbox {
		if a.Outbox != "" {
			a.OutboxFrom = event.Version
		}
		a.Outbox = event.Outbox
	}
}
