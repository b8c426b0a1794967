package kafka_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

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
	for name, option := range map[string]kgo.Opt{
		"RequiredAcks":                        kgo.RequiredAcks(kgo.LeaderAck()),
		"RecordPartitioner":                   kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		"transactional ID":                    kgo.TransactionalID("t"),
		"ManualFlushing":                      kgo.ManualFlushing(),
		"MaxProduceRequestsInflightPerBroker": kgo.MaxProduceRequestsInflightPerBroker(5),
		"RecordDeliveryTimeout":               kgo.RecordDeliveryTimeout(time.Minute),
		"AllowAutoTopicCreation":              kgo.AllowAutoTopicCreation(),
		"ConsumeStartOffset":                  kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()),
		"ConsumeResetOffset":                  kgo.ConsumeResetOffset(kgo.RewindOffset(time.Hour)),
		"FetchIsolationLevel":                 kgo.FetchIsolationLevel(kgo.ReadUncommitted()),
		"autocommit":                          kgo.GreedyAutoCommit(),
		"ConsumerGroup":                       kgo.ConsumerGroup("other"),
		"ConsumeTopics":                       kgo.ConsumeTopics("other"),
		"InstanceID":                          kgo.InstanceID("pod-1"),
		"revoked":                             kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) {}),
		"request timeout":                     kgo.RequestTimeoutOverhead(30),
	} {
		config := configFor(testharness.Kafka(t).Brokers(), option)
		_, err := kafka.NewPublisher(config)
		wantErrorNaming(t, err, name)
		_, err = kafka.NewSubscriber(config, "group")
		wantErrorNaming(t, err, name)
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

func TestOptionsReachTheClient(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	config, topic := configFor(cluster.Brokers(), kgo.ProducerBatchCompression(kgo.ZstdCompression())), cluster.Topic(t, 1, nil)
	sent := records(topic, 3, 1000)
	confirm(t, newPublisher(t, config), sent)
	if codec := cluster.Records(t, topic)[0].Attrs.CompressionType(); kgo.CompressionCodecType(codec) != kgo.CodecZstd {
		t.Errorf("compression %d, want zstd", codec)
	}
	receiveAll(t, listen(t, newSubscriber(t, config, topic), topic), sent)
}
