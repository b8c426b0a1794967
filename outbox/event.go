// Package outbox appends events in the caller's transaction, and defines the
// form that they take as messages. It links no Kafka client.
package outbox

import (
	"cmp"
	"strings"
	"time"
)

// Aggregate names the thing that events happen to. Its events are numbered
// from 1, and are published and consumed in that order.
type Aggregate struct {
	// Type is also the topic, unless the relay maps it: at most 249 letters,
	// digits, dots, underscores and hyphens.
	Type string
	// ID is also the message key: at most 1,024 bytes.
	ID string
}

// String returns "type/id".
func (a Aggregate) String() string { return a.Type + "/" + a.ID }

// Compare orders aggregates by type, then id, as the database's indexes do.
func (a Aggregate) Compare(b Aggregate) int {
	return cmp.Or(strings.Compare(a.Type, b.Type), strings.Compare(a.ID, b.ID))
}

// Event is one thing that happened to an aggregate.
type Event struct {
	Aggregate Aggregate
	// Type names what happened, in at most 255 bytes.
	Type string
	// Payload reaches consumers byte for byte. Nil arrives as empty.
	Payload []byte
	// Headers are the user's own message headers.
	Headers map[string]string

	// Version is the event's number in its aggregate. Leave it zero to append
	// as the next one. Callers that set it must number without holes.
	Version int64
	// ID is unique among all events. Leave it empty to get a random UUID. Set it,
	// to at most 255 bytes, to make appending the same event again a no-op.
	ID string

	// CreatedAt is the database's time at the append. Append ignores it.
	CreatedAt time.Time
	// PreviousID is the ID of the version before, where the relay knows one.
	// Append ignores it.
	PreviousID string
	// Outbox identifies the outbox that published the event, so that two producers
	// never pass for one. It is empty if the record does not say. Append ignores it.
	Outbox string
}

// Skipped is the type of a marker: an empty event that stands in for a version
// that an operator skipped or erased, so that consumers see no gap.
const Skipped = "inorder:skipped"
