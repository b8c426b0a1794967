package kafka_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
)

// topicCreator lets Watermill's suite create its topics.
type topicCreator struct {
	*kafka.Subscriber
	t       *testing.T
	cluster *testharness.Cluster
}

func (c topicCreator) SubscribeInitialize(topic string) error {
	if err := c.cluster.CreateTopic(c.t.Context(), topic, 1, nil); !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	return nil
}

func TestWatermillSuite(t *testing.T) {
	t.Parallel()
	for _, inFlight := range []int{1, 64} {
		t.Run(fmt.Sprint("MaxInFlight=", inFlight), func(t *testing.T) {
			t.Parallel()
			run, restarting := rand.Text(), newFaultyKafka(t, 1)
			inGroup := func(t *testing.T, group string) (message.Publisher, message.Subscriber) {
				cluster := testharness.Kafka(t)
				if strings.Contains(t.Name(), "TestReconnect") {
					cluster = restarting.Cluster
				} else if strings.Contains(t.Name(), "ReceivesOldMessages") {
					group = rand.Text() // In Kafka a new reader is a new group.
				}
				config := configFor(cluster.Brokers())
				config.MaxInFlight = inFlight
				return newPublisher(t, config), topicCreator{newSubscriber(t, config, run+group), t, cluster}
			}
			features := tests.Features{
				ConsumerGroups:                   true,
				Persistent:                       true,
				NewSubscriberReceivesOldMessages: true,
				// To the suite this means that nothing is delivered before the last ack.
				GuaranteedOrder: inFlight == 1,
				// In full, one test nacks the same message 300 times, which is minutes of back-off.
				ForceShort: inFlight == 1,
			}
			if build, _ := debug.ReadBuildInfo(); !slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
				// The suite's own reconnect test has a data race, on the list of what it published.
				features.RestartServiceCommand = restartCommand(t, restarting.brokers[0])
			}
			tests.TestPubSub(t, features, func(t *testing.T) (message.Publisher, message.Subscriber) { return inGroup(t, t.Name()) }, inGroup)
		})
	}
}

// restartCommand returns a command that takes a broker down for a moment.
func restartCommand(t *testing.T, broker *faultyBroker) []string {
	request := filepath.Join(t.TempDir(), "restart")
	var watching sync.WaitGroup
	restarts := 0
	watching.Go(func() {
		for retry.Sleep(t.Context(), 20*time.Millisecond) {
			if os.Remove(request) == nil {
				broker.stop()
				time.Sleep(time.Second)
				broker.restart()
				restarts++
			}
		}
	})
	t.Cleanup(func() {
		watching.Wait()
		t.Logf("the broker restarted %d times", restarts)
	})
	return []string{"touch", request}
}
