package stacks_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wmkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	wmsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/bridge"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

func sqlSubscriber(t *testing.T, db *inordertest.DB, schema wmsql.DefaultPostgreSQLSchema, topic string) *wmsql.Subscriber {
	s := must(wmsql.NewSubscriber(wmsql.BeginnerFromPgx(db.Pool), wmsql.SubscriberConfig{
		SchemaAdapter: schema, OffsetsAdapter: wmsql.DefaultPostgreSQLOffsetsAdapter{}, PollInterval: 20 * time.Millisecond,
	}, nil))(t)
	t.Cleanup(func() { check(t, s.Close()) })
	check(t, s.SubscribeInitialize(topic))
	return s
}

func partitionKey(_ string, msg *message.Message) (string, error) {
	return msg.Metadata.Get("partition_key"), nil
}

func TestMovingFromTheForwarder(t *testing.T) {
	t.Parallel()
	const keys = 12
	ctx, db, cluster := t.Context(), inordertest.NewDB(t), testharness.Kafka(t)
	topic, schema := cluster.Topic(t, 7, nil), wmsql.DefaultPostgreSQLSchema{}

	// write gives each key its next number, through the publisher that a writer has.
	written := 0
	write := func(publisher func(pgx.Tx) (message.Publisher, error)) error {
		written++
		return pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
			p, err := publisher(tx)
			for key := 0; key < keys && err == nil; key++ {
				msg := message.NewMessageWithContext(bridge.WithTx(ctx, tx), watermill.NewUUID(), fmt.Append(nil, written))
				msg.Metadata.Set("partition_key", fmt.Sprint("order-", key))
				err = p.Publish(topic, msg)
			}
			return err
		})
	}
	oldWriter := func(tx pgx.Tx) (message.Publisher, error) {
		p, err := wmsql.NewPublisher(wmsql.TxFromPgx(tx), wmsql.PublisherConfig{SchemaAdapter: schema}, nil)
		return forwarder.NewPublisher(p, forwarder.PublisherConfig{}), err
	}
	newWriter := func(pgx.Tx) (message.Publisher, error) {
		return bridge.Publisher{Outbox: outbox.Outbox{Schema: db.Schema}, AggregateID: partitionKey}, nil
	}

	// The Forwarder delivers two rounds, and is stopped.
	out := must(wmkafka.NewPublisher(wmkafka.PublisherConfig{Brokers: cluster.Brokers(), Marshaler: wmkafka.NewWithPartitioningMarshaler(partitionKey)}, nil))(t)
	defer out.Close()
	in := sqlSubscriber(t, db, schema, "forwarder_topic")
	stop := background(t, must(forwarder.NewForwarder(in, out, watermill.NopLogger{}, forwarder.Config{}))(t).Run)
	check(t, write(oldWriter))
	check(t, write(oldWriter))
	testharness.Eventually(t, "the Forwarder", func() bool {
		return slices.Equal(column[int](t, db.Pool, `SELECT offset_acked FROM watermill_offsets_forwarder_topic`), []int{2 * keys})
	})
	stop()

	// Two rounds wait, and more are written all through the script.
	check(t, write(oldWriter))
	check(t, write(oldWriter))
	var moved atomic.Bool
	var writers errgroup.Group
	writers.Go(func() (err error) {
		for err == nil && !moved.Load() {
			err = write(oldWriter)
		}
		return err
	})
	_, err := db.Pool.Exec(ctx, documented(t, db.Schema, "append_envelope"))
	moved.Store(true)
	check(t, writers.Wait())
	check(t, err)

	// Old and new writers take turns, as in a rolling deploy.
	for range 2 {
		check(t, write(newWriter))
		check(t, write(oldWriter))
	}
	startRelay(t, db, kafkaPublisher(t, kafka.Config{Partitioner: kafka.SaramaPartitioner}))
	check(t, db.Drain(ctx))

	got, want, partitions := map[string][]int{}, map[string][]int{}, map[string]int32{}
	for _, r := range cluster.Records(t, topic) {
		key := string(r.Key)
		if p, seen := partitions[key]; seen && p != r.Partition {
			t.Fatalf("%s is on partitions %d and %d", key, p, r.Partition)
		}
		partitions[key] = r.Partition
		got[key] = append(got[key], must(strconv.Atoi(string(r.Value)))(t))
	}
	for i := range keys * written {
		key := fmt.Sprint("order-", i%keys)
		want[key] = append(want[key], i/keys+1)
	}
	equal(t, "each key's numbers", got, want)
}

func TestRelayAndConsumerOverWatermillSQL(t *testing.T) {
	t.Parallel()
	db, history := newShop(t), new(inordertest.History)
	schema := wmsql.DefaultPostgreSQLSchema{GeneratePayloadType: func(string) string { return "BYTEA" }}
	c := must(consumer.New(db.Pool, consumer.Config{Name: "billing", Schema: db.Schema}))(t)
	c.Handle("order", "", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		_, err := tx.Exec(ctx, `INSERT INTO invoices (order_id, cents) VALUES ($1, $2)`, e.Aggregate.ID, e.Version)
		return err
	})
	startConsumer(t, c, "order", sqlSubscriber(t, db, schema, "order"))
	publisher := must(wmsql.NewPublisher(wmsql.BeginnerFromPgx(db.Pool), wmsql.PublisherConfig{SchemaAdapter: schema}, nil))(t)
	startRelay(t, db, history.Watch(inordertest.Faults{Seed: 1, Fail: 0.05, LoseAck: 0.05}.Publisher(publisher)))

	var events []outbox.Event
	for i := range 100 {
		events = append(events, order(fmt.Sprint(i%10), "Changed", int64(i/10+1)))
	}
	appendAll(t, db.Pool, outbox.Outbox{Schema: db.Schema}, events...)
	history.Committed(events...)
	check(t, db.Drain(t.Context(), inordertest.Subscription{Consumer: "billing", AggregateType: "order"}))

	for _, metadata := range column[map[string]string](t, db.Pool, `SELECT metadata FROM watermill_order ORDER BY "offset"`) {
		history.Published(order(metadata[outbox.HeaderAggregateID], "", must(strconv.ParseInt(metadata[outbox.HeaderVersion], 10, 64))(t)))
	}
	for _, invoice := range column[Order](t, db.Pool, `SELECT json_build_object('id', order_id, 'cents', cents) FROM invoices ORDER BY id`) {
		history.Applied("billing", order(invoice.ID, "", invoice.Cents))
	}
	history.Expect("billing")
	if report := must(history.Check())(t); report.Committed != 100 || report.Duplicated == 0 {
		t.Errorf("want 100 events, some of them duplicated by the faults: %v", report)
	}
}
