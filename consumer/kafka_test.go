package consumer_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

// topic is a Kafka topic with one consumer group of the same name.
type topic struct {
	*fixture
	cluster *testharness.Cluster
	name    string
}

func (f *fixture) topic(partitions int) topic {
	cluster := testharness.Kafka(f.t)
	return topic{f, cluster, cluster.Topic(f.t, partitions, nil)}
}

func recordOf(e outbox.Event) *kgo.Record {
	r := &kgo.Record{Key: []byte(e.Aggregate.ID), Value: e.Payload, Headers: []kgo.RecordHeader{{Key: outbox.HeaderID, Value: []byte(e.ID)}}}
	for name, value := range e.Metadata() {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return r
}

// produce uses a new client, which sees the partitions that the topic has now.
func (t topic) produce(records ...*kgo.Record) {
	client, err := kgo.NewClient(kgo.SeedBrokers(t.cluster.Brokers()...), kgo.DefaultProduceTopic(t.name))
	t.must(err)
	defer client.Close()
	t.must(client.ProduceSync(ctx, records...).FirstErr())
}

// publish produces one version of the orders numbered from 0 to n-1.
func (t topic) publish(prefix string, n int, version int64) {
	var records []*kgo.Record
	for i := range n {
		records = append(records, recordOf(event(fmt.Sprint(prefix, i, "-"), version)))
	}
	t.produce(records...)
}

func (t topic) await(prefix string, n int, versions int64) {
	for i := range n {
		id := fmt.Sprint(prefix, i, "-")
		t.awaitEffects(id, ids(id, versions)...)
	}
}

func (t topic) subscriber(maxInFlight int) *kafka.Subscriber {
	options := []kgo.Opt{kgo.MetadataMaxAge(200 * time.Millisecond), kgo.HeartbeatInterval(100 * time.Millisecond)}
	sub, err := kafka.NewSubscriber(kafka.Config{Brokers: t.cluster.Brokers(), Options: options, Logger: quiet, MaxInFlight: maxInFlight}, t.name)
	t.must(err)
	return sub
}

func TestTopicThatGrowsUnderALaggingConsumerIsAppliedInOrder(t *testing.T) {
	for _, maxInFlight := range []int{1, 50} {
		t.Run(fmt.Sprint(maxInFlight, " in flight"), func(t *testing.T) {
			k := setUp(t).topic(3)
			const orders = 30
			g := newGate(t)
			k.publish("o", orders, 1)
			k.route(k.consumer(g.holding("o0-1")), k.name, k.subscriber(maxInFlight))
			testharness.Receive(t, g.reached)
			k.publish("o", orders, 2)
			k.cluster.Grow(t, k.name, 6)
			k.publish("single", orders, 1)
			k.publish("o", orders, 3)
			g.open()
			k.publish("o", orders, 4)
			k.await("o", orders, 4)
			k.await("single", orders, 1)
			k.wantParked()
		})
	}
}

func TestGroupRebalancesWhileAHandlerFailsOrHangs(t *testing.T) {
	for _, hangs := range []bool{false, true} {
		t.Run(fmt.Sprint("hangs=", hangs), func(t *testing.T) {
			k := setUp(t).topic(4)
			const orders = 20
			g := newGate(t)
			stuck := failing("stuck1", new(atomic.Bool), func(context.Context, pgx.Tx) error {
				if g.arrive(); hangs {
					g.pass()
				}
				return errBoom
			})
			config := consumer.Config{Timeout: time.Second, RetryDelay: time.Second}
			k.produce(recordOf(event("stuck", 1)), recordOf(event("stuck", 2)))
			k.route(k.consumerOn(k.Pool, config, stuck), k.name, k.subscriber(1))
			testharness.Receive(t, g.reached)

			var joined atomic.Bool
			k.route(k.consumerOn(k.Pool, config, func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
				if e.Aggregate.ID != "stuck" {
					joined.Store(true)
				}
				return stuck(ctx, tx, e)
			}), k.name, k.subscriber(1))
			var versions int64
			testharness.Eventually(t, "the new member's first event", func() bool {
				versions++
				k.publish("o", orders, versions)
				k.await("o", orders, versions)
				return joined.Load()
			})
			k.wantEffects("stuck")
			k.wantParked("stuck1 failed", "stuck2 gap")
		})
	}
}

func TestNullValueIsSetAsideAndEmptyValueIsApplied(t *testing.T) {
	k := setUp(t).topic(1)
	null, empty := recordOf(event("a", 1)), recordOf(event("b", 1))
	null.Value, empty.Value = nil, []byte{}
	k.produce(&kgo.Record{Value: []byte("no headers")}, null, empty)
	k.route(k.consumer(record), k.name, k.subscriber(1))
	k.awaitEffects("b", "b1")
	k.wantEffects("a")
	equal(t, "records set aside", 2, len(k.setAside()))
}
