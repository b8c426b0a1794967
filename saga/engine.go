package saga

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/wire"
)

// ErrChanged means that a definition has other steps than the sagas in flight
// under its name. The error's text names the first step that differs.
var ErrChanged = engine.ErrChanged

// Config is an engine's settings. The zero value works.
type Config struct {
	// Schema holds inorder's tables. The default is "inorder".
	Schema string
	// ReplyTopic is where participants reply. Give each service that runs sagas its
	// own. The default is "saga.replies".
	ReplyTopic string
	// Workers is how many sagas are advanced at once, each on a connection. The
	// default is half of the pool.
	Workers int
	// MaxCalls bounds the calls in flight for each [External] step. The default is 100.
	MaxCalls int
	// PollInterval is how often an idle engine looks for timers, and for work that
	// other processes made. The default is 200 ms.
	PollInterval time.Duration
	// Retention is how long any finished saga in the schema, and so its id, is kept.
	// The default is 7 days.
	Retention time.Duration
	// MaxEventBytes is [outbox.Outbox.MaxEventBytes] for events and commands.
	MaxEventBytes int
	// Logger is slog.Default() by default.
	Logger *slog.Logger
	// MeterProvider and TracerProvider default to otel's global ones.
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// Engine runs sagas. Any number of replicas share the work, each taking only
// the definitions that it knows. Its Client wakes it without a poll.
type Engine struct {
	*Client
	runner
}

type runner = engine.Runner

// NewEngine returns an engine for the definitions.
func NewEngine(pool *pgxpool.Pool, config Config, definitions ...AnyDefinition) (*Engine, error) {
	client, err := NewClient(pool, config.Schema)
	if err != nil {
		return nil, err
	}
	for name, value := range map[string]int64{
		"Workers": int64(config.Workers), "MaxCalls": int64(config.MaxCalls), "MaxEventBytes": int64(config.MaxEventBytes),
		"PollInterval": int64(config.PollInterval), "Retention": int64(config.Retention),
	} {
		if value < 0 {
			return nil, fmt.Errorf("saga: %s is negative", name)
		}
	}
	replyTopic := cmp.Or(config.ReplyTopic, "saga.replies")
	if !wire.IsTopic(replyTopic) {
		return nil, fmt.Errorf("saga: ReplyTopic %q is not a topic name", replyTopic)
	}
	plans, err := plansOf(definitions)
	if err != nil {
		return nil, err
	}
	inner := engine.New(pool, engine.Config{
		Outbox:       outbox.Outbox{Schema: config.Schema, MaxEventBytes: config.MaxEventBytes},
		ReplyTopic:   replyTopic,
		Workers:      cmp.Or(config.Workers, max(1, int(pool.Config().MaxConns)/2)),
		MaxCalls:     cmp.Or(config.MaxCalls, 100),
		PollInterval: cmp.Or(config.PollInterval, 200*time.Millisecond),
		Retention:    cmp.Or(config.Retention, 7*24*time.Hour),
		Logger:       cmp.Or(config.Logger, slog.Default()),

		MeterProvider: config.MeterProvider, TracerProvider: config.TracerProvider,
	}, plans)
	client.bell = inner.Bell
	return &Engine{client, engine.Wrap(inner)}, nil
}

func plansOf(definitions []AnyDefinition) (plans []*engine.Plan, err error) {
	if len(definitions) == 0 {
		return nil, errors.New("saga: an engine needs a definition")
	}
	for _, definition := range definitions {
		if definition == nil || reflect.ValueOf(definition).IsZero() {
			return nil, errors.New("saga: a definition is nil")
		}
		plan := engine.PlanOf(definition)
		for _, other := range plans {
			if other.Name == plan.Name && other.Shape == plan.Shape {
				return nil, fmt.Errorf("saga: definition %q is given twice", plan.Name)
			}
		}
		plans = append(plans, plan)
	}
	return plans, nil
}

// ReplyTopic returns the topic on which participants reply.
func (e *Engine) ReplyTopic() string { return engine.Unwrap(e).ReplyTopic }

// HandleReplies has c, which must use the engine's database, take in the replies
// to [Remote] steps. Subscribe it to [Engine.ReplyTopic].
func (e *Engine) HandleReplies(c *consumer.Consumer) {
	c.Handle(e.ReplyTopic(), "", engine.Unwrap(e).HandleReply)
}

// Check returns an error if the schema is not migrated, or an [ErrChanged].
func (e *Engine) Check(ctx context.Context) error {
	if err := migrations.Check(ctx, e.db.Pool, string(e.db.Schema)); err != nil {
		return err
	}
	return engine.Unwrap(e).Check(ctx)
}

// Run advances sagas, and sweeps finished ones, until ctx ends. Steps in hand
// then get 10 seconds to finish. It returns an error only if [Engine.Check] does
// at the start; later trouble is logged and retried.
func (e *Engine) Run(ctx context.Context) error {
	if err := e.Check(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	engine.Unwrap(e).Run(ctx)
	return nil
}
