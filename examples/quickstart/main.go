package main

import (
	"context"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/inorder/inorder"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

func main() {
	ctx, broker := context.Background(), kafka.Config{Brokers: []string{os.Getenv("KAFKA_BROKERS")}}
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	app, err := inorder.New(pool, inorder.Config{Name: "shop", Broker: broker})
	check(err)
	check(app.Migrate(ctx))
	paid := outbox.Kind[int]{AggregateType: "order", EventType: "PaymentTaken"}
	check(app.Tx(ctx, func(tx *inorder.Tx) error { return paid.Emit(tx, "42", 1999) })) // commits with your own rows
	app.Consumer("billing").Handle("order", "", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		fmt.Println(e.Aggregate, e.Version, e.Type) // what you write in tx happens once, in order
		return nil
	})
	check(app.Run(ctx)) // relays and consumes until Ctrl-C
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
