package watermillkafka_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/inorder/inorder/bridge/watermillkafka"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

// Replay a failure with -rapid.seed, and search longer with -rapid.checks.
func TestNothingIsLostOrReorderedThroughWatermillKafka(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		ctx, db, cluster := t.Context(), inordertest.NewDB(t), testharness.FakeKafka(t, kfake.SeedTopics(3, "order"))
		must(db.Pool.Exec(ctx, `CREATE TABLE effects (n serial, order_id text, version bigint)`))
		var history inordertest.History
		history.Expect("billing")
		faults := inordertest.Faults{Seed: rapid.Uint64().Draw(t, "seed"), LoseAck: 0.02, Duplicate: 0.1, MaxDelay: time.Millisecond}
		startRelay := func() (stop func()) {
			publisher := history.Watch(faults.Publisher(newPublisher(t, cluster)))
			return background(t, must(relay.New(db.Pool, publisher, relay.Config{Schema: db.Schema, Logger: quiet})).Run)
		}
		stopRelay := startRelay()
		startConsumer(t, db, cluster)

		for range rapid.IntRange(10, 30).Draw(t, "steps") {
			switch rapid.SampledFrom([]string{"commit", "commit", "commit", "roll back", "move leaders", "fail", "hand over"}).Draw(t, "step") {
			case "commit":
				history.Committed(write(t, db, pgx.Tx.Commit)...)
			case "roll back":
				write(t, db, pgx.Tx.Rollback)
			case "move leaders":
				cluster.Fake.ShufflePartitionLeaders()
			case "fail":
				cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas})
			case "hand over":
				stopOld := stopRelay
				stopRelay = startRelay()
				stopOld()
			}
		}
		check(t, db.Drain(ctx, inordertest.Subscription{Consumer: "billing", AggregateType: "order"}))

		for _, record := range cluster.Records(t, "order") {
			msg := message.NewMessage("", record.Value)
			for _, header := range record.Headers {
				msg.Metadata[header.Key] = string(header.Value)
			}
			msg.UUID = msg.Metadata[outbox.HeaderID]
			history.Published(must(outbox.FromMessage(msg)))
		}
		effect := outbox.Event{Aggregate: outbox.Aggregate{Type: "order"}}
		rows, _ := db.Pool.Query(ctx, `SELECT order_id, version FROM effects ORDER BY n`)
		must(pgx.ForEachRow(rows, []any{&effect.Aggregate.ID, &effect.Version}, func() error { history.Applied("billing", effect); return nil }))
		_, err := history.Check()
		check(t, err)
	})
}

func write(t *rapid.T, db *inordertest.DB, end func(pgx.Tx, context.Context) error) []outbox.Event {
	tx := must(db.Pool.Begin(t.Context()))
	for _, id := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "d", "e"}), 1, 6).Draw(t, "orders") {
		must(outbox.Outbox{Schema: db.Schema}.Append(t.Context(), tx, outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: id}, Type: "Changed"}))
	}
	appended := db.Appended(t, tx)
	check(t, end(tx, t.Context()))
	return appended
}

func startConsumer(t *rapid.T, db *inordertest.DB, cluster *testharness.Cluster) {
	billing := must(consumer.New(db.Pool, consumer.Config{Name: "billing", Schema: db.Schema, Logger: quiet}))
	billing.Handle("order", "", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		_, err := tx.Exec(ctx, `INSERT INTO effects (order_id, version) VALUES ($1, $2)`, e.Aggregate.ID, e.Version)
		return err
	})
	config := watermillkafka.Config{Brokers: cluster.Brokers(), Sarama: watermillkafka.DefaultSarama(), Logger: quiet}
	config.Sarama.Consumer.Retry.Backoff = 20 * time.Millisecond // After each move of a leader.
	router := must(message.NewRouter(message.RouterConfig{}, nil))
	billing.AddTo(router, "order", must(watermillkafka.NewSubscriber(config, "billing")))
	background(t, router.Run)
	<-router.Running()
}

// background runs something until it is stopped, or the test ends.
func background(t *rapid.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running errgroup.Group
	running.Go(func() error { return run(ctx) })
	stop = func() {
		cancel()
		if err := running.Wait(); !errors.Is(err, context.Canceled) {
			check(t, err)
		}
	}
	t.Cleanup(stop)
	return stop
}
