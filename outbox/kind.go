package outbox

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/boundedjson"
)

// Kind describes the events of one type whose payload is a T.
// Producers and consumers share it:
//
//	var OrderPlaced = outbox.Kind[Order]{AggregateType: "order", EventType: "OrderPlaced"}
type Kind[T any] struct {
	AggregateType string
	EventType     string
	// Outbox is where [Kind.Append] appends.
	Outbox Outbox
	// Codec writes and reads the payloads. The default is JSON.
	Codec Codec[T]
}

// Event returns an event of this kind, for callers that have more to set or
// several to append. With a codec it has a header already, so add to its Headers.
func (k Kind[T]) Event(aggregateID string, value T) (Event, error) {
	return k.EventContext(context.Background(), aggregateID, value)
}

// EventContext is [Kind.Event] with a context for the codec.
func (k Kind[T]) EventContext(ctx context.Context, aggregateID string, value T) (event Event, err error) {
	event = Event{Aggregate: Aggregate{Type: k.AggregateType, ID: aggregateID}, Type: k.EventType}
	if k.Codec == nil {
		if event.Payload, err = boundedjson.Marshal(value, max(k.Outbox.MaxEventBytes, maxRequestBytes)); err != nil {
			return Event{}, fmt.Errorf("%w: payload of %s: %w", ErrInvalid, k.EventType, err)
		}
		return event, nil
	}
	if event.Headers = map[string]string{HeaderContentType: k.Codec.ContentType()}; event.ContentType() == "" {
		return Event{}, fmt.Errorf("%w: the codec of %s has no content type", ErrInvalid, k.EventType)
	}
	if event.Payload, err = k.Codec.Encode(ctx, event.Aggregate, value); err != nil {
		return Event{}, fmt.Errorf("encode payload of %s: %w", k.EventType, err) // It may pass, as when a registry is down.
	}
	return event, nil
}

// Append adds an event of this kind to tx, and returns its version.
func (k Kind[T]) Append(ctx context.Context, tx pgx.Tx, aggregateID string, value T) (version int64, err error) {
	event, err := k.EventContext(ctx, aggregateID, value)
	if err != nil {
		return 0, err
	}
	return k.Outbox.Append(ctx, tx, event)
}

// Decode returns the value in an event's payload, which is the codec's or is JSON.
// For any other it returns [ErrContentType].
func (k Kind[T]) Decode(event Event) (T, error) { return k.DecodeContext(context.Background(), event) }

// DecodeContext is [Kind.Decode] with a context for the codec.
func (k Kind[T]) DecodeContext(ctx context.Context, event Event) (T, error) {
	if k.Codec == nil {
		k.Codec = JSON[T]{}
	}
	value, err := decode(ctx, k.Codec, &event)
	if err != nil {
		return value, fmt.Errorf("decode payload of %s: %w", k.EventType, err)
	}
	return value, nil
}
