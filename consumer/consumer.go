// Package consumer applies each event once, and in order per aggregate, however
// the broker delivers it.
//
// A handler gets the transaction in which its aggregate's cursor steps, so its
// writes, the events that it appends and the step commit together. Duplicates
// are acked. An event that comes early, or whose handler fails, is parked in the
// database and applied when its turn comes; only its own aggregate waits.
// Nothing parked is given up on without an [Operator].
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/migrations"
)

// Start says what a consumer does when the first event that it meets of an
// aggregate is not version 1.
type Start int

const (
	// FromVersionOne parks the event until the earlier ones are republished.
	FromVersionOne Start = iota
	// FromFirstSeen applies the event, and takes earlier ones for duplicates.
	FromFirstSeen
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
	// Concurrency is how many transactions may be open for each topic. The
	// default is the size of the pool.
	Concurrency int
	// MaxBatch is the most events that a [BatchHandler] gets. The default is 500.
	MaxBatch int
}

const (
	// maxNameBytes leaves room in an index entry for the longest ids.
	maxNameBytes = 200
	// maxTimeout is well within what PostgreSQL's timeouts can hold.
	maxTimeout = 24 * time.Hour
	// maxBatchBytes bounds the payloads of one transaction or one claim, unless
	// the first alone is larger.
	maxBatchBytes = 4 << 20
)

// Consumer applies events to one database. Register its handlers first; after
// that it is safe for concurrent use.
type Consumer struct {
	config   Config
	db       pg.DB
	log      *slog.Logger
	observer *observer
	routes   map[routeKey]*route
	foreign  ForeignHandler
	checked  atomic.Bool
	// shelvedAt is when a wait for a lock last ended in shelving.
	shelvedAt atomic.Pointer[time.Time]
	// dbTimeout bounds the consumer's own statements, so that it notices a silent connection.
	dbTimeout time.Duration
	lock      lockStatements
	chainFor  time.Duration
	// mayChain is false if pgx describes each batch before it runs. That would be
	// before the COMMIT, and so under any role that the handler has set.
	mayChain bool
}

// New returns a consumer with no handlers. It does not touch the database.
func New(pool *pgxpool.Pool, config Config) (*Consumer, error) {
	if pool == nil {
		return nil, errors.New("consumer: pool is nil")
	}
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	config.Timeout = cmp.Or(config.Timeout, 20*time.Second)
	config.RetryDelay = cmp.Or(config.RetryDelay, time.Second)
	config.MaxRetryDelay = cmp.Or(config.MaxRetryDelay, max(time.Minute, config.RetryDelay))
	config.Concurrency = cmp.Or(config.Concurrency, int(pool.Stat().MaxConns()))
	config.MaxBatch = cmp.Or(config.MaxBatch, 500)

	return &Consumer{
		config:    config,
		db:        pg.DB{Pool: pool, Schema: pg.Schema(config.Schema)},
		log:       cmp.Or(config.Logger, slog.Default()).With("consumer", config.Name),
		observer:  newObserver(config),
		routes:    map[routeKey]*route{},
		dbTimeout: 10 * time.Second,
		chainFor:  chainFor,
		mayChain:  pool.Config().ConnConfig.DefaultQueryExecMode != pgx.QueryExecModeDescribeExec,
		lock:      newLockStatements(pg.Schema(config.Schema), config.Timeout),
	}, nil
}

func (c Config) validate() error {
	switch {
	case c.Name == "" || len(c.Name) > maxNameBytes || !pg.IsText(c.Name):
		return fmt.Errorf("Config.Name must be 1 to %d bytes of text", maxNameBytes)
	case c.Start != FromVersionOne && c.Start != FromFirstSeen:
		return errors.New("Config.Start must be FromVersionOne or FromFirstSeen")
	case c.Timeout < 0 || c.Timeout > maxTimeout:
		return fmt.Errorf("Config.Timeout must be between 0 and %s", maxTimeout)
	case c.RetryDelay < 0:
		return errors.New("Config.RetryDelay is negative")
	case c.MaxRetryDelay < 0:
		return errors.New("Config.MaxRetryDelay is negative")
	case c.Concurrency < 0:
		return errors.New("Config.Concurrency is negative")
	case c.MaxBatch < 0:
		return errors.New("Config.MaxBatch is negative")
	}
	if err := pg.Schema(c.Schema).Validate(); err != nil {
		return fmt.Errorf("Config.Schema: %w", err)
	}
	return nil
}

// checkSchema asks the database until it has once had the right answer.
func (c *Consumer) checkSchema(ctx context.Context) error {
	if c.checked.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.dbTimeout)
	defer cancel()
	if err := migrations.Check(ctx, c.db.Pool, c.config.Schema); err != nil {
		return fmt.Errorf("consumer %s: %w", c.config.Name, err)
	}
	c.checked.Store(true)
	return nil
}

// run runs statements in a transaction of their own.
func (c *Consumer) run(ctx context.Context, statements ...pg.Statement) error {
	ctx, cancel := context.WithTimeout(ctx, c.dbTimeout)
	defer cancel()
	return c.db.Run(ctx, statements...)
}
