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
// together. Give all of an aggregate type's in one call: it takes the events that
// have no other handler, and like [consumer.Consumer.Handle] panics if one is taken twice.
func Handle[H cqrs.GroupEventHandler](c *consumer.Consumer, aggregateType string, marshaler cqrs.CommandEventMarshaler, handlers ...H) {
	byName := map[string][]H{}
	for _, h := range handlers {
		name := marshaler.Name(h.NewEvent())
		byName[name] = append(byName[name], h)
	}
	handle := func(ctx context.Context, tx pgx.Tx, event outbox.Event) error {
		msg := event.Message()
		name := marshaler.NameFromMessage(msg)
		if byName[name] == nil { // It may not have come from a bus.
			name = event.Type
		}
		ctx = cqrs.CtxWithOriginalMessage(WithTx(ctx, tx), msg)
		msg.SetContext(ctx)
		for _, h := range byName[name] {
			value := h.NewEvent()
			if err := marshaler.Unmarshal(msg, value); err != nil {
				return fmt.Errorf("decode payload of %s: %w", name, err)
			}
			if err := h.Handle(ctx, value); err != nil {
				return err
			}
		}
		return nil
	}
	for name := range byName {
		c.Handle(aggregateType, name, handle)
	}
	// Only the marshaler knows where it keeps the name, which need not be the event's type.
	c.Handle(aggregateType, "", handle)
}
