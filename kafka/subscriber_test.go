package kafka_test

import (
	"crypto/rand"
	"errors"
	"slices"
	"testing"
	"time"

	wmkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/publish"
)

func receiveOffset(t *testing.T, messages <-chan *message.Message, want int) *message.Message {
	t.Helper()
	msg := receive(t, messages)
	if got, ok := wmkafka.MessagePartitionOffsetFromCtx(msg.Context()); !ok || got != int64(want) {
		t.Fatalf("got offset %d, want %d", got, want)
	}
	return msg
}

// receiveAll acks messages until it has seen all that were sent.
func receiveAll(t *testing.T, messages <-chan *message.Message, sent []publish.Record) {
	t.Helper()
	owed := map[string]bool{}
	for _, r := range sent {
		owed[r.Event.ID] = true
	}
	for len(owed) > 0 {
		msg := receive(t, messages)
		delete(owed, msg.UUID)
		msg.Ack()
	}
}

func wantSilence(t *testing.T, messages <-chan *message.Message) {
	t.Helper()
	select {
	case msg := <-messages:
		t.Fatalf("%s was delivered", msg.UUID)
	case <-time.After(300 * time.Millisecond):
	}
}

// filled returns a topic of one partition that holds n records.
func filled(t *testing.T, n, payloadBytes int) (config kafka.Config, topic string) {
	cluster := testharness.Kafka(t)
	config, topic = configFor(cluster.Brokers()), cluster.Topic(t, 1, nil)
	confirm(t, newPublisher(t, config), records(topic, n, payloadBytes))
	return config, topic
}

func TestOneMessageIsInFlightByDefault(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 2, 1)
	messages := listen(t, newSubscriber(t, config, topic), topic)
	first := receiveOffset(t, messages, 0)
	wantSilence(t, messages)
	first.Nack()
	receiveOffset(t, messages, 0).Ack()
	receiveOffset(t, messages, 1)
}

func TestManyInFlightCommitsOnlyContiguousAcks(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 20, 1)
	config.MaxInFlight = 10
	s := newSubscriber(t, config, topic)
	messages := listen(t, s, topic)
	var held []*message.Message
	for offset := range 10 {
		held = append(held, receiveOffset(t, messages, offset))
	}
	held[5].Nack() // While older ones are unanswered.
	receiveOffset(t, messages, 5).Ack()
	for _, offset := range []int{9, 8, 7, 6, 4, 2, 1} {
		held[offset].Ack()
	}
	wantSilence(t, messages)
	held[0].Ack()
	for offset := 10; offset < 13; offset++ {
		receiveOffset(t, messages, offset).Ack()
	}
	wantSilence(t, messages)

	must(t, s.Close())
	receiveOffset(t, listen(t, newSubscriber(t, config, topic), topic), 3)
}

func TestAckJustBeforeCloseIsCommitted(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 5, 1)
	for offset := range 5 {
		s := newSubscriber(t, config, topic)
		receiveOffset(t, listen(t, s, topic), offset).Ack()
		must(t, s.Close())
	}
}

func TestBytesInFlightAreBounded(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 21, 900_000)
	config.MaxInFlight = 1000
	messages := listen(t, newSubscriber(t, config, topic), topic)
	first := receiveOffset(t, messages, 0)
	for offset := 1; offset < 18; offset++ { // 16 MiB.
		receiveOffset(t, messages, offset)
	}
	wantSilence(t, messages)
	first.Ack()
	receiveOffset(t, messages, 18)
}

func TestForeignRecordsAreDeliveredWithTheirPlace(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	topic := cluster.Topic(t, 2, nil)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Brokers()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer client.Close()
	must(t, client.ProduceSync(t.Context(),
		&kgo.Record{Topic: topic, Partition: 1},
		&kgo.Record{Topic: topic, Partition: 1, Key: []byte("k"), Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "null"}}},
	).FirstErr())

	messages := listen(t, newSubscriber(t, configFor(cluster.Brokers()), topic), topic)
	null := receiveOffset(t, messages, 0)
	null.Ack()
	empty := receiveOffset(t, messages, 1)
	if null.Payload != nil || null.UUID != "" || empty.Payload == nil || len(empty.Payload) > 0 {
		t.Errorf("got %#v and %#v, want nil and empty", null.Payload, empty.Payload)
	}
	partition, _ := wmkafka.MessagePartitionFromCtx(empty.Context())
	key, _ := wmkafka.MessageKeyFromCtx(empty.Context())
	at, _ := wmkafka.MessageTimestampFromCtx(empty.Context())
	if partition != 1 || string(key) != "k" || at.IsZero() {
		t.Errorf("partition %d, key %q, time %v", partition, key, at)
	}
}

func TestSubscriberWaitsForItsTopicAndReadsAddedPartitionsFromTheStart(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	config, topic := configFor(cluster.Brokers()), rand.Text()
	messages := listen(t, newSubscriber(t, config, topic), topic)
	wantSilence(t, messages)
	must(t, cluster.CreateTopic(t.Context(), topic, 3, nil))
	roundTrip := func() {
		sent := records(topic, 60, 1)
		confirm(t, newPublisher(t, config), sent)
		receiveAll(t, messages, sent)
	}
	roundTrip()
	cluster.Grow(t, topic, 6)
	roundTrip()
}

func TestSubscriberCreatesNoTopic(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t, kfake.AllowAutoTopicCreation())
	lookups := cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Count: -1, Observe: true})
	listen(t, newSubscriber(t, configFor(cluster.Brokers()), "group"), "typo")
	testharness.Eventually(t, "it has asked twice", func() bool { return lookups.Hits() > 1 })
	if cluster.Fake.TopicInfo("typo") != nil {
		t.Error("the topic was created")
	}
}

func TestSubscriberSurvivesBrokerRestarts(t *testing.T) {
	t.Parallel()
	cluster := newFaultyKafka(t, 1)
	config, topic, broker := configFor(cluster.Brokers()), cluster.topicOn(t, 0), cluster.brokers[0]
	broker.stop()
	messages := listen(t, newSubscriber(t, config, topic), topic)
	for range 2 {
		time.Sleep(time.Second) // The outage outlasts the client's own retries.
		broker.restart()
		sent := records(topic, 10, 1)
		confirm(t, newPublisher(t, config), sent)
		receiveAll(t, messages, sent)
		broker.stop()
	}
}

func TestRecreatedTopicIsCommittedFromItsStart(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t, kfake.SeedTopics(1, "orders"))
	config := configFor(cluster.Brokers())
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Brokers()...))
	must(t, err)
	defer client.Close()
	var stale kadm.Offsets
	stale.AddOffset("orders", 0, 50, -1)
	must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), "group", stale))

	p, s := newPublisher(t, config), newSubscriber(t, config, "group")
	confirm(t, p, records("orders", 2, 1))
	receiveOffset(t, listen(t, s, "orders"), 0).Ack()
	must(t, s.Close())
	confirm(t, p, records("orders", 60, 1))
	receiveOffset(t, listen(t, newSubscriber(t, config, "group"), "orders"), 1)
}

func TestRebalanceCompletesWhileAHandlerFailsOrHangs(t *testing.T) {
	t.Parallel()
	for name, handle := range map[string]func(*message.Message){
		"nacks": func(msg *message.Message) { msg.Nack() },
		"hangs": func(*message.Message) {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testharness.Kafka(t)
			config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 2, nil)
			config.Options = append(config.Options, kgo.RebalanceTimeout(5*testharness.Patience)) // The broker must not be what ends it.
			sent := records(topic, 20, 1)
			confirm(t, newPublisher(t, config), sent)
			sick := newSubscriber(t, config, topic)
			sickMessages := listen(t, sick, topic)
			held := []*message.Message{receive(t, sickMessages), receive(t, sickMessages)} // One of each partition.
			handle(held[0])
			handle(held[1])
			go func() {
				for msg := range sickMessages {
					handle(msg)
				}
			}()

			messages := listen(t, newSubscriber(t, config, topic), topic)
			moved := receive(t, messages)
			moved.Nack()
			receive(t, held[slices.IndexFunc(held, func(msg *message.Message) bool { return msg.UUID == moved.UUID })].Context().Done())
			must(t, sick.Close())
			receiveAll(t, messages, sent)
		})
	}
}

func TestSubscriberClosesThoughTheBrokerNeverAnswers(t *testing.T) {
	t.Parallel()
	cluster := newFaultyKafka(t, 1)
	config, topic := configFor(cluster.Brokers(), patient), cluster.topicOn(t, 0)
	confirm(t, newPublisher(t, config), records(topic, 1, 1))
	s := newSubscriber(t, config, topic)
	messages := listen(t, s, topic)
	msg := receive(t, messages)
	cluster.brokers[0].hung.Store(true)
	msg.Ack()
	for range 100 {
		listen(t, s, topic)
	}
	closed := make(chan error)
	go func() { closed <- s.Close() }()
	must(t, receive(t, closed))
	if _, err := s.Subscribe(t.Context(), topic); !errors.Is(err, kafka.ErrClosed) || receive(t, messages) != nil {
		t.Errorf("after Close: %v", err)
	}
}

func TestContextEndsWithItsAckThoughOlderMessagesAreUnanswered(t *testing.T) {
	t.Parallel()
	config, topic := filled(t, 2, 1)
	config.MaxInFlight = 2
	messages := listen(t, newSubscriber(t, config, topic), topic)
	older, newer := receiveOffset(t, messages, 0), receiveOffset(t, messages, 1)
	newer.Ack()
	testharness.Eventually(t, "the end of the context", func() bool { return newer.Context().Err() != nil })
	must(t, older.Context().Err())
}
