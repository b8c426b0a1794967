package testharness_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/testharness"
)

var check = testharness.NoError

func produce(t *testing.T, c *testharness.Cluster, topic string, partition int32, value string) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Brokers()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	check(t, err)
	defer client.Close()
	record := &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value)}
	check(t, client.ProduceSync(t.Context(), record).FirstErr())
}

func wantValues(t *testing.T, c *testharness.Cluster, topic string, want map[int32][]string) {
	t.Helper()
	got := map[int32][]string{}
	for _, r := range c.Records(t, topic) {
		got[r.Partition] = append(got[r.Partition], string(r.Value))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("records by partition (-want +got):\n%s", diff)
	}
}

func TestTopicIsCreatedGrownAndReadBack(t *testing.T) {
	t.Parallel()
	kafka := testharness.Kafka(t)
	topic := kafka.Topic(t, 2, map[string]string{"retention.ms": "3600000"})
	wantValues(t, kafka, topic, map[int32][]string{})

	produce(t, kafka, topic, 0, "a")
	produce(t, kafka, topic, 0, "b")
	kafka.Grow(t, topic, 4)
	produce(t, kafka, topic, 3, "c")
	wantValues(t, kafka, topic, map[int32][]string{0: {"a", "b"}, 3: {"c"}})
}
