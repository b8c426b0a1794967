package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/setting"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Forever is the [Config.Retention] that turns the sweep off.
const Forever = store.Forever

// Source is how a relay finds new events. Replicas may differ in it, and
// change it at any restart.
type Source string

// The sources.
const (
	// Poll queries the event table. It needs nothing of the server.
	Poll Source = "poll"
	// WAL follows logical replication, which finds events sooner. It needs
	// wal_level = logical, a role with REPLICATION and a direct connection.
	WAL Source = "wal"
)

// Config tunes a relay. The zero value is ready to use.
type Config struct {
	// Schema holds inorder's tables. The default is "inorder".
	Schema string
	// Topics maps aggregate types to topics. The database keeps each type's topic,
	// which is the type's own name unless some replica mapped it before it was first
	// published. A relay that maps a type to another topic does not start.
	Topics map[string]string
	// Logger defaults to slog.Default(). Payloads are never logged.
	Logger *slog.Logger
	// MeterProvider and TracerProvider default to otel's global ones.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider

	// Source defaults to [Poll].
	Source Source
	// Listen has an idle relay woken by Services elsewhere, and by appends that notify; see
	// [outbox.Outbox.Notify]. It takes one more connection, a direct one. A Service listens without it.
	Listen bool

	// MaxInFlight limits the events that await the broker's answer. The default is 10,000.
	// Reading may pause once a quarter of that is reached, so raise it for a distant broker.
	MaxInFlight int
	// AckTimeout is how long an event may await that answer before its aggregate is
	// held, to be tried again. It counts from the end of any throttling. The default is 10 s.
	AckTimeout time.Duration
	// MaxAttempts is the number of refusals that makes a dead letter. The default is 5.
	MaxAttempts int
	// IdlePoll is the longest pause between looks for new events. The default is 200 ms.
	IdlePoll time.Duration

	// MoveAfter is the age at which a published event leaves the table that writers
	// touch for compressed storage. That takes up to twice as long. The default is 30 s.
	MoveAfter time.Duration
	// Retention is how long an event is kept after it was published. The database
	// keeps the longest that any replica has stated, or 7 days if none has. Zero states nothing.
	Retention time.Duration
	// Archive, if set, is given events before the sweep deletes them. They stay
	// if it fails. It may see an event twice, and in any order. From then on,
	// replicas without an Archive delete nothing.
	Archive func(ctx context.Context, events []outbox.Event) error
	// ArchiveTimeout is how long one call of Archive may take, for up to about 4 MB.
	// One that overruns is abandoned. The default is 30 s.
	ArchiveTimeout time.Duration
	// ReconcileEvery is how often the events that have not been moved are compared
	// with the cursors, if nothing calls for that sooner. The default is 6 hours.
	ReconcileEvery time.Duration
}

// withDefaults checks c and fills in its zero values.
func (c Config) withDefaults() (Config, error) {
	var problems []error
	if err := pg.Schema(c.Schema).Validate(); err != nil {
		problems = append(problems, fmt.Errorf("relay: Config.Schema: %w", err))
	}
	if err := store.CheckTopics(c.Topics); err != nil {
		problems = append(problems, fmt.Errorf("relay: Config.Topics: %w", err))
	}
	if c.Source = cmp.Or(Source(strings.ToLower(strings.TrimSpace(string(c.Source)))), Poll); c.Source != Poll && c.Source != WAL {
		problems = append(problems, fmt.Errorf("relay: Config.Source is %q; it must be %q or %q", c.Source, Poll, WAL))
	}
	c.Topics = maps.Clone(c.Topics)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	problems = append(problems,
		setting.Count("relay: Config.MaxInFlight", &c.MaxInFlight, 10_000, 1),
		setting.Count("relay: Config.MaxAttempts", &c.MaxAttempts, 5, 1),
		setting.Duration("relay: Config.AckTimeout", &c.AckTimeout, 10*time.Second, 10*time.Millisecond),
		setting.Duration("relay: Config.IdlePoll", &c.IdlePoll, 200*time.Millisecond, time.Millisecond),
		setting.Duration("relay: Config.MoveAfter", &c.MoveAfter, 30*time.Second, 100*time.Millisecond),
		store.CheckRetention("relay: Config.Retention", c.Retention),
		setting.Duration("relay: Config.ArchiveTimeout", &c.ArchiveTimeout, 30*time.Second, 10*time.Millisecond),
		setting.Duration("relay: Config.ReconcileEvery", &c.ReconcileEvery, 6*time.Hour, 100*time.Millisecond))
	return c, errors.Join(problems...)
}
