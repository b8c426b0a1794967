//go:build apache

package kafka_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
)

// These share one broker, since kfake enforces no quota and has its own idea of static members.
// They need Java and Maven, so they are built only with -tags apache.
func TestOnApacheKafka(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	if cluster.Fake != nil {
		cluster = testharness.RealKafka(t, testharness.KafkaOptions{})
	}
	for name, test := range map[string]func(*testing.T, *testharness.Cluster){
		"a relay drains at its quota with no duplicates, and says so":    relayUnderQuota,
		"a subscriber drains at its quota and stays in its group":        subscriberUnderQuota,
		"a static member that restarted reads a partition that is added": staticMemberAndAddedPartitions,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, cluster)
		})
	}
}

// withQuota returns default settings under a client id that has a quota.
func withQuota(t *testing.T, cluster *testharness.Cluster, quota string, bytesPerSecond float64) kafka.Config {
	admin := kadm.NewClient(clientOf(t, cluster))
	altered, err := admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &quota}}, Ops: []kadm.AlterClientQuotaOp{{Key: quota, Value: bytesPerSecond}},
	}})
	must(t, err)
	must(t, altered[0].Err)
	testharness.Eventually(t, "the quota", func() bool {
		quotas, _ := admin.DescribeClientQuotas(t.Context(), true, []kadm.DescribeClientQuotaComponent{{Type: "client-id", MatchName: &quota}})
		return len(quotas) > 0
	})
	return kafka.Config{Brokers: cluster.Brokers(), Options: []kgo.Opt{kgo.ClientID(quota)}}
}

func relayUnderQuota(t *testing.T, cluster *testharness.Cluster) {
	const events = 10_000 // About 5 MB: a broker lets the first ten seconds' worth through at once, and then pauses.
	config, topic, db := withQuota(t, cluster, "producer_byte_rate", 200_000), cluster.Topic(t, 6, nil), inordertest.NewDB(t)
	log := logInto(&config)
	_, err := db.Pool.Exec(t.Context(), `SELECT append($1, n::text, 'Placed', repeat('x', 256)::bytea) FROM generate_series(1, $2) n`, topic, events)
	must(t, err)
	// The last records wait far longer than this.
	r, err := relay.New(db.Pool, newPublisher(t, config), relay.Config{Schema: db.Schema, AckTimeout: 6 * time.Second, Logger: config.Logger})
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() {
		if err := r.Run(ctx); err != nil && !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})

	log.await(t, "throttled")
	testharness.Eventually(t, "all to be confirmed", func() (all bool) {
		time.Sleep(200 * time.Millisecond)
		must(t, db.Pool.QueryRow(t.Context(), `SELECT count(*) = $1 FROM cursors`, events).Scan(&all))
		return all
	})
	if stored := len(cluster.Records(t, topic)); stored != events {
		t.Errorf("%d records stored for %d events", stored, events)
	}
}

// throttles counts the pauses that brokers ask for.
type throttles struct{ atomic.Int64 }

func (c *throttles) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { c.Add(1) }

func subscriberUnderQuota(t *testing.T, cluster *testharness.Cluster) {
	const events = 16_000
	config, topic, pauses := withQuota(t, cluster, "consumer_byte_rate", 1<<20), cluster.Topic(t, 6, nil), new(throttles)
	config.Options = append(config.Options, kgo.WithHooks(pauses))
	confirm(t, newPublisher(t, kafka.Config{Brokers: cluster.Brokers()}), records(topic, events, 800))

	messages, _ := new(positions).from(t, config, topic)
	seen := map[string]bool{}
	for range events {
		msg := receive(t, messages)
		if msg.Ack(); seen[msg.UUID] {
			t.Fatalf("%s came again, after %d others", msg.UUID, len(seen))
		}
		seen[msg.UUID] = true
	}
	if pauses.Load() == 0 {
		t.Error("the quota was never reached")
	}
}

func staticMemberAndAddedPartitions(t *testing.T, cluster *testharness.Cluster) {
	// Its old session never expires, so only the name gets it its partitions back.
	config, topic := configFor(cluster.Brokers(), kgo.SessionTimeout(10*testharness.Patience)), cluster.Topic(t, 1, nil)
	other := cluster.Topic(t, 1, nil)
	config.InstanceID = "orders-0"
	for round, growWhile := range []string{"never", "back", "away", "back"} {
		t.Log("round", round, "grows while the member is", growWhile)
		if growWhile == "away" {
			cluster.Grow(t, topic, round+1)
		}
		s := newSubscriber(t, config, topic)
		messages, others := listen(t, s, topic), listen(t, s, other) // One name serves both.
		roundTrip := func() {
			p, sent, one := newPublisher(t, config), records(topic, 40, 1), records(other, 1, 1)
			confirm(t, p, append(sent, one...))
			receiveAll(t, messages, sent)
			receiveAll(t, others, one)
		}
		if roundTrip(); growWhile == "back" {
			cluster.Grow(t, topic, round+1)
			roundTrip()
		}
		must(t, s.Close())
		if committed := groupOffset(t, cluster, topic); committed == 0 {
			t.Fatal("nothing was committed")
		}
	}
}
