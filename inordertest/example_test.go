package inordertest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

func ExampleHistory() {
	order := outbox.Aggregate{Type: "order", ID: "42"}
	placed, paid := outbox.Event{Aggregate: order, Version: 1}, outbox.Event{Aggregate: order, Version: 2}

	var history inordertest.History
	history.Committed(placed, paid)
	history.Published(placed, placed, paid)
	history.Applied("billing", placed, placed, paid)

	report, err := history.Check()
	fmt.Println("duplicated:", report.Duplicated, "double effects:", report.DoubleEffects, "sound:", err == nil)
	// Output: duplicated: 1 double effects: 1 sound: false
}

func ExampleFaults_Publisher() {
	broker := inordertest.NewBroker()
	publisher := inordertest.Faults{LoseAck: 1}.Publisher(broker)

	event := outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: "42"}, Type: "Placed", Version: 1, ID: "e1"}
	fmt.Println(publisher.Publish("order", event.Message()))
	fmt.Println("stored:", len(broker.Events()))
	// Output:
	// injected fault: the ack was lost
	// stored: 1
}

func TestBillingSeesEachOrderEventOnceAndInOrder(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		ctx, db := t.Context(), inordertest.NewDB(t)
		_, err := db.Pool.Exec(ctx, `CREATE TABLE effects (n serial, order_id text, version bigint)`)
		check(t, err)

		var history inordertest.History
		history.Expect("billing")
		for _, id := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 8).Draw(t, "orders") {
			tx, err := db.Pool.Begin(ctx)
			check(t, err)
			event := outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: id}, Type: "Changed"}
			_, err = outbox.Outbox{Schema: db.Schema}.Append(ctx, tx, event) // call your service here
			check(t, err)
			if appended := db.Appended(t, tx); rapid.Bool().Draw(t, "commit") {
				check(t, tx.Commit(ctx))
				history.Committed(appended...)
			} else {
				check(t, tx.Rollback(ctx))
			}
		}

		broker, seed := inordertest.NewBroker(), rapid.Uint64().Draw(t, "seed")
		sending := inordertest.Faults{Seed: seed, LoseAck: 0.02, Duplicate: 0.2, MaxDelay: time.Millisecond}
		receiving := inordertest.Faults{Seed: seed, Duplicate: 0.2, Reorder: 0.3}
		run(t, db, history.Watch(sending.Publisher(broker)), receiving.Subscriber(broker))
		check(t, db.Drain(ctx, inordertest.Subscription{Consumer: "billing", AggregateType: "order"}))

		history.Published(broker.Events()...)
		effect := outbox.Event{Aggregate: outbox.Aggregate{Type: "order"}}
		rows, _ := db.Pool.Query(ctx, `SELECT order_id, version FROM effects ORDER BY n`)
		_, err = pgx.ForEachRow(rows, []any{&effect.Aggregate.ID, &effect.Version}, func() error {
			history.Applied("billing", effect)
			return nil
		})
		check(t, err)
		_, err = history.Check()
		check(t, err)
	})
}

// run runs a relay and the billing consumer until the test ends.
func run(t *rapid.T, db *inordertest.DB, publisher message.Publisher, subscriber message.Subscriber) {
	quiet := slog.New(slog.DiscardHandler)
	r, err := relay.New(db.Pool, publisher, relay.Config{Schema: db.Schema, Logger: quiet})
	check(t, err)
	billing, err := consumer.New(db.Pool, consumer.Config{Name: "billing", Schema: db.Schema, Logger: quiet})
	check(t, err)
	billing.Handle("order", "", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		_, err := tx.Exec(ctx, `INSERT INTO effects (order_id, version) VALUES ($1, $2)`, e.Aggregate.ID, e.Version)
		return err
	})
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	check(t, err)
	billing.AddTo(router, "order", subscriber)

	// Both are stopped at cleanup, which comes before the schema is dropped.
	ctx, stop := context.WithCancel(context.Background())
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return r.Run(ctx) })
	running.Go(func() error { return router.Run(ctx) })
	t.Cleanup(func() {
		stop()
		if err := running.Wait(); !errors.Is(err, context.Canceled) {
			check(t, err)
		}
	})
	select {
	case <-router.Running(): // a router that is stopped while it starts leaks a goroutine
	case <-ctx.Done():
	}
}
