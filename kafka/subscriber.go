package kafka

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/retry"
)

const (
	// leaveTimeout is how long an ending subscription has to commit and leave its
	// group, before its connections are cut.
	leaveTimeout = 3 * time.Second
	// rejoinGap keeps a partition that cannot be read from spinning its group.
	rejoinGap = 100 * time.Millisecond
	// warnEvery limits the log while one failure lasts.
	warnEvery = 30 * time.Second
)

// Subscriber is a [message.Subscriber] on a consumer group. It commits an offset
// only when every message before it is acked, and delivers a nacked message again.
//
// A message's context ends when the message is acked or nacked, or its partition
// is given up. While an older message is unanswered, the answer may go unnoticed
// for 250 ms. watermill-kafka's MessagePartitionFromCtx and its siblings work on it.
type Subscriber struct {
	config Config
	group  string
	ctx    context.Context // Ends at Close.
	cancel context.CancelFunc

	mu            sync.Mutex // Orders Subscribe and Close.
	subscriptions sync.WaitGroup
}

var _ message.Subscriber = (*Subscriber)(nil)

// NewSubscriber returns a subscriber for a consumer group, whose members share
// the partitions. It connects when it is first used.
func NewSubscriber(config Config, group string) (*Subscriber, error) {
	config, err := config.resolve(subscriberRules)
	if err != nil {
		return nil, err
	}
	if group = strings.TrimSpace(group); group == "" {
		return nil, errors.New("kafka: the consumer group needs a name")
	}
	config.Sarama.Metadata.AllowAutoTopicCreation = false // A reader must not decide how a topic is replicated.
	ctx, cancel := context.WithCancel(context.Background())
	return &Subscriber{config: config, group: group, ctx: ctx, cancel: cancel}, nil
}

// Subscribe delivers the topic's messages, from the group's committed offsets or
// else the oldest, until ctx ends or the subscriber is closed. It returns at
// once: brokers that are down, and a topic that does not exist yet, are logged
// and waited for.
func (s *Subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if err := checkTopic(topic); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	unbind := context.AfterFunc(s.ctx, cancel)
	sub := &subscription{Config: s.config, ctx: ctx, group: s.group, topic: topic, out: make(chan *message.Message)}
	sub.Logger = sub.Logger.With(slog.String("group", s.group), slog.String("topic", topic))
	s.subscriptions.Go(func() {
		defer cancel()
		defer unbind()
		defer close(sub.out)
		sub.run()
	})
	return sub.out, nil
}

// Close commits what was acked, leaves the group and closes the subscriptions'
// channels. It waits a few seconds at most for brokers, and not for handlers.
func (s *Subscriber) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.subscriptions.Wait()
	return nil
}

// subscription is one member of the group, reading one topic.
type subscription struct {
	Config
	ctx   context.Context
	group string
	topic string
	out   chan *message.Message

	warnMu   sync.Mutex
	warnedAt time.Time
}

func (s *subscription) run() {
	// Connections outlive the subscription for long enough to say goodbye.
	connected, cut := context.WithCancel(context.WithoutCancel(s.ctx))
	defer cut()
	defer context.AfterFunc(s.ctx, func() {
		retry.Sleep(connected, leaveTimeout)
		cut()
	})()

	for failures := 1; s.ctx.Err() == nil; failures++ {
		s.warn(s.consume(connected))
		retry.Sleep(s.ctx, retry.Delay(failures, rejoinGap, time.Second))
	}
}

// consume takes part in the group until something fails. Each call has a new
// client, since sarama's goes on asking a coordinator that has died.
func (s *subscription) consume(connected context.Context) error {
	connected, cut := context.WithCancel(connected)
	defer cut()
	group, err := sarama.NewConsumerGroup(s.Brokers, s.group, boundTo(connected, s.Sarama))
	if err != nil {
		return err
	}
	var logging sync.WaitGroup
	logging.Go(func() {
		for err := range group.Errors() {
			s.warn(err)
		}
	})
	for open := true; open; open = err == nil && retry.Sleep(s.ctx, rejoinGap) {
		err = group.Consume(s.ctx, []string{s.topic}, s)
	}
	_ = group.Close() // If leaving fails, the broker drops the member by itself.
	logging.Wait()
	return err
}

func (s *subscription) warn(err error) {
	s.warnMu.Lock()
	defer s.warnMu.Unlock()
	if err != nil && s.ctx.Err() == nil && time.Since(s.warnedAt) > warnEvery {
		s.warnedAt = time.Now()
		s.Logger.Warn("cannot consume from Kafka; retrying", "error", err)
	}
}
