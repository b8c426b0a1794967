package relay_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
)

// startKafka runs a relay that sends orders to a topic.
func (f *fixture) startKafka(brokers []string, topic string) (stop func()) {
	f.t.Helper()
	publisher, err := kafka.NewPublisher(kafka.Config{Brokers: brokers, Logger: f.logger()})
	f.check(err)
	f.t.Cleanup(func() { f.check(publisher.Close()) })
	_, stopRelay := f.run(f.Pool, publisher, relay.Config{Topics: map[string]string{"order": topic}})
	return func() { stopRelay(); f.check(publisher.Close()) }
}

// read returns a topic's events as another Kafka client sees them.
func (f *fixture) read(cluster *testharness.Cluster, topic string) (events []outbox.Event) {
	f.t.Helper()
	for _, record := range cluster.Records(f.t, topic) {
		msg := message.NewMessage("", record.Value)
		for _, header := range record.Headers {
			msg.Metadata[header.Key] = string(header.Value)
		}
		msg.UUID = msg.Metadata[outbox.HeaderID]
		e, err := outbox.FromMessage(msg)
		f.check(err)
		events = append(events, e)
	}
	return events
}

func (f *fixture) drainKafka(cluster *testharness.Cluster, topic string) inordertest.Report {
	f.t.Helper()
	return f.drainInto(func() []outbox.Event { return f.read(cluster, topic) })
}

func TestKafkaGetsPayloadsByteForByte(t *testing.T) {
	f := newFixture(t)
	cluster := testharness.Kafka(t)
	topic := cluster.Topic(t, 1, nil)
	largest := make([]byte, 1_000_000)
	_, _ = rand.Read(largest)
	payloads := [][]byte{[]byte(`{"a":1, "a":2}`), []byte(`1e2`), []byte(`"\u0000"`), {0, 255, 254}, {}, nil, largest}
	tx := f.begin()
	for _, payload := range payloads {
		_, err := outbox.Outbox{Schema: f.Schema}.Append(t.Context(), tx,
			outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: "a"}, Type: "E", Payload: payload})
		f.check(err)
	}
	f.check(tx.Commit(t.Context()))
	f.startKafka(cluster.Brokers(), topic)
	f.drainKafka(cluster, topic)
	for _, e := range f.read(cluster, topic) {
		if want := payloads[e.Version-1]; e.Payload == nil || !bytes.Equal(e.Payload, want) {
			t.Errorf("payload %.20q arrived as %.20q (null: %t)", want, e.Payload, e.Payload == nil)
		}
	}
}

func TestKafkaKeepsOrderWhileLeadersMoveAndConnectionsDrop(t *testing.T) {
	f := newFixture(t)
	cluster := testharness.FakeKafka(t, kfake.NumBrokers(3))
	topic := cluster.Topic(t, 3, nil)
	const produceKey = 0
	requests := 0
	cluster.Fake.ControlKey(produceKey, func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.Fake.KeepControl()
		switch requests++; requests % 50 {
		case 10:
			go cluster.Fake.ShufflePartitionLeaders()
		case 35:
			return nil, errDown, true // drops the connection
		}
		return nil, nil, false
	})
	f.appendMany("order", 1, 500)
	f.startKafka(cluster.Brokers(), topic)
	f.startKafka(cluster.Brokers(), topic)
	f.drainKafka(cluster, topic)
}

func TestKafkaMakesADeadLetterOnlyOfTheEventThatIsTooLargeAlone(t *testing.T) {
	f := newFixture(t)
	cluster := testharness.Kafka(t)
	topic := cluster.Topic(t, 1, map[string]string{"max.message.bytes": "10000"})
	for id := range 40 {
		payload := make([]byte, 4000)
		if id == 20 {
			payload = make([]byte, 12_000)
		}
		_, _ = rand.Read(payload)
		f.exec(`SELECT append('order', $1, 'E', $2)`, fmt.Sprint(id), payload)
	}
	f.startKafka(cluster.Brokers(), topic)
	f.awaitSQL(`SELECT coalesce(array_agg(aggregate_id || ' ' || reason) = '{20 dead_letter}', false) FROM holds`)
	f.awaitSQL(`SELECT count(*) = 39 FROM cursors`)
}

func TestKafkaTopicThatAppearsLaterFreesItsAggregates(t *testing.T) {
	f := newFixture(t)
	cluster := testharness.Kafka(t)
	orders, later := cluster.Topic(t, 3, nil), "later-"+f.Schema
	f.load(later, 9000, 1)
	f.appendMany("order", 10, 3)
	f.startKafka(cluster.Brokers(), orders)
	f.awaitSQL(`SELECT count(*) = 10 FROM cursors WHERE next_version = 4`)
	f.awaitSQL(`SELECT count(*) = 9000 FROM holds WHERE reason = 'unavailable' AND attempts = 0`)
	f.awaitSQL(`SELECT count(*) > 0 FROM holds WHERE last_error LIKE '%` + publish.ErrNoTopic.Error() + `%'`)

	f.check(cluster.CreateTopic(t.Context(), later, 3, nil))
	f.drainInto(func() []outbox.Event { return append(f.read(cluster, orders), f.read(cluster, later)...) })
}

// The package's leak check completes this test.
func TestKafkaThatNeverAnswersDoesNotKeepRelaysFromStopping(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t)
	mute := testharness.NewProxy(t, cluster.Brokers()[0])
	mute.Hang()
	var all sync.WaitGroup
	for n := range 25 { // Side by side, since each stop waits for the broker for a while.
		all.Go(func() {
			t.Run(fmt.Sprint(n), func(t *testing.T) {
				f := fixtureOn(t, inordertest.NewDB(t))
				f.appendMany("order", 10, 2)
				for range 4 {
					f.startKafka([]string{mute.Addr()}, "orders")()
				}
				if !f.holds(`SELECT count(*) = 0 FROM cursors`) {
					t.Error("an unconfirmed event counts as sent")
				}
			})
		})
	}
	all.Wait()
}
