package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

func TestUnfitCloudEventsSettingsAreRefused(t *testing.T) {
	t.Parallel()
	for settings, field := range map[kafka.CloudEvents]string{
		{Source: "my shop"}:                     "CloudEvents.Source",
		{Source: "%zz"}:                         "CloudEvents.Source",
		{ContentType: "application/json"}:       "CloudEvents.Source",
		{Source: "/shop", ContentType: "a/b/c"}: "CloudEvents.ContentType",
	} {
		_, err := kafka.NewPublisher(kafka.Config{Brokers: []string{"localhost:9092"}, CloudEvents: settings})
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%+v: got %v, want an error that names %s", settings, err, field)
		}
	}
}

func TestAMarkerIsACloudEventWithNoDataAndSoNoContentType(t *testing.T) {
	eachPath(t, func(t *testing.T, sender func(kafka.Config) publish.Sender) {
		cluster := testharness.Kafka(t)
		config, topic := configFor(cluster.Brokers()), cluster.Topic(t, 1, nil)
		config.CloudEvents = kafka.CloudEvents{Source: "/shop", ContentType: "application/protobuf"}
		sent, p := records(topic, 3, 0), sender(config) // The first is an event whose data is empty.
		sent[1].Event.Type, sent[2].Event.Type = outbox.Skipped, outbox.Skipped
		sent[2].Event.Headers = map[string]string{"Content-Type": "text/plain"}
		for one := range slices.Chunk(sent, 1) {
			confirm(t, p, one)
		}
		var got []string
		for _, r := range cluster.Records(t, topic) {
			for _, h := range r.Headers {
				if h.Key == "ce_type" || strings.EqualFold(h.Key, "content-type") {
					got = append(got, fmt.Sprint(r.Offset, " ", string(h.Value)))
				}
			}
		}
		slices.Sort(got)
		if diff := cmp.Diff([]string{"0 Placed", "0 application/protobuf", "1 inorder:skipped", "2 inorder:skipped"}, got); diff != "" {
			t.Error(diff)
		}
	})
}
