package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/IBM/sarama"
	wmkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/publish"
)

// Publisher is a [message.Publisher] and a [publish.Sender]. It is safe for
// concurrent use.
type Publisher struct {
	ctx    context.Context // Ends at Close.
	cancel context.CancelFunc
	router *router

	// Publishes share plainMu. Close takes it, and so does a message that must go alone.
	plainMu sync.RWMutex
	plain   *wmkafka.Publisher
}

var (
	_ message.Publisher = (*Publisher)(nil)
	_ publish.Sender    = (*Publisher)(nil)
)

// NewPublisher returns a publisher, which connects when it is first used.
func NewPublisher(config Config) (*Publisher, error) {
	config, err := config.resolve(publisherRules)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	plain, err := wmkafka.NewPublisher(wmkafka.PublisherConfig{
		Brokers:               config.Brokers,
		Marshaler:             marshaler{config.CloudEvents},
		OverwriteSaramaConfig: boundTo(ctx, config.Sarama),
	}, nil)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("kafka: %w", err)
	}
	return &Publisher{ctx: ctx, cancel: cancel, router: startRouter(ctx, config), plain: plain}, nil
}

// Send implements [publish.Sender]. Records go out at once, together with
// whatever else is waiting for the same broker. A missing topic or a failing
// broker fails its own records quickly and delays no others. An outage is the
// caller's to retry.
func (p *Publisher) Send(ctx context.Context, records []publish.Record, report func(index int, err error)) {
	if len(records) > 0 {
		p.router.route(newParcels(ctx, p.router.CloudEvents.records(records), report))
	}
}

// Publish sends messages one after another, each once the one before is
// confirmed, and stops at the first error. The key is the aggregate_id
// metadata, if there is any. A message that is itself at fault gets a
// [publish.ErrRefused].
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	for _, msg := range messages {
		err := p.publishUnder(p.plainMu.RLocker(), topic, msg)
		if tooLarge(err) || invalid(err) { // Perhaps another message of its batch was.
			err = p.publishUnder(&p.plainMu, topic, msg)
		}
		// sarama reports a message past Producer.MaxMessageBytes as a ConfigurationError.
		if _, pastLimit := errors.AsType[sarama.ConfigurationError](err); pastLimit || tooLarge(err) || invalid(err) {
			return refused(err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Publisher) publishUnder(lock sync.Locker, topic string, msg *message.Message) error {
	lock.Lock()
	defer lock.Unlock()
	if p.ctx.Err() != nil {
		return ErrClosed
	}
	if err := checkTopic(topic); err != nil {
		return err
	}
	return p.plain.Publish(topic, msg)
}

// Close cuts the connections, without waiting for brokers, and fails whatever
// is not confirmed yet.
func (p *Publisher) Close() error {
	p.cancel()
	p.router.wait()
	p.plainMu.Lock()
	defer p.plainMu.Unlock()
	return p.plain.Close()
}

// ClusterID implements [publish.Cluster].
func (p *Publisher) ClusterID(ctx context.Context) (string, error) {
	dir := directory{Config: p.router.Config}
	defer func() { dir.conn.close() }()
	metadata, err := dir.lookup(ctx, []string{})
	if err != nil || metadata.ClusterID == nil {
		return "", err
	}
	return *metadata.ClusterID, nil
}
