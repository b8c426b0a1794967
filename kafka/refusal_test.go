package kafka_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/IBM/sarama"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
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
	confirm(t, p, records(topic, 2000, 256))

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
		if got := receive(t, subscribe(t, newSubscriber(t, config, topic), topic)); len(got.Payload) != 5<<20 {
			t.Errorf("%d bytes arrived", len(got.Payload))
		}

		config.Sarama.Producer.MaxMessageBytes = 1 << 20
		wantRefused(t, send(t, sender(config), append(records(topic, 1, 2<<20), records(topic, 1, 1)...)), 0)
	})
}

func TestRecordPastTheBrokersRequestLimitIsRefused(t *testing.T) {
	t.Parallel()
	settings := map[string]string{"socket.request.max.bytes": "200000"}
	cluster := testharness.FakeKafka(t, kfake.BrokerConfigs(settings))
	if testharness.Kafka(t).Fake == nil { // Only the real one also enforces it.
		cluster = testharness.RealKafka(t, testharness.KafkaOptions{Settings: settings})
	}
	sent := records(cluster.Topic(t, 3, nil), 100, 20_000)
	sent[5].Event.Payload = make([]byte, 300_000)
	wantRefused(t, send(t, newPublisher(t, configFor(cluster.Brokers())), sent), 5)
}

func TestBrokerThatWillNotTellItsLimitIsStillUsed(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t)
	topic, config := cluster.Topic(t, 1, nil), configFor(cluster.Brokers())
	cluster.Fake.ControlKey(kmsg.DescribeConfigs.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.Fake.KeepControl()
		return nil, errors.New("cut the connection"), true
	})
	confirm(t, newPublisher(t, config), records(topic, 1, 1))
	config.Sarama.Version = sarama.V1_0_0_0 // Too old to ask.
	confirm(t, newPublisher(t, config), records(topic, 1, 1))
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
