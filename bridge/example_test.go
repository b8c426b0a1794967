package bridge_test

import (
	"context"
	"log"
	"os"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/bridge"
	"github.com/inorder/inorder/consumer"
)

type OrderPlaced struct {
	ID    string
	Cents int
}

func (e OrderPlaced) AggregateID() string { return e.ID }

func ExamplePublisher() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}

	bus, err := cqrs.NewEventBusWithConfig(bridge.Publisher{}, cqrs.EventBusConfig{
		GeneratePublishTopic: func(cqrs.GenerateEventPublishTopicParams) (string, error) { return "order", nil },
		OnPublish:            bridge.NameAggregate,
		Marshaler:            cqrs.JSONMarshaler{},
	})
	if err != nil {
		log.Fatal(err)
	}
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		return bus.Publish(bridge.WithTx(ctx, tx), OrderPlaced{ID: "order-1", Cents: 1200})
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleHandle() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	billing, err := consumer.New(pool, consumer.Config{Name: "billing"})
	if err != nil {
		log.Fatal(err)
	}

	bridge.Handle(billing, "order", cqrs.JSONMarshaler{},
		cqrs.NewEventHandler("invoice", func(ctx context.Context, e *OrderPlaced) error {
			_, err := bridge.Tx(ctx).Exec(ctx, `INSERT INTO invoices VALUES ($1, $2)`, e.ID, e.Cents)
			return err
		}))
}
