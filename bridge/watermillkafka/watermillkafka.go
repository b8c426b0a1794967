// Package watermillkafka builds watermill-kafka's own publisher and subscriber, on
// sarama, with settings that keep inorder's promises and the same records as package
// kafka. They take one message at a time, and the subscriber keeps no positions.
package watermillkafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	wmkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/brokerlist"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

// Config configures a [Publisher] or a [Subscriber]. Only Brokers is required.
type Config struct {
	// Brokers are host:port addresses. An entry may hold several, separated by commas or white space.
	Brokers []string
	// Sarama holds TLS, SASL and tuning. Start from [DefaultSarama], which is also
	// the default. It is copied, and settings that would break a promise are refused.
	Sarama *sarama.Config
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// DefaultSarama returns settings that lose no event, as those of [sarama.NewConfig] do.
func DefaultSarama() *sarama.Config {
	c := sarama.NewConfig()
	c.ClientID = "inorder"
	c.Metadata.RefreshFrequency = 5 * time.Second
	c.Metadata.AllowAutoTopicCreation = false // A refresh would bring back a topic that is deleted.
	c.Producer.RequiredAcks = sarama.WaitForAll
	c.Producer.Partitioner = sarama.NewMurmur2Partitioner
	c.Producer.Return.Successes = true
	c.Consumer.Offsets.Initial = sarama.OffsetOldest
	c.Consumer.IsolationLevel = sarama.ReadCommitted
	c.Consumer.Group.Heartbeat.Interval = time.Second
	c.Consumer.MaxWaitTime = 100 * time.Millisecond // Commits and busy partitions queue behind an idle fetch.
	c.Consumer.Return.Errors = true
	return c
}

// resolve checks c, and returns it with defaults and a Sarama of its own.
func (c Config) resolve() (_ Config, _ watermill.LoggerAdapter, err error) {
	if c.Brokers, err = brokerlist.Parse(c.Brokers...); err != nil {
		return c, nil, fmt.Errorf("watermillkafka: %w", err)
	}
	s := new(*cmp.Or(c.Sarama, DefaultSarama()))
	for _, rule := range []struct {
		broken bool
		text   string
	}{
		{!s.Version.IsAtLeast(sarama.V0_11_0_0), "Version must be at least 0.11, or records have no headers"},
		{s.Metadata.RefreshFrequency <= 0, "Metadata.RefreshFrequency must be positive, or added partitions go unnoticed"},
		{s.Producer.RequiredAcks != sarama.WaitForAll, "Producer.RequiredAcks must be WaitForAll, or a failover loses confirmed events"},
		{s.Producer.Partitioner == nil || !s.Producer.Partitioner("").RequiresConsistency(), "Producer.Partitioner must keep a key on one partition"},
		{s.Producer.Transaction.ID != "", "Producer.Transaction.ID must be empty, since no Kafka transaction is ever committed"},
		{s.Consumer.Offsets.Initial != sarama.OffsetOldest, "Consumer.Offsets.Initial must be OffsetOldest, or new groups and added partitions lose events"},
		{s.Consumer.IsolationLevel != sarama.ReadCommitted, "Consumer.IsolationLevel must be ReadCommitted, or aborted records take effect"},
		{s.Consumer.Fetch.Max != 0, "Consumer.Fetch.Max must be 0, or larger records are skipped"},
	} {
		if rule.broken {
			return c, nil, fmt.Errorf("watermillkafka: Sarama.%s (start from DefaultSarama)", rule.text)
		}
	}
	s.Metadata.Full = false // Otherwise sarama connects at once, and a broker that is down is fatal.
	c.Sarama = s
	// Watermill's info lines are about each partition and message.
	return c, watermill.NewSlogLoggerWithLevelMapping(cmp.Or(c.Logger, slog.Default()), map[slog.Level]slog.Level{slog.LevelInfo: slog.LevelDebug}), s.Validate()
}

// Marshaler is watermill-kafka's default one, but it keys a record by its
// aggregate, and never writes a null value, which Kafka takes for a deletion.
type Marshaler struct{ wmkafka.DefaultMarshaler }

// Marshal implements [wmkafka.Marshaler].
func (m Marshaler) Marshal(topic string, msg *message.Message) (*sarama.ProducerMessage, error) {
	record, err := m.DefaultMarshaler.Marshal(topic, msg)
	if err != nil {
		return nil, err
	}
	if id := msg.Metadata.Get(outbox.HeaderAggregateID); id != "" {
		record.Key = sarama.StringEncoder(id)
	}
	if msg.Payload == nil {
		record.Value = sarama.ByteEncoder{}
	}
	return record, nil
}

// Publisher is watermill-kafka's, and tells a relay which failures are a message's own fault.
type Publisher struct {
	config Config
	stock  *wmkafka.Publisher
	alone  sync.RWMutex // Publishes share it. A message that must go alone takes it, and so does Close.
}

// NewPublisher returns a publisher, which connects when it is first used.
func NewPublisher(config Config) (*Publisher, error) {
	config, logger, err := config.resolve()
	if err != nil {
		return nil, err
	}
	stock, err := wmkafka.NewPublisher(wmkafka.PublisherConfig{Brokers: config.Brokers, Marshaler: Marshaler{}, OverwriteSaramaConfig: config.Sarama}, logger)
	if err != nil {
		return nil, fmt.Errorf("watermillkafka: %w", err)
	}
	return &Publisher{config: config, stock: stock}, nil
}

// Publish sends messages one after another, and stops at the first error. A
// message that is itself at fault gets a [publish.ErrRefused].
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	under := func(lock sync.Locker, msg *message.Message) error {
		lock.Lock()
		defer lock.Unlock()
		return p.stock.Publish(topic, msg)
	}
	for _, msg := range messages {
		err := under(p.alone.RLocker(), msg)
		if atFault(err) { // Perhaps another message of its batch was.
			err = under(&p.alone, msg)
		}
		switch {
		case atFault(err):
			return fmt.Errorf("%w: %w", publish.ErrRefused, err)
		case errors.Is(err, sarama.ErrUnknownTopicOrPartition) || errors.Is(err, sarama.ErrTopicAuthorizationFailed):
			return fmt.Errorf("%w: %w", publish.ErrNoTopic, err)
		case err != nil:
			return err
		}
	}
	return nil
}

func atFault(err error) bool {
	_, pastOwnLimit := errors.AsType[sarama.ConfigurationError](err) // Producer.MaxMessageBytes.
	return pastOwnLimit || errors.Is(err, sarama.ErrMessageSizeTooLarge) || errors.Is(err, sarama.ErrMessageSetSizeTooLarge) ||
		errors.Is(err, sarama.ErrInvalidRecord)
}

// ClusterID implements [publish.Cluster].
func (p *Publisher) ClusterID(ctx context.Context) (string, error) {
	var id string
	done := make(chan error, 1)
	go func() { // sarama's calls take no context.
		var err error
		for _, addr := range p.config.Brokers {
			broker := sarama.NewBroker(addr)
			_ = broker.Open(p.config.Sarama) // A failure is the request's error.
			var metadata *sarama.MetadataResponse
			metadata, err = broker.GetMetadata(sarama.NewMetadataRequest(p.config.Sarama.Version, []string{}))
			if _ = broker.Close(); err == nil {
				id = *cmp.Or(metadata.ClusterID, new(""))
				break
			}
		}
		done <- err
	}()
	select {
	case err := <-done:
		return id, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// Close waits for the messages that are being published.
func (p *Publisher) Close() error {
	p.alone.Lock()
	defer p.alone.Unlock()
	return p.stock.Close()
}

// Subscriber is watermill-kafka's, and names its group, so that a second consumer on it is refused.
type Subscriber struct {
	*wmkafka.Subscriber
	group string
}

// NewSubscriber returns a subscriber for a consumer group.
func NewSubscriber(config Config, group string) (*Subscriber, error) {
	config, logger, err := config.resolve()
	if err != nil {
		return nil, err
	}
	if group = strings.TrimSpace(group); group == "" {
		return nil, errors.New("watermillkafka: the consumer group needs a name")
	}
	stock, err := wmkafka.NewSubscriber(wmkafka.SubscriberConfig{
		Brokers: config.Brokers, Unmarshaler: Marshaler{}, OverwriteSaramaConfig: config.Sarama, ConsumerGroup: group,
	}, logger)
	if err != nil {
		return nil, fmt.Errorf("watermillkafka: %w", err)
	}
	return &Subscriber{stock, group}, nil
}

// Group implements subscribe.Member.
func (s *Subscriber) Group() string { return s.group }
