package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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
	message.Subscriber
	t       *testing.T
	cluster *testharness.Cluster
}

func (c topicCreator) SubscribeInitialize(topic string) error {
	if err := c.cluster.CreateTopic(c.t.Context(), topic, 1, nil); !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	return nil
}

// lastWaits holds back the last message of the suite's reconnect test. The suite notes a message as
// sent only after Publish returns, and compares as soon as the last arrives, which can be sooner.
type lastWaits struct {
	*kafka.Publisher
	*kafka.Subscriber
	confirmed atomic.Int64
}

const reconnectMessages = 10_000

func (l *lastWaits) Publish(topic string, messages ...*message.Message) error {
	err := l.Publisher.Publish(topic, messages...)
	if err == nil {
		l.confirmed.Add(1)
	}
	return err
}

func (l *lastWaits) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	in, err := l.Subscriber.Subscribe(ctx, topic)
	out, seen := make(chan *message.Message), map[string]bool{}
	go func() {
		defer close(out)
		for msg := range in {
			if seen[msg.UUID] = true; len(seen) == reconnectMessages {
				for all := false; !all && msg.Context().Err() == nil; time.Sleep(time.Second) {
					all = l.confirmed.Load() == reconnectMessages
				}
			}
			select {
			case out <- msg:
			case <-msg.Context().Done():
			}
		}
	}()
	return out, err
}

func (l *lastWaits) Close() error { return errors.Join(l.Publisher.Close(), l.Subscriber.Close()) }

func TestWatermillSuite(t *testing.T) {
	t.Parallel()
	for _, inFlight := range []int{1, 64} {
		t.Run(fmt.Sprint("MaxInFlight=", inFlight), func(t *testing.T) {
			t.Parallel()
			run, restarting := rand.Text(), newFaultyKafka(t, 1)
			inGroup := func(t *testing.T, group string) (message.Publisher, message.Subscriber) {
				cluster := testharness.Kafka(t)
				reconnects := strings.Contains(t.Name(), "TestReconnect")
				if reconnects {
					cluster = restarting.Cluster
				} else if strings.Contains(t.Name(), "ReceivesOldMessages") {
					group = rand.Text() // In Kafka a new reader is a new group.
				}
				config := configFor(cluster.Brokers())
				config.MaxInFlight = inFlight
				p, s := newPublisher(t, config), newSubscriber(t, config, run+group)
				if reconnects {
					last := &lastWaits{Publisher: p, Subscriber: s}
					return last, topicCreator{last, t, cluster}
				}
				return p, topicCreator{s, t, cluster}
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
