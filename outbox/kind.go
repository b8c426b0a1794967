package outbox

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/boundedjson"
)

// Kind describes the events of one type whose payload is a T as JSON.
// Producers and consumers share it:
//
//	var OrderPlaced = outbox.Kind[Order]{AggregateType: "order", EventType: "OrderPlaced"}
type Kind[T any] struct {
	AggregateType string
	EventType     string
	// Outbox is where [Kind.Append] appends.
	Outbox Outbox
}

// maxRequestBytes is the most that a Kafka broker takes at once, by default. The
// outbox that will append the event may have a higher limit than the kind's own.
const maxRequestBytes = 100 << 20

// Event returns an event of this kind, for callers that have more to set or
// several to append.
func (k Kind[T]) Event(aggregateID string, value T) (Event, error) {
	payload, err := boundedjson.Marshal(value, max(k.Outbox.MaxEventBytes, maxRequestBytes))
	if err != nil {
		return Event{}, fmt.Errorf("%w: payload of %s: %w", ErrInvalid, k.EventType, err)
	}
	return Event{Aggregate: Aggregate{Type: k.AggregateType, ID: aggregateID}, Type: k.EventType, Payload: payload}, nil
}

// Append adds an event of this kind to tx, and returns its version.
func (k Kind[T]) Append(ctx context.Context, tx pgx.Tx, aggregateID string, value T) (version int64, err error) {
	event, err := k.Event(aggregateID, value)
	if err != nil {
		return 0, err
	}
	return k.Outbox.Append(ctx, tx, event)
}

// Decode returns the value in an event's payload.
func (k Kind[T]) Decode(event Event) (T, error) {
	var value T
	if err := json.Unmarshal(event.Payload, &value); err != nil {
		return value, fmt.Errorf("decode payload of %s: %w", k.EventType, err)
	}
	return value, nil
}
