// Quickstart appends two events, relays them through Kafka and consumes them.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

type Order struct{ Cents int }

var (
	OrderPlaced  = outbox.Kind[Order]{AggregateType: "order", EventType: "OrderPlaced"}
	PaymentTaken = outbox.Kind[Order]{AggregateType: "order", EventType: "PaymentTaken"}
)

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	brokers := kafka.Config{Brokers: []string{os.Getenv("KAFKA_BROKERS")}}
	check(migrations.Up(ctx, pool, ""))

	// Events commit with your own rows, or not at all.
	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		_, placed := OrderPlaced.Append(ctx, tx, "42", Order{Cents: 1999})
		_, paid := PaymentTaken.Append(ctx, tx, "42", Order{Cents: 1999})
		return errors.Join(placed, paid)
	}))

	// A handler gets a transaction. What it writes there takes effect once, in order.
	billing := must(consumer.New(pool, consumer.Config{Name: "billing"}))
	billing.Handle("order", "", func(_ context.Context, _ pgx.Tx, e outbox.Event) error {
		fmt.Println(e.Aggregate, e.Version, e.Type)
		return nil
	})
	router := must(message.NewRouter(message.RouterConfig{}, nil))
	billing.AddTo(router, "order", must(kafka.NewSubscriber(brokers, "billing")))

	// Run as many relays as you like: here, or as `inorder relay`.
	r := must(relay.New(pool, must(kafka.NewPublisher(brokers)), relay.Config{}))

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.Run(ctx) })
	group.Go(func() error { return router.Run(ctx) })
	check(group.Wait())
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
