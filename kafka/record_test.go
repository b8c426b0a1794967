package kafka_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	wmkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/bridge/watermillkafka"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

func fullEvent() outbox.Event {
	return outbox.Event{
		Aggregate: outbox.Aggregate{Type: "order", ID: "é-7"}, Type: "Paid", Version: 12, ID: "e12", PreviousID: "e11", Outbox: "0123456789abcdef",
		Payload: []byte("{\"a\":1e2,\"a\":\"\\u0000\"}\x00\xff"), Headers: map[string]string{"Trace": ""},
		CreatedAt: time.Date(2020, 1, 2, 3, 4, 5, 6000, time.UTC),
	}
}

// eachPath runs a test on Send and on Publish.
func eachPath(t *testing.T, test func(t *testing.T, sender func(kafka.Config) publish.Sender)) {
	t.Parallel()
	t.Run("Send", func(t *testing.T) {
		test(t, func(c kafka.Config) publish.Sender { return newPublisher(t, c) })
	})
	t.Run("Publish", func(t *testing.T) {
		test(t, func(c kafka.Config) publish.Sender {
			return publish.SenderOf(struct{ message.Publisher }{newPublisher(t, c)})
		})
	})
}

func TestRecordsFollowTheContract(t *testing.T) {
	eachPath(t, func(t *testing.T, sender func(kafka.Config) publish.Sender) {
		cluster := testharness.Kafka(t)
		topic, p := cluster.Topic(t, 1, nil), sender(configFor(cluster.Brokers()))
		event, bare := fullEvent(), fullEvent()
		bare.Payload = nil
		confirm(t, p, []publish.Record{{Topic: topic, Event: &event}})
		confirm(t, p, []publish.Record{{Topic: topic, Event: &bare}})

		stored := cluster.Records(t, topic)
		got := []string{string(stored[0].Key), string(stored[0].Value)}
		for _, h := range stored[0].Headers {
			got = append(got, h.Key+"="+string(h.Value))
		}
		want := []string{
			"é-7", string(event.Payload), "_watermill_message_uuid=e12", "aggregate_type=order", "aggregate_id=é-7",
			"aggregate_version=12", "event_type=Paid", "created_at=2020-01-02T03:04:05.000006Z", "previous_id=e11", "inorder_outbox=0123456789abcdef", "Trace=",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		if stored[0].Timestamp.Year() == 2020 {
			t.Error("the record is as old as its event, so retention may delete it on arrival")
		}
		if value := stored[1].Value; value == nil || len(value) > 0 {
			t.Errorf("a nil payload became %#v, want empty", value)
		}
	})
}

func TestKeysArePartitionedAsJavaDoesUnlessConfigured(t *testing.T) {
	eachPath(t, func(t *testing.T, sender func(kafka.Config) publish.Sender) {
		const partitions, keys = 7, 300
		cluster := testharness.Kafka(t)
		check := func(config kafka.Config, want func(*kgo.Record) int) {
			topic := cluster.Topic(t, partitions, nil)
			sent := records(topic, keys, 1)
			for i, r := range sent {
				r.Event.Aggregate.ID = fmt.Sprint(i, strings.Repeat("ÿ", i%5))
			}
			confirm(t, sender(config), sent)
			stored := cluster.Records(t, topic)
			if len(stored) != keys {
				t.Fatalf("%d records stored", len(stored))
			}
			for _, r := range stored {
				if int(r.Partition) != want(r) {
					t.Fatalf("key %q is in partition %d, want %d", r.Key, r.Partition, want(r))
				}
			}
		}
		config := configFor(cluster.Brokers())
		by := func(other sarama.PartitionerConstructor) func(*kgo.Record) int {
			return func(r *kgo.Record) int {
				id, _ := other("").Partition(&sarama.ProducerMessage{Key: sarama.ByteEncoder(r.Key)}, partitions)
				return int(id)
			}
		}
		check(config, by(sarama.NewMurmur2Partitioner))
		config.Partitioner = kafka.SaramaPartitioner
		check(config, by(sarama.NewHashPartitioner))
	})
}

func wantEvent(t *testing.T, msg *message.Message, want outbox.Event) {
	t.Helper()
	got, err := outbox.FromMessage(msg)
	must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	msg.Ack()
}

func TestStockSubscriberReadsOurMessages(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	topic, event := cluster.Topic(t, 1, nil), fullEvent()
	confirm(t, newPublisher(t, configFor(cluster.Brokers())), []publish.Record{{Topic: topic, Event: &event}})

	stock, err := wmkafka.NewSubscriber(wmkafka.SubscriberConfig{
		Brokers: cluster.Brokers(), Unmarshaler: wmkafka.DefaultMarshaler{}, ConsumerGroup: rand.Text(),
		OverwriteSaramaConfig: watermillkafka.DefaultSarama(),
	}, nil)
	must(t, err)
	defer func() { must(t, stock.Close()) }()
	wantEvent(t, receive(t, listen(t, stock, topic)), event)
}

func TestSubscriberReadsAStockPublisher(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	topic, event := cluster.Topic(t, 1, nil), fullEvent()
	stock, err := wmkafka.NewPublisher(wmkafka.PublisherConfig{
		Brokers: cluster.Brokers(), Marshaler: wmkafka.DefaultMarshaler{}, OverwriteSaramaConfig: watermillkafka.DefaultSarama(),
	}, nil)
	must(t, err)
	defer func() { must(t, stock.Close()) }()
	must(t, stock.Publish(topic, event.Message()))
	wantEvent(t, receive(t, listen(t, newSubscriber(t, configFor(cluster.Brokers()), rand.Text()), topic)), event)
}
