package bridge

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
)

// NameAggregate is an OnPublish for a [cqrs.EventBus]. It takes each event's
// aggregate from the event's method AggregateID() string.
func NameAggregate(params cqrs.OnEventSendParams) error {
	event, ok := params.Event.(interface{ AggregateID() string })
	if !ok {
		return fmt.Errorf("%w: %T has no method AggregateID() string", outbox.ErrInvalid, params.Event)
	}
	params.Message.Metadata.Set(outbox.HeaderAggregateID, event.AggregateID())
	return nil
}

// Handle registers CQRS event handlers, or a group's, for the events of an
// aggregate type. Their context has the consumer's transaction, for [Tx] and for
// a bus on a [Publisher], and works with [cqrs.OriginalMessageFromCtx].
//
// Handlers of the same event run in the order given, and commit or fail
// together. Give them in one call: like [consumer.Consumer.Handle], it panics if
// an event already has a handler.
func Handle[H cqrs.GroupEventHandler](c *consumer.Consumer, aggregateType string, marshaler cqrs.CommandEventMarshaler, handlers ...H) {
	byName := map[string][]H{}
	for _, h := range handlers {
		name := marshaler.Name(h.NewEvent())
		byName[name] = append(byName[name], h)
	}
	for name, handlers := range byName {
		c.Handle(aggregateType, name, func(ctx context.Context, tx pgx.Tx, event outbox.Event) error {
			msg := event.Message()
			ctx = cqrs.CtxWithOriginalMessage(WithTx(ctx, tx), msg)
			msg.SetContext(ctx)
			for _, h := range handlers {
				value := h.NewEvent()
				if err := marshaler.Unmarshal(msg, value); err != nil {
					return fmt.Errorf("decode payload of %s: %w", name, err)
				}
				if err := h.Handle(ctx, value); err != nil {
					return err
				}
			}
			return nil
		})
	}
}
