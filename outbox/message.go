package outbox

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/pg"
)

// The headers that carry an event's fields. Users' headers may not take these names.
const (
	// HeaderID carries the event's id in Kafka. Watermill moves it to Message.UUID.
	HeaderID            = "_watermill_message_uuid"
	HeaderAggregateType = "aggregate_type"
	HeaderAggregateID   = "aggregate_id"
	HeaderVersion       = "aggregate_version"
	HeaderEventType     = "event_type"
	HeaderCreatedAt     = "created_at"
	HeaderPreviousID    = "previous_id"
	// HeaderOutbox is left out of a user's headers, which may have been copied from another outbox's event.
	HeaderOutbox = "inorder_outbox"
)

// timeLayout is RFC 3339 with all of PostgreSQL's precision.
const timeLayout = "2006-01-02T15:04:05.000000Z07:00"

// These are append's limits. A consumer could not index longer names.
const (
	maxAggregateTypeBytes = 249
	maxAggregateIDBytes   = 1024
	maxFieldBytes         = 255
)

// ErrNotEvent means that a message lacks inorder's headers, or has them wrong.
var ErrNotEvent = errors.New("message is not an inorder event")

// Metadata yields the headers of the event's message, except [HeaderID]:
// inorder's first, then the user's.
func (e *Event) Metadata() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		more := yield(HeaderAggregateType, e.Aggregate.Type) &&
			yield(HeaderAggregateID, e.Aggregate.ID) &&
			yield(HeaderVersion, strconv.FormatInt(e.Version, 10)) &&
			yield(HeaderEventType, e.Type) &&
			yield(HeaderCreatedAt, e.CreatedAt.UTC().Format(timeLayout)) &&
			(e.PreviousID == "" || yield(HeaderPreviousID, e.PreviousID)) &&
			(e.Outbox == "" || yield(HeaderOutbox, e.Outbox))
		for name, value := range e.Headers {
			if more = more && (name == HeaderOutbox || yield(name, value)); !more {
				return
			}
		}
	}
}

// Message returns the event as a Watermill message. They share the payload.
func (e *Event) Message() *message.Message {
	payload := e.Payload
	if payload == nil {
		payload = []byte{} // Kafka takes a null value for a deletion.
	}
	msg := message.NewMessage(e.ID, payload)
	for name, value := range e.Metadata() {
		msg.Metadata[name] = value
	}
	return msg
}

// FromMessage returns the event that msg carries, or an [ErrNotEvent] that
// names the header at fault. They share the payload.
func FromMessage(msg *message.Message) (Event, error) {
	e := Event{ID: msg.UUID, Payload: msg.Payload}
	var version, createdAt string
	for name, value := range msg.Metadata {
		switch name {
		case HeaderID:
		case HeaderAggregateType:
			e.Aggregate.Type = value
		case HeaderAggregateID:
			e.Aggregate.ID = value
		case HeaderVersion:
			version = value
		case HeaderEventType:
			e.Type = value
		case HeaderCreatedAt:
			createdAt = value
		case HeaderPreviousID:
			e.PreviousID = value
		case HeaderOutbox:
			e.Outbox = value
		default:
			if e.Headers == nil {
				e.Headers = map[string]string{}
			}
			e.Headers[name] = value
		}
	}

	for _, header := range [...]struct {
		name, value string
		maxBytes    int
	}{
		{HeaderAggregateType, e.Aggregate.Type, maxAggregateTypeBytes},
		{HeaderAggregateID, e.Aggregate.ID, maxAggregateIDBytes},
		{HeaderVersion, version, maxFieldBytes},
		{HeaderEventType, e.Type, maxFieldBytes},
		{HeaderID, e.ID, maxFieldBytes},
		{HeaderCreatedAt, createdAt, maxFieldBytes},
		{HeaderPreviousID, e.PreviousID, maxFieldBytes},
		{HeaderOutbox, e.Outbox, maxFieldBytes},
	} {
		switch {
		case header.value == "" && header.name != HeaderPreviousID && header.name != HeaderOutbox:
			return Event{}, badHeader(header.name, "is missing")
		case len(header.value) > header.maxBytes || !pg.IsText(header.value):
			return Event{}, badHeader(header.name, "is too long, or is not text")
		}
	}

	var err error
	// Below 2^62, as in append, so that adding to a version cannot overflow.
	if e.Version, err = strconv.ParseInt(version, 10, 63); err != nil || e.Version < 1 {
		return Event{}, badHeader(HeaderVersion, fmt.Sprintf("is %.40q, not a whole number from 1", version))
	}
	e.CreatedAt, err = time.Parse(time.RFC3339Nano, createdAt)
	e.CreatedAt = e.CreatedAt.UTC().Truncate(time.Microsecond) // As PostgreSQL will store it.
	if year := e.CreatedAt.Year(); err != nil || year < 1 || year > 9999 {
		return Event{}, badHeader(HeaderCreatedAt, fmt.Sprintf("is %.40q, not an RFC 3339 time", createdAt))
	}
	return e, nil
}

func badHeader(name, problem string) error {
	return fmt.Errorf("%w: header %s %s", ErrNotEvent, name, problem)
}
