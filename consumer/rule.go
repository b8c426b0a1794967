package consumer

import (
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/outbox"
)

// position is how far a consumer has got with an aggregate.
type position struct {
	cursor.Cursor
	// latestAt is when the newest applied event was created.
	latestAt time.Time
	// abandonedAt is the end of the history that a resolved fork left behind.
	abandonedAt time.Time
}

// parking is what the database holds of an event. The zero value is "not parked".
type parking struct {
	parked, adopted, shelved bool
	attempts                 int
}

type verdict int

const (
	due verdict = iota
	duplicate
	early
	forked
)

// judge says what to do with an event at this position.
func (p position) judge(event *outbox.Event, held parking) verdict {
	// Resolving a fork winds the cursor back over events that were applied.
	abandoned := !p.abandonedAt.IsZero() && !held.adopted && !event.CreatedAt.After(p.abandonedAt)

	switch p.Gate(event.Version) {
	case cursor.Early:
		return early
	case cursor.Due:
		checkable := event.PreviousID != "" && p.LastID != ""
		switch {
		case checkable && event.PreviousID == p.LastID:
			return due
		case abandoned:
			return duplicate
		case checkable:
			return forked
		}
		return due
	default:
		isLast := event.Version == p.Next-1 && p.LastID != ""
		// A missing version's marker is created late, and has no effect to lose.
		isNewer := !p.latestAt.IsZero() && event.CreatedAt.After(p.latestAt) && event.Type != outbox.Skipped
		switch {
		case isLast && event.ID == p.LastID, abandoned:
			return duplicate
		case isLast, isNewer, held.parked && !held.shelved: // Had it been applied, it would not be parked.
			return forked
		}
		return duplicate
	}
}

// pass moves the position to just after event.
func (p *position) pass(event *outbox.Event) {
	p.Cursor = cursor.Cursor{Next: event.Version + 1, LastID: event.ID}
	if event.CreatedAt.After(p.latestAt) {
		p.latestAt = event.CreatedAt
	}
}
