package relay_test

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
)

func Example() {
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}

	publisher, err := kafka.NewPublisher(kafka.Config{Brokers: []string{os.Getenv("KAFKA_BROKERS")}})
	if err != nil {
		log.Fatal(err)
	}
	r, err := relay.New(pool, publisher, relay.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(r.Run(ctx), publisher.Close()); err != nil {
		log.Fatal(err)
	}
}
