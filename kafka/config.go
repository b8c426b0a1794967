// Package kafka publishes inorder's events to Kafka and subscribes to them, with
// settings that lose nothing. Its [Publisher] and [Subscriber] are ordinary
// Watermill ones, and read and write the same records as watermill-kafka's.
package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/inorder/inorder/internal/brokerlist"
)

// ErrClosed is the error of a publisher or subscriber that was closed.
var ErrClosed = errors.New("kafka: closed")

// Config configures a [Publisher] or a [Subscriber]. Only Brokers is required.
type Config struct {
	// Brokers are host:port addresses. An entry may hold several, separated by
	// commas or white space, so an environment variable can be passed as it is.
	Brokers []string
	// Sarama holds TLS, SASL and tuning. Start from [DefaultSarama], which is also
	// the default. It is copied, never modified.
	Sarama *sarama.Config
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// MaxInFlight is how many messages of a partition a subscriber delivers,
	// counting from the oldest that is not acked. The default, 1, keeps a
	// partition's order for any handler. Raise it for handlers that keep order
	// themselves.
	MaxInFlight int
	// CloudEvents, if its Source is set, has a publisher write CloudEvents.
	CloudEvents CloudEvents
}

// DefaultSarama returns the settings that keep inorder's promises, as a starting
// point for [Config.Sarama].
func DefaultSarama() *sarama.Config {
	c := sarama.NewConfig()
	c.ClientID = "inorder"
	c.Net.DialTimeout = 10 * time.Second
	c.Net.ReadTimeout = 20 * time.Second // Longer than a broker waits for replicas, or for a dead member.
	c.Net.WriteTimeout = 20 * time.Second
	c.Metadata.RefreshFrequency = 5 * time.Second
	c.Metadata.Retry.Backoff = 100 * time.Millisecond

	c.Producer.RequiredAcks = sarama.WaitForAll
	c.Producer.Partitioner = sarama.NewMurmur2Partitioner
	c.Producer.MaxMessageBytes = 64 << 20 // So that the topic's limit is the one that counts.
	c.Producer.Return.Successes = true

	c.Consumer.Offsets.Initial = sarama.OffsetOldest
	c.Consumer.Group.Heartbeat.Interval = time.Second
	c.Consumer.Group.Rebalance.Retry.Backoff = 250 * time.Millisecond
	c.Consumer.Retry.Backoff = 250 * time.Millisecond
	c.Consumer.MaxWaitTime = 100 * time.Millisecond // Commits and busy partitions queue behind an idle fetch.
	c.ChannelBufferSize = 16                        // It counts records, which may be a megabyte each.
	return c
}

// A rule refuses a sarama setting.
type rule struct {
	broken bool
	field  string
	reason string
}

func commonRules(c *sarama.Config) []rule {
	return []rule{
		{!c.Version.IsAtLeast(sarama.V0_11_0_0), "Version", "must be at least 0.11, or records have no headers"},
		{c.Metadata.RefreshFrequency <= 0, "Metadata.RefreshFrequency", "must be positive, or added partitions go unnoticed"},
		{c.Net.Proxy.Enable && c.Net.Proxy.Dialer == nil, "Net.Proxy.Dialer", "must be set when the proxy is enabled"},
		{c.MetricRegistry == nil, "MetricRegistry", "must be set"},
	}
}

func publisherRules(c *sarama.Config) []rule {
	p := &c.Producer
	return []rule{
		{p.RequiredAcks != sarama.WaitForAll, "Producer.RequiredAcks", "must be WaitForAll, or a failover loses confirmed events"},
		{p.Partitioner == nil || !p.Partitioner("").RequiresConsistency(), "Producer.Partitioner", "must keep a key on one partition"},
		{p.Transaction.ID != "", "Producer.Transaction.ID", "must be empty, since no Kafka transaction is ever committed"},
		{len(p.Interceptors) > 0, "Producer.Interceptors", "must be empty, since events are sent as they were appended"},
		{c.Net.ResolveCanonicalBootstrapServers, "Net.ResolveCanonicalBootstrapServers", "is not supported: list the canonical names in Brokers"},
	}
}

func subscriberRules(c *sarama.Config) []rule {
	s := &c.Consumer
	cooperative := func(b sarama.BalanceStrategy) bool {
		return b != nil && b.Name() == sarama.CooperativeStickyBalanceStrategyName
	}
	return []rule{
		{s.Offsets.Initial != sarama.OffsetOldest, "Consumer.Offsets.Initial", "must be OffsetOldest, or new groups and added partitions lose events"},
		{!s.Offsets.AutoCommit.Enable, "Consumer.Offsets.AutoCommit.Enable", "must be true: it is what commits acked offsets, and only those"},
		{s.Fetch.Max != 0, "Consumer.Fetch.Max", "must be 0, or larger records are skipped"},
		{
			cooperative(s.Group.Rebalance.Strategy) || slices.ContainsFunc(s.Group.Rebalance.GroupStrategies, cooperative),
			"Consumer.Group.Rebalance.GroupStrategies", "must not be cooperative, or one unacked message can stall a rebalance",
		},
	}
}

// resolve checks c, and returns it with defaults and a Sarama of its own.
func (c Config) resolve(rules func(*sarama.Config) []rule) (Config, error) {
	var err error
	if c.Brokers, err = parseBrokers(c.Brokers); err != nil {
		return Config{}, fmt.Errorf("kafka: Brokers: %w", err)
	}
	if c.MaxInFlight < 0 {
		return Config{}, fmt.Errorf("kafka: MaxInFlight is %d, and must not be negative", c.MaxInFlight)
	}
	if err := c.CloudEvents.validate(); err != nil {
		return Config{}, err
	}
	c.MaxInFlight = max(c.MaxInFlight, 1)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	c.Sarama = new(*cmp.Or(c.Sarama, DefaultSarama()))
	for _, r := range append(commonRules(c.Sarama), rules(c.Sarama)...) {
		if r.broken {
			return Config{}, fmt.Errorf("kafka: Sarama.%s %s (start from kafka.DefaultSarama)", r.field, r.reason)
		}
	}
	c.Sarama.Metadata.Full = false // Otherwise sarama connects at once, and a broker that is down is fatal.
	c.Sarama.Producer.Return.Successes = true
	c.Sarama.Producer.Return.Errors = true
	c.Sarama.Consumer.Return.Errors = true
	if err := c.Sarama.Validate(); err != nil {
		return Config{}, fmt.Errorf("kafka: Sarama: %w", err)
	}
	return c, nil
}

func parseBrokers(entries []string) ([]string, error) {
	addrs := brokerlist.Split(entries...)
	if len(addrs) == 0 {
		return nil, errors.New("give at least one address, as host:port")
	}
	for i, addr := range addrs {
		if strings.ContainsAny(addr, "/@") { // Not quoted, since a URL may hold a password.
			return nil, fmt.Errorf("address %d is a URL: give only host:port", i+1)
		}
		host, port, err := net.SplitHostPort(addr)
		if err != nil || host == "" || strings.ContainsAny(host, `"'`) {
			return nil, fmt.Errorf("%.100q is not host:port", addr)
		}
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return nil, fmt.Errorf("%.100q needs a port from 1 to 65535", addr)
		}
	}
	return addrs, nil
}
