package watermillkafka_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/bridge/watermillkafka"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/subscribe"
)

var (
	_ publish.Cluster  = (*watermillkafka.Publisher)(nil)
	_ subscribe.Member = (*watermillkafka.Subscriber)(nil)

	quiet = slog.New(slog.DiscardHandler)
)

func TestMain(m *testing.M) {
	// Each check starts brokers, relays and a consumer. The command line can still ask for more.
	testharness.SetFlag("rapid.checks", 6)
	testharness.Main(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var check = testharness.NoError

func newPublisher(t testharness.TB, cluster *testharness.Cluster) *watermillkafka.Publisher {
	p := must(watermillkafka.NewPublisher(watermillkafka.Config{Brokers: cluster.Brokers(), Logger: quiet}))
	t.Cleanup(func() { check(t, p.Close()) })
	return p
}

func TestItsRecordsAreThoseOfPackageKafka(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	ours := must(kafka.NewPublisher(kafka.Config{Brokers: cluster.Brokers()}))
	defer ours.Close()
	written := func(p message.Publisher) (lines []string) {
		topic := cluster.Topic(t, 7, nil)
		for i := range 50 {
			e := outbox.Event{
				Aggregate: outbox.Aggregate{Type: "order", ID: fmt.Sprint("é", i)}, Type: "Paid", Version: 2, ID: fmt.Sprint("e", i),
				PreviousID: "e", Outbox: "0123456789abcdef", Payload: make([]byte, i), Headers: map[string]string{"Trace": ""}, CreatedAt: time.Unix(1e9, 6000),
			}
			check(t, p.Publish(topic, e.Message()))
		}
		plain := message.NewMessage("no event", nil)
		plain.Metadata.Set(outbox.HeaderAggregateID, "7")
		check(t, p.Publish(topic, plain))
		for _, r := range cluster.Records(t, topic) {
			slices.SortFunc(r.Headers, func(a, b kgo.RecordHeader) int { return strings.Compare(a.Key, b.Key) })
			lines = append(lines, fmt.Sprintf("%d %s %#v %q", r.Partition, r.Key, r.Value, r.Headers))
		}
		return slices.Sorted(slices.Values(lines))
	}
	if diff := cmp.Diff(written(ours), written(newPublisher(t, cluster))); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyAMessageThatIsTooLargeAloneIsRefused(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	topic, p := cluster.Topic(t, 1, map[string]string{"max.message.bytes": "10000"}), newPublisher(t, cluster)
	var all sync.WaitGroup
	for size := 3000; size <= 10_000; size += 250 {
		all.Go(func() {
			if err := p.Publish(topic, message.NewMessage("id", make([]byte, size))); errors.Is(err, publish.ErrRefused) != (size == 10_000) {
				t.Errorf("%d bytes: %v", size, err)
			}
		})
	}
	all.Wait()
}

func TestItTellsItsClusterAndCreatesNoTopic(t *testing.T) {
	t.Parallel()
	p := newPublisher(t, testharness.FakeKafka(t, kfake.ClusterID("east"), kfake.AllowAutoTopicCreation()))
	if id := must(p.ClusterID(t.Context())); id != "east" {
		t.Errorf("cluster %q", id)
	}
	if err := p.Publish("typo", message.NewMessage("id", nil)); !errors.Is(err, publish.ErrNoTopic) {
		t.Errorf("got %v", err)
	}
}

func TestSettingsThatBreakAPromiseAreRefusedByName(t *testing.T) {
	t.Parallel()
	for field, spoil := range map[string]func(*sarama.Config){
		"Version":                   func(c *sarama.Config) { c.Version = sarama.V0_10_2_0 },
		"Metadata.RefreshFrequency": func(c *sarama.Config) { c.Metadata.RefreshFrequency = 0 },
		"Net.ReadTimeout":           func(c *sarama.Config) { c.Net.ReadTimeout = 0 },
		"Producer.RequiredAcks":     func(c *sarama.Config) { c.Producer.RequiredAcks = sarama.WaitForLocal },
		"Producer.Partitioner":      func(c *sarama.Config) { c.Producer.Partitioner = sarama.NewRoundRobinPartitioner },
		"Producer.Transaction.ID":   func(c *sarama.Config) { c.Producer.Transaction.ID = "t" },
		"Consumer.Offsets.Initial":  func(c *sarama.Config) { c.Consumer.Offsets.Initial = sarama.OffsetNewest },
		"Consumer.IsolationLevel":   func(c *sarama.Config) { c.Consumer.IsolationLevel = sarama.ReadUncommitted },
		"Consumer.Fetch.Max":        func(c *sarama.Config) { c.Consumer.Fetch.Max = 1 << 20 },
	} {
		config := watermillkafka.Config{Brokers: []string{"127.0.0.1:1"}, Sarama: watermillkafka.DefaultSarama()}
		spoil(config.Sarama)
		_, publisherErr := watermillkafka.NewPublisher(config)
		_, subscriberErr := watermillkafka.NewSubscriber(config, "group")
		if strings.Count(fmt.Sprint(publisherErr, subscriberErr), field) != 2 {
			t.Errorf("got %v and %v, want errors that name %s", publisherErr, subscriberErr, field)
		}
	}
}

func TestOnlyThoseWhoAskForItLinkSarama(t *testing.T) {
	t.Parallel()
	deps := must(exec.CommandContext(t.Context(), "go", "list", "-deps", "../../cmd/inorder", "../../kafka", "..").Output())
	if strings.Contains(string(deps), "sarama") {
		t.Error("the command, kafka or bridge links sarama")
	}
}
