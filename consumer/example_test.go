package consumer_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

type Order struct{ Cents int64 }

var OrderPlaced = outbox.Kind[Order]{AggregateType: "order", EventType: "OrderPlaced"}

func runBilling(ctx context.Context, pool *pgxpool.Pool, brokers []string) error {
	billing, err := consumer.New(pool, consumer.Config{Name: "billing"})
	if err != nil {
		return err
	}
	consumer.On(billing, OrderPlaced, func(ctx context.Context, tx pgx.Tx, event outbox.Event, order Order) error {
		_, err := tx.Exec(ctx, `INSERT INTO invoices (order_id, cents) VALUES ($1, $2)`, event.Aggregate.ID, order.Cents)
		return err
	})

	sub, err := kafka.NewSubscriber(kafka.Config{Brokers: brokers}, "billing")
	if err != nil {
		return err
	}
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	if err != nil {
		return err
	}
	billing.AddTo(router, "order", sub)
	return router.Run(ctx)
}

func Example() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	log.Print(runBilling(context.Background(), pool, []string{os.Getenv("KAFKA_BROKERS")}))
}

// exampleT stands in for a test, so that examples get a database.
type exampleT struct{ cleanups []func() }

func (*exampleT) Helper()                           {}
func (*exampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (t *exampleT) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) done() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}

func ExampleConsumer_Apply() {
	t := new(exampleT)
	defer t.done()
	db := inordertest.NewDB(t)

	c, err := consumer.New(db.Pool, consumer.Config{Name: "printer", Schema: db.Schema})
	if err != nil {
		log.Panic(err)
	}
	c.Handle("order", "", func(_ context.Context, _ pgx.Tx, event outbox.Event) error {
		fmt.Println("applied", event.Version)
		return nil
	})
	for _, version := range []int64{1, 3, 1, 2, 3} {
		fmt.Println("arrives", version)
		if err := c.Apply(ctx, event("42", version)); err != nil {
			log.Panic(err)
		}
	}
	// Output:
	// arrives 1
	// applied 1
	// arrives 3
	// arrives 1
	// arrives 2
	// applied 2
	// applied 3
	// arrives 3
}

func ExampleConsumer_HandleBatch() {
	var c *consumer.Consumer // From consumer.New.

	c.HandleBatch("order", "", func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"order_history"}, []string{"order_id", "version", "payload"},
			pgx.CopyFromSlice(len(events), func(i int) ([]any, error) {
				return []any{events[i].Aggregate.ID, events[i].Version, events[i].Payload}, nil
			}))
		return err
	})
}

func ExampleOperator_Skip() {
	t := new(exampleT)
	defer t.done()
	db := inordertest.NewDB(t)
	c, err := consumer.New(db.Pool, consumer.Config{Name: "billing", Schema: db.Schema})
	if err != nil {
		log.Panic(err)
	}
	c.Handle("order", "", record)
	if err := c.Apply(ctx, event("42", 12)); err != nil {
		log.Panic(err)
	}

	operator := consumer.Operator{Pool: db.Pool, Schema: db.Schema}
	parked, err := operator.Parked(ctx, consumer.ParkedQuery{Cause: consumer.Gap})
	if err != nil {
		log.Panic(err)
	}
	for _, p := range parked {
		fmt.Printf("%s has version %d and expects %d\n", p.Event.Aggregate, p.Event.Version, p.Expected)
		discarded, err := operator.Skip(ctx, p.Consumer, p.Event.Aggregate, p.Event.Version-1)
		fmt.Println(len(discarded), "discarded, error", err)
	}
	// Output:
	// order/42 has version 12 and expects 1
	// 0 discarded, error <nil>
}
