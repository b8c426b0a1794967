package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/subscribe"
)

// Subscriber is a [message.Subscriber] and a [subscribe.Source] on a consumer group. It moves
// past a message only when all before it are acked, and delivers a nacked message again.
type Subscriber struct {
	config  Config
	group   string
	ctx     context.Context // Ends at Close.
	cancel  context.CancelFunc
	running sync.RWMutex // Each subscription shares it.
}

// NewSubscriber returns a subscriber for a group, whose members share the partitions. It connects when it is used.
func NewSubscriber(config Config, group string) (*Subscriber, error) {
	if err := config.resolve(); err != nil {
		return nil, err
	} else if group = strings.TrimSpace(group); group == "" || len(group+config.InstanceID) > 10_000 {
		return nil, errors.New("kafka: the consumer group needs a name, of at most 10,000 bytes with InstanceID")
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &Subscriber{config: config, group: group, ctx: ctx, cancel: cancel}, nil
}

// Group implements [subscribe.Member].
func (s *Subscriber) Group() string { return s.group }

// Subscribe delivers the topic's messages, from the group's offsets or else the oldest, until ctx ends
// or the subscriber is closed. Brokers that are down and a missing topic are logged and waited for.
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return s.SubscribeFrom(ctx, topic, nil)
}

// SubscribeFrom implements [subscribe.Source].
func (s *Subscriber) SubscribeFrom(ctx context.Context, topic string, positions subscribe.Positions) (<-chan *message.Message, error) {
	if err := checkTopic(topic); err != nil {
		return nil, err
	} else if s.ctx.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	unbind, out := context.AfterFunc(s.ctx, cancel), make(chan *message.Message)
	s.running.RLock()
	go func() {
		defer s.running.RUnlock()
		defer close(out)
		defer unbind()
		for again := true; again; again = retry.Sleep(ctx, 250*time.Millisecond) {
			(&member{Subscriber: s, topic: topic, positions: positions, out: out}).run(ctx)
		}
	}()
	return out, nil
}

// Close saves what was acked, leaves the group and closes the channels. It waits a few seconds for brokers, and not for handlers.
func (s *Subscriber) Close() error {
	s.cancel()
	s.running.Lock() // Once the subscriptions have ended.
	defer s.running.Unlock()
	return nil
}

// member is one stay in the group, for one topic. It ends if a position stops
// making sense, so that what became of the records is judged only in locate.
type member struct {
	*Subscriber
	topic     string
	positions subscribe.Positions // Nil if the group's offsets are all there is.
	out       chan<- *message.Message
	client    *kgo.Client
	admin     *kadm.Client
	held      sync.Map   // A *partition by its number.
	saving    sync.Mutex // Guards the partitions' positions.

	retentionMillis, warnedAt atomic.Int64
}

func (m *member) run(ctx context.Context) {
	ctx, leave := context.WithCancel(ctx)
	connected, cut := context.WithCancel(context.WithoutCancel(ctx)) // For long enough to save and say goodbye.
	defer cut()
	context.AfterFunc(ctx, func() { retry.Sleep(connected, brokerTimeout); cut() })
	release := func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { m.release(connected, lost[m.topic]) }
	options := []kgo.Opt{
		kgo.WithContext(connected), kgo.ConsumerGroup(m.group), kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.KeepControlRecords(), // Or a position would never pass a transaction's last offset.
		kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsRevoked(release), kgo.OnPartitionsLost(release),
		kgo.AdjustFetchOffsetsFn(func(joined context.Context, gained map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			m.release(connected, slices.Collect(maps.Keys(gained[m.topic]))) // A rebalance may have cut the last call short.
			for joined.Err() == nil && m.warn(joined, m.locate(joined, ctx, gained[m.topic])) {
				retry.Sleep(joined, time.Second/2)
			}
			return gained, joined.Err()
		}),
	}
	if m.config.InstanceID != "" { // Members of one name would evict each other.
		options = append(options, kgo.InstanceID(m.config.InstanceID+"."+m.topic))
	}
	m.client, _ = m.config.Client(options...) // The settings were checked.
	m.admin = kadm.NewClient(m.client)
	m.client.AddConsumeTopics(m.topic)
	var saver sync.WaitGroup
	saver.Go(func() { m.keepSaving(ctx) })
	for ; ctx.Err() == nil; m.client.AllowRebalance() {
		fetches := m.client.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) {
			m.warn(ctx, err)
			if _, truncated := errors.AsType[*kgo.ErrDataLoss](err); truncated || isAny(err, kerr.OffsetOutOfRange, kerr.UnknownTopicID) {
				leave()
			}
		})
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
			if p, ok := m.held.Load(fetched.Partition); ok && len(fetched.Records) > 0 {
				p.(*partition).enqueue(fetched.Records)
			}
		})
	}
	leave()
	saver.Wait()
	m.client.CloseAllowingRebalance() // It releases the partitions.
}

// warn reports whether there is an error. It logs one in 30 s.
func (m *member) warn(ctx context.Context, err error) bool {
	if now := time.Now().Unix(); err != nil && ctx.Err() == nil && now > m.warnedAt.Load()+30 {
		m.warnedAt.Store(now)
		m.config.Logger.Warn("cannot consume from Kafka; retrying", "group", m.group, "topic", m.topic, "error", err)
	}
	return err != nil
}
