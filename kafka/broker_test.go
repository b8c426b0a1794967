package kafka_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/publish"
)

var (
	_ publish.Sender    = (*kafka.Publisher)(nil)
	_ publish.Cluster   = (*kafka.Publisher)(nil)
	_ publish.Throttled = (*kafka.Publisher)(nil)
)

func TestPublisherTellsItsCluster(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t, kfake.ClusterID("east"))
	if id, err := newPublisher(t, configFor(cluster.Brokers())).ClusterID(t.Context()); id != "east" || err != nil {
		t.Errorf("got %q, %v", id, err)
	}
}

func TestOnlySendingAsksForADeletedTopic(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t, kfake.AllowAutoTopicCreation())
	p := newPublisher(t, configFor(cluster.Brokers()))
	confirm(t, p, records("orders", 1, 1))
	heals(t, p, "orders")
	// A record is reported a moment before the client that asked for its topic forgets it.
	testharness.Eventually(t, "the topic to stay away", func() bool {
		must(t, cluster.Fake.DeleteTopic("orders"))
		refreshes := cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Count: -1, Observe: true})
		defer refreshes.Remove()
		testharness.Eventually(t, "several refreshes", func() bool { return refreshes.Hits() > 5 })
		return cluster.Fake.TopicInfo("orders") == nil
	})
	heals(t, p, "orders")
	confirm(t, p, records("orders", 100, 1))
}

func TestARecordIsNoOlderThanItsEventThoughOurClockIsBehind(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t)
	topic := cluster.Topic(t, 1, nil)
	sent := records(topic, 1, 1)
	sent[0].Event.CreatedAt = time.Now().Add(2 * time.Hour).Truncate(time.Millisecond)
	confirm(t, newPublisher(t, configFor(cluster.Brokers())), sent)
	if stamped := cluster.Records(t, topic)[0].Timestamp; !stamped.Equal(sent[0].Event.CreatedAt) {
		t.Errorf("stamped %v, so a start from %v would miss it", stamped, sent[0].Event.CreatedAt)
	}
}

func TestRecordsGetThroughIfOurClockOrTheDatabasesIsAhead(t *testing.T) {
	t.Parallel()
	for name, ahead := range map[string]struct{ ours, database time.Duration }{"ours": {ours: 2 * time.Hour}, "the database's": {database: 2 * time.Hour}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testharness.FakeKafka(t)
			config, topic, brokerTime := configFor(cluster.Brokers()), cluster.Topic(t, 1, nil), time.Now().Add(-ahead.ours)
			cluster.Fake.Fault(kfake.Fault{Keys: produce, Count: -1, Err: kerr.InvalidTimestamp, When: func(r kmsg.Request) bool {
				var batch kmsg.RecordBatch
				_ = batch.ReadFrom(r.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records)
				return batch.MaxTimestamp > brokerTime.Add(time.Hour).UnixMilli() // As Kafka 4 has it.
			}})
			log, sent := logInto(&config), records(topic, 1, 1)
			p := newPublisher(t, config)
			sent[0].Event.CreatedAt = brokerTime.Add(ahead.database)
			wantOutage(t, send(t, p, sent))
			confirm(t, p, sent)
			log.await(t, "set the clock")
			if stored := cluster.Records(t, topic); len(stored) != 1 || stored[0].Timestamp.Before(brokerTime.Truncate(time.Millisecond)) {
				t.Errorf("stored %v", stored)
			}
		})
	}
}

func TestATopicWithOneReplicaAmongSeveralBrokersIsWarnedOf(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t)
	config := configFor(cluster.Brokers())
	_, err := kadm.NewClient(clientOf(t, cluster)).CreateTopic(t.Context(), 1, 1, nil, "fragile")
	must(t, err)
	log := logInto(&config)
	confirm(t, newPublisher(t, config), records("fragile", 1, 1))
	log.await(t, "one replica")
}
