// Package bridge puts existing Watermill code on inorder: a [Publisher] that
// appends to the outbox, and CQRS handlers that run behind a consumer. The
// transaction travels in the context, so a bus is still built once.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/lockorder"
	"github.com/inorder/inorder/outbox"
)

// ErrNoTx means that a message was published outside any transaction.
var ErrNoTx = errors.New("bridge: the message's context has no transaction; derive it from bridge.WithTx")

type txKey struct{}

// WithTx returns a context whose messages a [Publisher] appends to tx.
func WithTx(ctx context.Context, tx pgx.Tx) context.Context {
	return context.WithValue(ctx, txKey{}, tx)
}

// Tx returns the transaction in ctx, or nil. Under [Handle] there always is one.
func Tx(ctx context.Context) pgx.Tx {
	tx, _ := ctx.Value(txKey{}).(pgx.Tx)
	return tx
}

// Publisher is a [message.Publisher] that appends each message to the transaction
// in its context. The zero value is ready to use.
//
// The topic is the aggregate's type, and the message's UUID is the event's id.
// The event's type is the metadata event_type, or else the name that CQRS
// marshalers set, or else the topic. Other metadata become headers.
type Publisher struct {
	Outbox outbox.Outbox
	// AggregateID names a message's aggregate. watermill-kafka's function for
	// partition keys fits. The default reads the metadata aggregate_id, which
	// [NameAggregate] sets.
	AggregateID func(topic string, msg *message.Message) (string, error)
}

var _ message.Publisher = Publisher{}

// Publish appends messages, those of each aggregate in the order given. Two calls
// cannot deadlock. After an error, roll the transaction back.
func (p Publisher) Publish(topic string, messages ...*message.Message) error {
	failed := func(msg *message.Message, err error) error {
		return fmt.Errorf("publish message %.60q to %.60q: %w", msg.UUID, topic, err)
	}
	type pending struct {
		msg   *message.Message
		event outbox.Event
	}
	all := make([]pending, len(messages))
	for i, msg := range messages {
		event, err := p.event(topic, msg)
		if err != nil {
			return failed(msg, err)
		}
		all[i] = pending{msg, event}
	}
	lockorder.Sort(all, func(next pending) lockorder.Key { return lockorder.Key{Type: topic, ID: next.event.Aggregate.ID} })
	for _, next := range all {
		ctx := next.msg.Context()
		if _, err := p.Outbox.Append(ctx, Tx(ctx), next.event); err != nil {
			return failed(next.msg, err)
		}
	}
	return nil
}

func (p Publisher) event(topic string, msg *message.Message) (none outbox.Event, err error) {
	if Tx(msg.Context()) == nil {
		return none, ErrNoTx
	}
	id := msg.Metadata[outbox.HeaderAggregateID]
	if p.AggregateID != nil {
		if id, err = p.AggregateID(topic, msg); err != nil {
			return none, err
		}
	}
	if id == "" {
		return none, fmt.Errorf("%w: it names no aggregate; use bridge.NameAggregate, the metadata aggregate_id or Publisher.AggregateID", outbox.ErrInvalid)
	}
	headers := maps.Clone(msg.Metadata)
	delete(headers, outbox.HeaderAggregateID)
	delete(headers, outbox.HeaderEventType)
	return outbox.Event{
		Aggregate: outbox.Aggregate{Type: topic, ID: id},
		Type:      cmp.Or(msg.Metadata[outbox.HeaderEventType], msg.Metadata["name"], topic),
		ID:        msg.UUID, Payload: msg.Payload, Headers: headers,
	}, nil
}

// Close does nothing.
func (Publisher) Close() error { return nil }
