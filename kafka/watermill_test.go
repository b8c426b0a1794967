package kafka_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
)

// topicCreator lets Watermill's suite create its topics.
type topicCreator struct {
	*kafka.Subscriber
	t *testing.T
}

func (c topicCreator) SubscribeInitialize(topic string) error {
	if err := testharness.Kafka(c.t).CreateTopic(c.t.Context(), topic, 1, nil); !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	return nil
}

func TestWatermillSuite(t *testing.T) {
	t.Parallel()
	for _, inFlight := range []int{1, 64} {
		t.Run(fmt.Sprint("MaxInFlight=", inFlight), func(t *testing.T) {
			t.Parallel()
			run := rand.Text()
			inGroup := func(t *testing.T, group string) (message.Publisher, message.Subscriber) {
				config := configFor(testharness.Kafka(t).Brokers())
				config.MaxInFlight = inFlight
				return newPublisher(t, config), topicCreator{newSubscriber(t, config, run+group), t}
			}
			tests.TestPubSub(t, tests.Features{
				ConsumerGroups: true,
				Persistent:     true,
				// To the suite this means that nothing is delivered before the last ack.
				GuaranteedOrder: inFlight == 1,
				// In full, one test nacks the same message 300 times, which is minutes of back-off.
				ForceShort: inFlight == 1,
			}, func(t *testing.T) (message.Publisher, message.Subscriber) { return inGroup(t, t.Name()) }, inGroup)
		})
	}
}
