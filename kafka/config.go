// Package kafka is a Watermill publisher and subscriber on franz-go, with settings
// that lose nothing. They read and write the same records as watermill-kafka's.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/inorder/inorder/internal/brokerlist"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/setting"
)

// ErrClosed is the error of a publisher or subscriber that was closed.
var ErrClosed = errors.New("kafka: closed")

// ended keeps a call from waiting, and a client from connecting.
var ended, _ = context.WithDeadline(context.Background(), time.Time{})

// Config configures a [Publisher] or a [Subscriber]. Only Brokers is required.
type Config struct {
	Brokers []string    // As host:port. An entry may hold several, separated by commas or white space.
	TLS     *tls.Config // If set, connections are encrypted. An empty one trusts the system's authorities.
	SASL    SASL
	Options []kgo.Opt    // The client's own. Those that would break a promise are refused.
	Logger  *slog.Logger // Defaults to [slog.Default].

	Partitioner     kgo.PartitionerHasher // Places a key: as the Java client does, unless it is [SaramaPartitioner] or yours.
	NoTopicCreation bool                  // Keeps a publisher from asking the broker for a missing topic.
	CloudEvents     CloudEvents

	// MaxInFlight is how many messages of a partition are delivered, from the oldest that is not acked.
	// The default is 1,000 for a consumer, and otherwise 1, which keeps order for any handler.
	MaxInFlight int
	InstanceID  string // Makes a subscriber a static member. Give each replica a name that it keeps.
}

// SASL says how to log in. The zero value does not.
type SASL struct {
	Mechanism string // PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM.
	// OAUTHBEARER takes only Token. For AWS these are the access key, its secret and any session token.
	User, Password, Token string
	Refresh               func(context.Context) (SASL, error) // If set, gives those three anew for each login.
}

func (s SASL) mechanisms() ([]sasl.Mechanism, error) {
	asSCRAM := login(s, func(s SASL) scram.Auth { return scram.Auth{User: s.User, Pass: s.Password} })
	asAWS := login(s, func(s SASL) aws.Auth {
		return aws.Auth{AccessKey: s.User, SecretKey: s.Password, SessionToken: s.Token}
	})
	name := strings.ReplaceAll(strings.ToUpper(strings.TrimSpace(s.Mechanism)), "_", "-")
	mechanism, known := map[string]sasl.Mechanism{
		"PLAIN":         plain.Plain(login(s, func(s SASL) plain.Auth { return plain.Auth{User: s.User, Pass: s.Password} })),
		"OAUTHBEARER":   oauth.Oauth(login(s, func(s SASL) oauth.Auth { return oauth.Auth{Token: s.Token} })),
		"SCRAM-SHA-256": scram.Sha256(asSCRAM), "SCRAM-SHA-512": scram.Sha512(asSCRAM), "AWS-MSK-IAM": aws.ManagedStreamingIAM(asAWS),
	}[name]
	switch bearer := name == "OAUTHBEARER"; {
	case name+s.User+s.Password+s.Token == "" && s.Refresh == nil:
		return nil, nil
	case !known:
		return nil, errors.New("the SASL mechanism must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM")
	case s.Refresh == nil && (bearer && s.Token == "" || !bearer && (s.User == "" || s.Password == "")):
		return nil, errors.New("SASL needs a user and a password, or for OAUTHBEARER a token")
	}
	return []sasl.Mechanism{mechanism}, nil
}

func login[Auth any](s SASL, as func(SASL) Auth) func(context.Context) (Auth, error) {
	return func(ctx context.Context) (_ Auth, err error) {
		fresh := s
		if s.Refresh != nil {
			fresh, err = s.Refresh(ctx)
		}
		return as(fresh), err
	}
}

// Client returns a client with c's settings and then the given ones, for other work, such as creating topics.
func (c Config) Client(options ...kgo.Opt) (*kgo.Client, error) {
	brokers, brokersErr := brokerlist.Parse(c.Brokers...)
	mechanisms, saslErr := c.SASL.mechanisms()
	if err := errors.Join(brokersErr, saslErr); err != nil {
		return nil, err
	}
	return kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(brokers...), kgo.DialTLSConfig(c.TLS), kgo.SASL(mechanisms...), kgo.ClientID("inorder"), kgo.DisableClientMetrics(),
		kgo.DialTimeout(5 * time.Second), kgo.RequestTimeoutOverhead(5 * time.Second),
		kgo.MetadataMinAge(200 * time.Millisecond), kgo.MetadataMaxAge(5 * time.Second),
		kgo.RetryBackoffFn(func(n int) time.Duration { return retry.Delay(n, 25*time.Millisecond, time.Second) }),
		// The relay keeps order and consumers drop duplicates. Sequence numbers would only keep records from failing.
		kgo.DisableIdempotentWrite(), kgo.RecordRetries(4), kgo.RecordPartitioner(nil), kgo.MaxBufferedRecords(1 << 18),
		kgo.ProducerLinger(time.Millisecond), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(64 << 20),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.FetchMaxBytes(2 << 20), // A broker withholds a whole fetch that would pass a quota, so large ones reach only half of it.
		kgo.SessionTimeout(10 * time.Second), kgo.HeartbeatInterval(time.Second),
		kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer()), // sarama's members offer only the second.
	}, c.Options, options)...)
}

// refusedOptions are franz-go's options, by why they must be left alone.
var refusedOptions = map[string]string{
	"events could be lost":              "RequiredAcks ConsumeStartOffset ConsumeResetOffset",
	"aborted records would take effect": "FetchIsolationLevel",
	"records would stall or go astray":  "MaxProduceRequestsInflightPerBroker RecordDeliveryTimeout ManualFlushing DefaultProduceTopicAlways",
	"Config has a field for it":         "RecordPartitioner AllowAutoTopicCreation InstanceID",
	"the subscriber sets it":            "ConsumerGroup ShareGroup ConsumeTopics ConsumePartitions ConsumeRegex AdjustFetchOffsetsFn",
}

// resolve checks c and fills in defaults. Only a client can tell what options do, so it makes two that never connect.
func (c *Config) resolve() error {
	c.Logger, c.InstanceID = cmp.Or(c.Logger, slog.Default()), strings.TrimSpace(c.InstanceID)
	wanted, _ := Config{Brokers: c.Brokers}.Client(kgo.WithContext(ended))
	given, err := c.Client(kgo.WithContext(ended))
	if err = cmp.Or(err, c.CloudEvents.validate(), setting.Count("MaxInFlight", &c.MaxInFlight, 0, 0)); err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	for reason, names := range refusedOptions {
		for name := range strings.FieldsSeq(names) {
			if !reflect.DeepEqual(wanted.OptValues(name), given.OptValues(name)) {
				return fmt.Errorf("kafka: Options must leave kgo.%s alone: %s", name, reason)
			}
		}
	}
	return nil
}
