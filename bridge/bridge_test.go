package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/bridge"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var must = testharness.NoError

func newBus(t *testing.T, db *inordertest.DB, topic string) *cqrs.EventBus {
	bus, err := cqrs.NewEventBusWithConfig(bridge.Publisher{Outbox: outbox.Outbox{Schema: db.Schema}}, cqrs.EventBusConfig{
		GeneratePublishTopic: func(cqrs.GenerateEventPublishTopicParams) (string, error) { return topic, nil },
		OnPublish:            bridge.NameAggregate,
		Marshaler:            cqrs.JSONMarshaler{},
	})
	must(t, err)
	return bus
}

func TestPublisherAppendsInTheContextsTransaction(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	tx, err := db.Pool.Begin(t.Context())
	must(t, err)
	defer tx.Rollback(t.Context())
	ctx, bus := bridge.WithTx(t.Context(), tx), newBus(t, db, "order")
	p := bridge.Publisher{Outbox: outbox.Outbox{Schema: db.Schema}}
	plain := message.NewMessageWithContext(ctx, "m1", []byte("raw"))
	plain.Metadata.Set("partition_key", "7")

	if err := bus.Publish(t.Context(), OrderPlaced{ID: "7"}); !errors.Is(err, bridge.ErrNoTx) {
		t.Errorf("with no transaction: %v", err)
	}
	for _, err := range []error{bus.Publish(ctx, struct{}{}), bus.Publish(ctx, OrderPlaced{}), p.Publish("order", plain)} {
		if !errors.Is(err, outbox.ErrInvalid) || !strings.Contains(err.Error(), "AggregateID") {
			t.Errorf("with no aggregate: %v", err)
		}
	}

	must(t, bus.Publish(ctx, OrderPlaced{ID: "7", Cents: 5}))
	p.AggregateID = func(_ string, msg *message.Message) (string, error) { return msg.Metadata["partition_key"], nil }
	must(t, p.Publish("order", plain, plain))
	order, name := outbox.Aggregate{Type: "order", ID: "7"}, "bridge_test.OrderPlaced"
	db.RequireAppended(t, tx,
		outbox.Event{Aggregate: order, Version: 1, Type: name, Payload: []byte(`{"ID":"7","Cents":5}`), Headers: map[string]string{"name": name}},
		outbox.Event{Aggregate: order, Version: 2, Type: "order", ID: "m1", Payload: []byte("raw"), Headers: plain.Metadata})
}

func TestCQRSHandlersTakeEffectOnceAndInOrder(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), inordertest.NewDB(t)
	_, err := db.Pool.Exec(ctx, `CREATE TABLE invoices (n serial, cents integer)`)
	must(t, err)
	var events []outbox.Event
	must(t, pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
		for _, cents := range []int{1, 2, 3, -1} {
			must(t, newBus(t, db, "order").Publish(bridge.WithTx(ctx, tx), OrderPlaced{ID: "7", Cents: cents}))
		}
		events = db.Appended(t, tx)
		return nil
	}))

	c, err := consumer.New(db.Pool, consumer.Config{Name: "billing", Schema: db.Schema, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	bridge.Handle(c, "order", cqrs.JSONMarshaler{},
		cqrs.NewEventHandler("invoice", func(ctx context.Context, e *OrderPlaced) error {
			_, err := bridge.Tx(ctx).Exec(ctx, `INSERT INTO invoices (cents) VALUES ($1)`, e.Cents)
			return errors.Join(err, newBus(t, db, "invoice").Publish(ctx, e))
		}),
		cqrs.NewEventHandler("check", func(ctx context.Context, e *OrderPlaced) error {
			if cqrs.OriginalMessageFromCtx(ctx).Metadata["name"] == "" || e.Cents < 0 {
				return errors.New("bad order")
			}
			return nil
		}))
	for _, i := range []int{2, 0, 0, 1, 2} {
		must(t, c.Apply(ctx, events[i]))
	}
	if err := c.Apply(ctx, events[3]); err == nil || !strings.Contains(err.Error(), "bad order") {
		t.Errorf("a failing handler: %v", err)
	}

	var cents []int
	var published int
	must(t, db.Pool.QueryRow(ctx, `SELECT ARRAY(SELECT cents FROM invoices ORDER BY n),
		(SELECT count(*) FROM events WHERE aggregate_type = 'invoice')`).Scan(&cents, &published))
	if !slices.Equal(cents, []int{1, 2, 3}) || published != 3 {
		t.Errorf("the handlers wrote %v and published %d events, want [1 2 3] and 3", cents, published)
	}
}

func TestCQRSHandlersGetEventsWhoseTypeIsNotTheirName(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	c, err := consumer.New(db.Pool, consumer.Config{Name: "billing", Schema: db.Schema})
	must(t, err)
	var cents []int
	bridge.Handle(c, "order", cqrs.JSONMarshaler{}, cqrs.NewEventHandler("invoice", func(_ context.Context, e *OrderPlaced) error {
		cents = append(cents, e.Cents)
		return nil
	}))

	const name = "bridge_test.OrderPlaced"
	var events []outbox.Event
	must(t, pgx.BeginFunc(t.Context(), db.Pool, func(tx pgx.Tx) error {
		for i, metadata := range []message.Metadata{
			{"name": name, "event_type": "order.placed.v1"},
			{"event_type": name},
			{"name": "bridge_test.Other"},
		} {
			msg := message.NewMessageWithContext(bridge.WithTx(t.Context(), tx), fmt.Sprint("m", i), fmt.Appendf(nil, `{"Cents":%d}`, i+1))
			msg.Metadata, metadata["aggregate_id"] = metadata, "7"
			must(t, bridge.Publisher{Outbox: outbox.Outbox{Schema: db.Schema}}.Publish("order", msg))
		}
		events = db.Appended(t, tx)
		return nil
	}))
	for _, event := range events {
		must(t, c.Apply(t.Context(), event))
	}
	if !slices.Equal(cents, []int{1, 2}) {
		t.Errorf("the handler got %v, want [1 2]", cents)
	}
}
