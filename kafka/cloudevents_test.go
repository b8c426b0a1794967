package kafka_test

import (
	"strings"
	"testing"

	"github.com/inorder/inorder/kafka"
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
