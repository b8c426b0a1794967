// Package consumer applies each event once, and in order per aggregate, however
// the broker delivers it.
//
// A handler gets the transaction in which its aggregate's cursor moves, so its
// writes, the events that it appends and the move commit together. Duplicates
// are acked. An event that comes early, or whose handler fails or is missing, is
// parked in the database and applied when it can be; only its own aggregate waits.
// Nothing parked is given up on unless someone chooses that.
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/setting"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/migrations"
)

// Start says where a consumer begins.
type Start int

const (
	// FromVersionOne applies every aggregate from its first version. If that is
	// no longer in the topic, later ones are parked until it is fetched or skipped.
	FromVersionOne Start = iota
	// FromFirstSeen begins each aggregate at the first version that it meets, and takes earlier ones for duplicates.
	FromFirstSeen
	// FromNow applies only the events that are created after the consumer first runs.
	FromNow
)

// Cause is why an event is parked.
type Cause = cursor.Cause

const (
	// Gap waits for an earlier version, which is missing or parked itself.
	Gap = cursor.CauseGap
	// Failed is retried with back-off until it succeeds or an operator skips it.
	Failed = cursor.CauseFailed
	// Fork contradicts what was applied, and waits for an operator.
	Fork = cursor.CauseFork
	// Unhandled waits for a replica that has its handler, or for its type to be ignored.
	Unhandled = cursor.CauseUnhandled
	// Conflict comes from another outbox than its aggregate's earlier events, and waits for an operator.
	Conflict = cursor.CauseConflict
)

// Config configures a [Consumer]. Only Name is required.
type Config struct {
	// Name identifies the consumer's cursors, in at most 200 bytes. Replicas
	// share it. Under a new name, every event is new.
	Name string
	// Schema holds inorder's tables. The default is "inorder".
	Schema string
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// MeterProvider and TracerProvider default to otel's global ones.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
	// Start defaults to [FromVersionOne].
	Start Start
	// Timeout bounds a handler's call, and a message's way through the router's
	// middleware. The default is 20 seconds.
	Timeout time.Duration
	// RetryDelay is the wait after an event's first failure. It doubles with each
	// further one, up to MaxRetryDelay. The defaults are a second and a minute.
	RetryDelay, MaxRetryDelay time.Duration
	// Concurrency is the most transactions that are open for each topic. By default
	// only the pool limits them: a quarter of it is left to the application.
	Concurrency int
	// MaxBatch is the most events that share a transaction. The default is 500.
	MaxBatch int
	// ShareCommits lets the events of a backlog share transactions, though each still
	// has a call of its own. If one fails, the handlers of the others are called again.
	ShareCommits bool
}

const (
	// maxNameBytes leaves room in an index entry for the longest ids.
	maxNameBytes = 200
	// maxTimeout is well within what PostgreSQL's timeouts can hold.
	maxTimeout = 24 * time.Hour
)

func (c *Config) fillIn(pool *pgxpool.Pool) error {
	switch {
	case c.Name == "" || len(c.Name) > maxNameBytes || !pg.IsText(c.Name) || c.Name != strings.TrimSpace(c.Name):
		return fmt.Errorf("Config.Name must be 1 to %d bytes of text, with no white space at its ends", maxNameBytes)
	case c.Start < FromVersionOne || c.Start > FromNow:
		return errors.New("Config.Start must be FromVersionOne, FromFirstSeen or FromNow")
	case c.Timeout > maxTimeout:
		return fmt.Errorf("Config.Timeout is %v; it must be at most %v", c.Timeout, maxTimeout)
	}
	if err := pg.Schema(c.Schema).Validate(); err != nil {
		return fmt.Errorf("Config.Schema: %w", err)
	}
	return errors.Join(
		setting.Duration("Config.Timeout", &c.Timeout, 20*time.Second, time.Millisecond),
		setting.Duration("Config.RetryDelay", &c.RetryDelay, time.Second, time.Millisecond),
		setting.Duration("Config.MaxRetryDelay", &c.MaxRetryDelay, max(time.Minute, c.RetryDelay), time.Millisecond),
		setting.Count("Config.Concurrency", &c.Concurrency, int(pool.Stat().MaxConns()), 1),
		setting.Count("Config.MaxBatch", &c.MaxBatch, 500, 1))
}

// Consumer applies events to one database. Register its handlers first; after
// that it is safe for concurrent use.
type Consumer struct {
	config   Config
	db       pg.DB
	log      *slog.Logger
	observer *observer
	handlers
	// direct is Apply's share of the pool. Each subscription has its own.
	direct    *usertx.Pool
	stopGrace time.Duration

	// registration is the last that was read. It is nil until the handlers are declared.
	registration atomic.Pointer[store.Registration]
	registeredAt atomic.Pointer[time.Time]
	// shelvedAt is when a wait for a lock last ended in shelving.
	shelvedAt atomic.Pointer[time.Time]

	mu            sync.Mutex
	subscriptions []*subscription
	// passed counts the events that were passed over since the last report.
	passed map[store.EventType]int64
}

// New returns a consumer with no handlers. It does not touch the database.
func New(pool *pgxpool.Pool, config Config) (*Consumer, error) {
	if pool == nil {
		return nil, errors.New("consumer: pool is nil")
	}
	if err := config.fillIn(pool); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	db := pg.DB{Pool: pool, Schema: pg.Schema(config.Schema)}
	c := &Consumer{
		config: config, db: db, observer: newObserver(config), stopGrace: usertx.StopGrace,
		log:    cmp.Or(config.Logger, slog.Default()).With("consumer", config.Name),
		direct: usertx.NewPool(db, config.Concurrency, config.Timeout),
	}
	c.shared = c.newSharedRoute()
	return c, nil
}

// Name returns [Config.Name].
func (c *Consumer) Name() string { return c.config.Name }

// Health returns nil if each topic given to [Consumer.AddTo] is being read, keeps
// up, and has lost no records. Otherwise it says what is wrong. It does no I/O.
func (c *Consumer) Health() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var problems []error
	for _, s := range c.subscriptions {
		if err := s.health(); err != nil {
			problems = append(problems, fmt.Errorf("consumer %s, topic %s: %w", c.config.Name, s.Topic, err))
		}
	}
	return errors.Join(problems...)
}

// check refuses a consumer that could apply nothing.
func (c *Consumer) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.direct.Patience)
	defer cancel()
	err := migrations.Check(ctx, c.db.Pool, c.config.Schema)
	if err == nil && len(c.routes) == 0 && c.foreign == nil {
		err = errors.New("it has no handler; register them before it runs")
	}
	return err
}

// register declares the handlers, reports what was passed over, and reads what all
// replicas go by. The statements in also join the transaction.
func (c *Consumer) register(ctx context.Context, pool *usertx.Pool, also ...pg.Statement) (*store.Registration, error) {
	c.mu.Lock()
	passed := c.passed
	c.passed = nil
	c.mu.Unlock()

	declared := store.Declaration{
		Consumer: c.config.Name, FromNow: c.config.Start == FromNow, FirstSeen: c.config.Start == FromFirstSeen,
		Handled: c.handledTypes(), Ignored: c.ignored,
	}
	var r store.Registration
	if err := pool.Run(ctx, append(store.Register(c.db.Schema, declared, passed, &r), also...)...); err != nil {
		for t, n := range passed {
			c.notePassed(t, n)
		}
		return nil, err
	}
	c.registeredAt.Store(new(time.Now()))
	c.registration.Store(&r)
	return &r, nil
}

func (c *Consumer) notePassed(t store.EventType, n int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.passed == nil {
		c.passed = map[store.EventType]int64{}
	}
	c.passed[t] += n
}

// startOf returns where the consumer begins, as its code and r have it.
func (c *Consumer) startOf(r *store.Registration) cursor.Start {
	return cursor.Start{FirstSeen: c.config.Start == FromFirstSeen, At: r.StartAt}
}
