package saga

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/setting"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
)

// ErrChanged means that a definition has other steps than the sagas in flight
// under its name. The error's text names the first step that differs.
var ErrChanged = engine.ErrChanged

// DefaultReplyTopic is the default of [Config.ReplyTopic].
const DefaultReplyTopic = "saga.replies"

// Config is an engine's settings. The zero value works.
type Config struct {
	// Schema holds inorder's tables. The default is "inorder".
	Schema string
	// ReplyTopic is where participants reply. Give each service that runs sagas its
	// own. The default is "saga.replies".
	ReplyTopic string
	// Workers is how many sagas are advanced at once, each on a connection. The
	// default is half of the pool. However many there are, they leave a quarter of it to others.
	Workers int
	// MaxCalls bounds the calls in flight for each [External] step. The default is 100.
	MaxCalls int
	// PollInterval is how often an idle engine looks for timers, and for work that
	// other processes made. The default is 200 ms.
	PollInterval time.Duration
	// Retention is how long finished sagas, and so their ids, are kept. The database holds
	// the longest that any engine has asked for, or else 7 days. Zero has no opinion.
	Retention time.Duration
	// MaxEventBytes is [outbox.Outbox.MaxEventBytes] for events and commands.
	MaxEventBytes int
	// Client, if set, is a client of the same sagas that was made earlier. It then wakes this engine too.
	Client *Client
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
	if err := config.complete(pool); err != nil {
		return nil, fmt.Errorf("saga: %w", err)
	}
	if config.Client != nil {
		client.notifier = config.Client.notifier
	}
	plans, err := plansOf(definitions)
	if err != nil {
		return nil, err
	}
	return &Engine{client, engine.Wrap(engine.New(pool, engine.Config{
		Outbox:     outbox.Outbox{Schema: config.Schema, MaxEventBytes: config.MaxEventBytes},
		ReplyTopic: config.ReplyTopic, Workers: config.Workers, MaxCalls: config.MaxCalls, PollInterval: config.PollInterval,
		Retention: config.Retention, Logger: config.Logger, Notifier: client.notifier,
		MeterProvider: config.MeterProvider, TracerProvider: config.TracerProvider,
	}, plans))}, nil
}

// complete fills in the defaults, and refuses what can never work.
func (c *Config) complete(pool *pgxpool.Pool) error {
	c.ReplyTopic, c.Logger = cmp.Or(c.ReplyTopic, DefaultReplyTopic), cmp.Or(c.Logger, slog.Default())
	if !wire.IsTopic(c.ReplyTopic) { // Participants go by this rule.
		return fmt.Errorf("ReplyTopic %q is not a topic name", c.ReplyTopic)
	}
	return errors.Join(
		setting.Count("Workers", &c.Workers, max(1, int(pool.Config().MaxConns)/2), 1),
		setting.Count("MaxCalls", &c.MaxCalls, 100, 1),
		setting.Count("MaxEventBytes", &c.MaxEventBytes, 0, 1),
		setting.Duration("PollInterval", &c.PollInterval, 200*time.Millisecond, time.Millisecond),
		setting.Duration("Retention", &c.Retention, 0, time.Minute),
	)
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

// CommandTopics returns the topics of the participants that the definitions send commands to.
func (e *Engine) CommandTopics() (topics []string) {
	for _, plan := range engine.Unwrap(e).Plans() {
		for step := range flow.Steps(plan.Steps) {
			if step.Kind == flow.Remote {
				topics = append(topics, wire.CommandTopic(step.Participant))
			}
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// HandleReplies has c, which must use the engine's database, take in the replies to
// [Remote] steps. Subscribe it to [Engine.ReplyTopic], and to any former reply
// topic for as long as commands that were sent with that are in flight.
func (e *Engine) HandleReplies(c *consumer.Consumer) {
	c.HandleBatchBy(e.ReplyTopic(), "", engine.SagaOfReply, engine.Unwrap(e).HandleReplies)
	c.HandleBatchBy("", wire.ReplyType, engine.SagaOfReply, engine.Unwrap(e).HandleReplies)
}

// Check returns an error if the schema is not migrated, or an [ErrChanged].
func (e *Engine) Check(ctx context.Context) error {
	if err := migrations.Check(ctx, e.db.Pool, string(e.db.Schema)); err != nil {
		return err
	}
	return engine.Unwrap(e).Check(ctx)
}

// Run advances sagas, and sweeps finished ones, until ctx ends. Steps and calls in hand then
// get 25 seconds to finish; one that is cut short after that counts as no failure. Run returns
// an error only if [Engine.Check] does at the start; later trouble is logged and retried.
func (e *Engine) Run(ctx context.Context) error {
	if err := e.Check(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	return engine.Unwrap(e).Run(ctx)
}

// Health returns nil if the engine is running and can write to the database.
// Otherwise it says what is wrong. It does no I/O.
func (e *Engine) Health() error { return engine.Unwrap(e).Health() }
