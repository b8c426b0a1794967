package kafka_test

import (
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
)

func wantErrorNaming(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error naming %q", err, text)
	}
}

func TestSettingsThatBreakAPromiseAreRefusedByName(t *testing.T) {
	t.Parallel()
	for field, spoil := range map[string]func(*sarama.Config){
		"Version":                            func(c *sarama.Config) { c.Version = sarama.V0_10_2_0 },
		"Metadata.RefreshFrequency":          func(c *sarama.Config) { c.Metadata.RefreshFrequency = 0 },
		"Net.ReadTimeout":                    func(c *sarama.Config) { c.Net.ReadTimeout = 0 },
		"Producer.RequiredAcks":              func(c *sarama.Config) { c.Producer.RequiredAcks = sarama.WaitForLocal },
		"Producer.Partitioner":               func(c *sarama.Config) { c.Producer.Partitioner = sarama.NewRoundRobinPartitioner },
		"Producer.Transaction.ID":            func(c *sarama.Config) { c.Producer.Transaction.ID = "t" },
		"Consumer.Offsets.Initial":           func(c *sarama.Config) { c.Consumer.Offsets.Initial = sarama.OffsetNewest },
		"Consumer.Offsets.AutoCommit.Enable": func(c *sarama.Config) { c.Consumer.Offsets.AutoCommit.Enable = false },
		"Consumer.Fetch.Max":                 func(c *sarama.Config) { c.Consumer.Fetch.Max = 1 << 20 },
		"Consumer.Group.Rebalance.GroupStrategies": func(c *sarama.Config) {
			c.Consumer.Group.Rebalance.GroupStrategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
		},
	} {
		config := configFor(testharness.Kafka(t).Brokers())
		spoil(config.Sarama)
		if !strings.HasPrefix(field, "Consumer") {
			_, err := kafka.NewPublisher(config)
			wantErrorNaming(t, err, field)
		}
		if !strings.HasPrefix(field, "Producer") {
			_, err := kafka.NewSubscriber(config, "group")
			wantErrorNaming(t, err, field)
		}
	}
}

func TestBadBrokersAndNamesAreExplained(t *testing.T) {
	t.Parallel()
	for brokers, want := range map[string]string{
		", ,\r\n,":                     "at least one",
		"127.0.0.1":                    "not host:port",
		":9092":                        "not host:port",
		"127.0.0.1:kafka":              "needs a port",
		"127.0.0.1:99999":              "needs a port",
		"tcp://me:secret@127.0.0.1:90": "is a URL",
	} {
		_, err := kafka.NewPublisher(kafka.Config{Brokers: []string{brokers}})
		if wantErrorNaming(t, err, want); err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%v shows a password", err)
		}
	}
	config := configFor(testharness.Kafka(t).Brokers())
	_, err := kafka.NewSubscriber(config, " ")
	wantErrorNaming(t, err, "group")
	_, err = newSubscriber(t, config, "group").Subscribe(t.Context(), "a b")
	wantErrorNaming(t, err, `topic "a b"`)
	wantErrorNaming(t, send(t, newPublisher(t, config), records("", 1, 1))[0], `topic ""`)
	config.MaxInFlight = -1
	_, err = kafka.NewSubscriber(config, "group")
	wantErrorNaming(t, err, "MaxInFlight")
}

func TestBrokersAreTakenAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	typed := []string{"", " " + strings.Join(cluster.Brokers(), ", ") + ",\r\n"}
	confirm(t, newPublisher(t, kafka.Config{Brokers: typed}), records(cluster.Topic(t, 1, nil), 1, 1))
}

func TestSaramaSettingsAreUsedButNotModified(t *testing.T) {
	t.Parallel()
	cluster := testharness.FakeKafka(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "pw"), kfake.SeedTopics(1, "orders"))
	config := configFor(cluster.Brokers())
	config.Sarama.Producer.Compression = sarama.CompressionZSTD
	sasl := &config.Sarama.Net.SASL
	sasl.Enable, sasl.User, sasl.Password = true, "me", "pw"

	sent := records("orders", 3, 100)
	confirm(t, newPublisher(t, config), sent)
	if got := receive(t, subscribe(t, newSubscriber(t, config, "group"), "orders")); got.UUID != sent[0].Event.ID {
		t.Errorf("got %s first", got.UUID)
	}
	if c := config.Sarama; !c.Metadata.Full || !c.Metadata.AllowAutoTopicCreation || c.Net.Proxy.Enable || sasl.Mechanism != "" {
		t.Error("the caller's settings were modified")
	}

	sasl.Password = "wrong"
	wantOutage(t, send(t, newPublisher(t, config), sent))
}
