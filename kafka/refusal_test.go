package kafka_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/publish"
)

var produce = []kmsg.Key{kmsg.Produce}

// wantRefused checks that just these records were refused, and the rest confirmed.
func wantRefused(t *testing.T, fates []error, want ...int) {
	t.Helper()
	var got []int
	for i, err := range fates {
		if errors.Is(err, publish.ErrRefused) {
			got = append(got, i)
		} else if err != nil {
			t.Fatalf("record %d: %v", i, err)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("refused records: %s", diff)
	}
}

func TestOnlyTheRecordPastTheTopicsLimitIsRefused(t *testing.T) {
	eachPath(t, func(t *testing.T, sender func(kafka.Config) publish.Sender) {
		cluster := testharness.Kafka(t)
		topic := cluster.Topic(t, 2, map[string]string{"max.message.bytes": "10000"})
		sent := records(topic, 200, 1000)
		sent[77].Event.Payload = make([]byte, 10_001)
		sent[78].Event.Payload = make([]byte, 9_500)
		wantRefused(t, send(t, sender(configFor(cluster.Brokers())), sent), 77)
		if stored := cluster.Records(t, topic); len(stored) != 199 {
			t.Errorf("%d records stored, want 199", len(stored))
		}
	})
}

func TestATopicsLimitIsLearnedOnce(t *testing.T) {
	t.Parallel()
	const limit = 20_000
	cluster := testharness.FakeKafka(t)
	topic, p := cluster.Topic(t, 1, map[string]string{"max.message.bytes": "20000"}), newPublisher(t, configFor(cluster.Brokers()))
	for range 2 { // The first may leave it just above the limit.
		confirm(t, p, records(topic, 2000, 256))
	}

	oversized := cluster.Fake.Fault(kfake.Fault{Keys: produce, Count: -1, Observe: true, When: func(r kmsg.Request) bool {
		return len(r.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records) > limit
	}})
	all := cluster.Fake.Fault(kfake.Fault{Keys: produce, Count: -1, Observe: true})
	confirm(t, p, records(topic, 2000, 256))
	if oversized.Hits() > 0 || all.Hits() == 0 || all.Hits() > 120 {
		t.Errorf("%d requests, %d of them oversized; want about 20 records in each, and none", all.Hits(), oversized.Hits())
	}
}

func TestRaisingTheTopicsLimitIsEnoughForLargeRecords(t *testing.T) {
	eachPath(t, func(t *testing.T, sender func(kafka.Config) publish.Sender) {
		cluster := testharness.Kafka(t)
		config := configFor(cluster.Brokers())
		topic := cluster.Topic(t, 1, map[string]string{"max.message.bytes": "8000000"})
		confirm(t, sender(config), records(topic, 2, 5<<20))
		if got := receive(t, listen(t, newSubscriber(t, config, topic), topic)); len(got.Payload) != 5<<20 {
			t.Errorf("%d bytes arrived", len(got.Payload))
		}

		config.Options = []kgo.Opt{kgo.ProducerBatchMaxBytes(1 << 20)}
		wantRefused(t, send(t, sender(config), append(records(topic, 1, 2<<20), records(topic, 1, 1)...)), 0)
	})
}

func TestRecordPastTheBrokersRequestLimitIsRefused(t *testing.T) {
	t.Parallel()
	settings := map[string]string{"socket.request.max.bytes": "200000"}
	fake := newFaultyKafka(t, 1, kfake.BrokerConfigs(settings))
	fake.brokers[0].limit.Store(200_000)
	cluster := fake.Cluster
	if testharness.Kafka(t).Fake == nil {
		cluster = testharness.RealKafka(t, testharness.KafkaOptions{Settings: settings})
	}
	sent := records(cluster.Topic(t, 3, nil), 100, 20_000)
	sent[5].Event.Payload = make([]byte, 300_000)
	wantRefused(t, send(t, newPublisher(t, configFor(cluster.Brokers())), sent), 5)
}

func TestBrokerThatCutsLargeRequestsAndHidesItsLimitIsDrainedWithoutWaste(t *testing.T) {
	t.Parallel()
	for limit, mostCuts := range map[int64]int64{1 << 20: 0, 1_000_000: 0, 300_000: 40} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			t.Parallel()
			cluster := newFaultyKafka(t, 1)
			topic, p, broker := cluster.Topic(t, 6, nil), newPublisher(t, configFor(cluster.Brokers())), cluster.brokers[0]
			broker.limit.Store(limit)
			cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Count: -1, Err: kerr.ClusterAuthorizationFailed})
			confirm(t, p, records(topic, 1, 1))
			for range 3 {
				confirm(t, p, records(topic, 1000, 4000))
			}
			if stored := len(cluster.Records(t, topic)); stored != 3001 || broker.cuts.Load() > mostCuts {
				t.Errorf("%d records stored, want 3001; %d requests cut, want at most %d", stored, broker.cuts.Load(), mostCuts)
			}
		})
	}
}

func TestInvalidRecordsAreFoundByHalving(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t)
	topic, poison := cluster.Topic(t, 1, nil), []byte("poison")
	refusals := cluster.Fake.Fault(kfake.Fault{Keys: produce, Count: -1, Err: kerr.InvalidRecord, When: func(r kmsg.Request) bool {
		return slices.ContainsFunc(r.(*kmsg.ProduceRequest).Topics[0].Partitions, func(p kmsg.ProduceRequestTopicPartition) bool {
			return bytes.Contains(p.Records, poison)
		})
	}})
	sent := records(topic, 1000, 10)
	sent[3].Event.Payload, sent[900].Event.Payload = poison, poison
	wantRefused(t, send(t, newPublisher(t, configFor(cluster.Brokers())), sent), 3, 900)
	if stored := len(cluster.Records(t, topic)); stored != 998 || refusals.Hits() > 22 {
		t.Errorf("%d records stored after %d refusals", stored, refusals.Hits())
	}
}
