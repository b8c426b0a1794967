package inorder

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/brokerlist"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/setting"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

// Config configures a [Service]. Name and Broker.Brokers are required.
type Config struct {
	// Name is shared by a service's replicas, and by no other service on the broker.
	// It is at most 100 ASCII letters, digits, "-" and "_".
	Name string
	// Broker says how to reach Kafka.
	Broker kafka.Config

	// Schema holds inorder's tables. The default is "inorder".
	Schema string
	// MaxEventBytes is [outbox.Outbox.MaxEventBytes] for events, commands and replies.
	MaxEventBytes int
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// MeterProvider and TracerProvider default to otel's global ones.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider

	// Relay, Sagas and Consumers, which is by name, hold each part's own settings.
	// What they leave unset comes from above.
	Relay     relay.Config
	Sagas     saga.Config
	Consumers map[string]ConsumerConfig
	// NoRelay leaves publishing to relays elsewhere, such as `inorder relay`.
	NoRelay bool

	// Publisher, if set, takes the place of Broker's. It stays yours to close.
	Publisher message.Publisher
	// Subscriber, if set, takes the place of Broker's. It is called for each
	// consumer, and Run closes what it returns.
	Subscriber func(group string) (message.Subscriber, error)
}

// ConsumerConfig holds the settings of one consumer of a [Service].
type ConsumerConfig struct {
	consumer.Config
	// Group defaults to "<service>.<consumer>".
	Group string
	// Topics are read too. Map here the types that another service's relay renames,
	// and the other topic of one that this service's outbox is moving.
	Topics map[string]string
	// Participants and Replies have this consumer, rather than one of their own, take
	// those participants' commands and the sagas' replies. They let a program keep its names.
	Participants []string
	Replies      bool
}

// A service's name has no dot, so that "<service>.<consumer>" can be read one way only.
var serviceName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_-]{0,99}$`)

func isConsumerName(name string) bool { return name == strings.TrimSpace(name) }

// resolve checks c, and hands what is said once down to the parts.
func (c Config) resolve() (Config, error) {
	var problems []error
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	refuse(!serviceName.MatchString(c.Name), `Config.Name is %.120q; it must be 1 to 100 ASCII letters, digits, "-" and "_", and start with a letter or digit`, c.Name)
	refuse(c.MaxEventBytes < 0, "Config.MaxEventBytes is negative")
	refuse(len(brokerlist.Split(c.Broker.Brokers...)) == 0 && c.Publisher == nil && c.Subscriber == nil && !c.NoRelay, "Config.Broker.Brokers is empty")
	schema := pg.Schema(c.Schema)
	if err := schema.Validate(); err != nil {
		problems = append(problems, fmt.Errorf("Config.Schema: %w", err))
	}
	shared := func(part, own string) {
		refuse(own != "" && own != schema.Name(), "Config.%s.Schema is %q, but all parts share Config.Schema, %q", part, own, schema.Name())
	}
	shared("Relay", c.Relay.Schema)
	shared("Sagas", c.Sagas.Schema)
	refuse(c.Sagas.MaxEventBytes != 0 && c.Sagas.MaxEventBytes != c.MaxEventBytes, "Config.Sagas.MaxEventBytes is set, but all parts share Config.MaxEventBytes")

	c.Consumers = maps.Clone(c.Consumers)
	takers := map[string]string{}
	claim := func(what, name string) {
		refuse(takers[what] != "", "Config.Consumers gives %s to both %q and %q", what, takers[what], name)
		takers[what] = name
	}
	for _, name := range slices.Sorted(maps.Keys(c.Consumers)) {
		settings := c.Consumers[name]
		shared(fmt.Sprintf("Consumers[%q]", name), settings.Schema)
		refuse(settings.Name != "" && settings.Name != name, "Config.Consumers[%q].Name is %q; a consumer's name is its key", name, settings.Name)
		for aggregateType, topic := range settings.Topics {
			field := fmt.Sprintf("Config.Consumers[%q].Topics", name)
			problems = append(problems, setting.Topic("a type in "+field, aggregateType), setting.Topic("a topic in "+field, topic))
		}
		for _, participant := range settings.Participants {
			claim(fmt.Sprintf("participant %q", participant), name)
		}
		if settings.Replies {
			claim("the replies", name)
		}
	}

	c.Logger = cmp.Or(c.Logger, slog.Default()).With("service", c.Name)
	c.Broker.Logger = cmp.Or(c.Broker.Logger, c.Logger)

	c.Relay.Schema, c.Relay.Logger = c.Schema, cmp.Or(c.Relay.Logger, c.Logger)
	c.Relay.MeterProvider = cmp.Or(c.Relay.MeterProvider, c.MeterProvider)
	c.Relay.TracerProvider = cmp.Or(c.Relay.TracerProvider, c.TracerProvider)

	c.Sagas.Schema, c.Sagas.Logger = c.Schema, cmp.Or(c.Sagas.Logger, c.Logger)
	c.Sagas.MeterProvider = cmp.Or(c.Sagas.MeterProvider, c.MeterProvider)
	c.Sagas.TracerProvider = cmp.Or(c.Sagas.TracerProvider, c.TracerProvider)
	c.Sagas.MaxEventBytes = c.MaxEventBytes
	c.Sagas.ReplyTopic = cmp.Or(c.Sagas.ReplyTopic, c.Name+".replies")
	return c, errors.Join(problems...)
}

func (c Config) outbox() outbox.Outbox {
	return outbox.Outbox{Schema: pg.Schema(c.Schema).Name(), MaxEventBytes: c.MaxEventBytes}
}

func (c Config) group(consumer string) string {
	return cmp.Or(c.Consumers[consumer].Group, c.Name+"."+strings.TrimPrefix(consumer, c.Name+"."))
}

func (c Config) consumerOfCommands(participant string) string {
	return c.consumerThat(func(s ConsumerConfig) bool { return slices.Contains(s.Participants, participant) }, participant+".commands")
}

func (c Config) consumerOfReplies() string {
	return c.consumerThat(func(s ConsumerConfig) bool { return s.Replies }, c.Name+".replies")
}

func (c Config) consumerThat(takes func(ConsumerConfig) bool, otherwise string) string {
	for name, settings := range c.Consumers {
		if takes(settings) {
			return name
		}
	}
	return otherwise
}
