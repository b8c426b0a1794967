package cursor

import (
	"time"

	"github.com/inorder/inorder/outbox"
)

// State is an aggregate's stored cursor and hold. Without a hold, Hold.Through is zero.
type State struct {
	Aggregate outbox.Aggregate
	Cursor    Cursor
	Hold      Hold
}

// Changes is what a [Window] has learned and the database has not. Saving the
// same changes twice is harmless.
type Changes struct {
	Advances []Advance
	Raises   []Raise
	// Releases delete the holds that these cursors have passed.
	Releases []Advance
	// Settled counts the admitted pages, oldest first, whose events are now all
	// under a cursor or a hold. Their source need never offer them again.
	Settled int

	// idle are the aggregates that can leave memory once this is saved.
	idle []*queue
}

// Advance moves a cursor over confirmed versions.
type Advance struct {
	Aggregate outbox.Aggregate
	Cursor    Cursor
	// Oldest is when the oldest of their events was created.
	Oldest time.Time
	// First means that the aggregate is thought to have no cursor yet.
	First bool
}

// Raise creates or raises a hold. The reason [Behind] is no news: it leaves
// standing whatever trouble is recorded for the same version.
type Raise struct {
	Aggregate outbox.Aggregate
	// Version is the one at the cursor.
	Version int64
	Hold    Hold
	// Wait is the time until the next try. Zero leaves that of a standing hold as it is.
	// A gap waits at least as long as it has stood, up to a minute.
	Wait time.Duration
}
