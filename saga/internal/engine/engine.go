// Package engine carries out what package flow decides, on PostgreSQL.
//
// Workers lock sagas that are due and give each a turn: one transaction, with at
// most one local step in it. External calls run on goroutines of their own once
// their turn has committed, and come back, like replies and signals, through the
// saga's inbox. A turn locks its saga first, then whatever its step does, and last
// the aggregates of its events, in order.
package engine

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/internal/wake"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/flow"
)

// Config is saga.Config with its defaults filled in.
type Config struct {
	Outbox       outbox.Outbox
	ReplyTopic   string
	Workers      int
	MaxCalls     int
	PollInterval time.Duration
	// Retention is zero if this replica has no opinion.
	Retention time.Duration
	Logger    *slog.Logger
	// Notifier connects the engine to clients in the same process.
	Notifier *Notifier

	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// Engine is one replica.
type Engine struct {
	Config
	// Pool is the engine's share of the user's connections.
	Pool *usertx.Pool
	// StopGrace is usertx.StopGrace, unless a test cannot wait for that.
	StopGrace time.Duration

	id       string
	db       pg.DB
	plans    []*Plan
	observer *observer
	attempts attempts
	recent   recentProgress
	// slots bounds the calls in flight for each step, so that a service that
	// hangs holds up no other.
	slots map[*flow.Step]chan struct{}
	// posting lets one result at a time wait for a saga's lock, so that they do not use up the pool.
	posting [64]sync.Mutex
	// lastDue is, for each plan, the due time of the saga last claimed, in Unix microseconds.
	lastDue map[*Plan]*atomic.Int64

	// since is when Run began, and nil unless it is running.
	since atomic.Pointer[time.Time]
	// reported is how the last report to the database went.
	reported atomic.Pointer[error]
}

// New returns an engine for plans and their children.
func New(pool *pgxpool.Pool, config Config, plans []*Plan) *Engine {
	plans = WithChildren(plans...)
	e := &Engine{
		Config: config, StopGrace: usertx.StopGrace, id: rand.Text(), plans: plans, observer: newObserver(config, plans),
		db:    pg.DB{Pool: pool, Schema: pg.Schema(config.Outbox.Schema)},
		slots: map[*flow.Step]chan struct{}{}, lastDue: map[*Plan]*atomic.Int64{},
	}
	var longest time.Duration
	for _, plan := range plans {
		e.lastDue[plan] = new(atomic.Int64)
		for step := range flow.Steps(plan.Steps) {
			if step.Kind == flow.External {
				e.slots[step] = make(chan struct{}, config.MaxCalls)
			}
			longest = max(longest, pureTimeout(step))
			if code := plan.Code[step.Name]; code.Do.Local != nil || code.Undo.Local != nil {
				longest = max(longest, step.WorkTimeout())
			}
		}
	}
	e.Pool = usertx.NewPool(e.db, config.Workers, longest)
	return e
}

// Plans returns the definitions that the engine runs.
func (e *Engine) Plans() []*Plan { return e.plans }

func (e *Engine) planOf(name string, shape int64) *Plan {
	i := slices.IndexFunc(e.plans, func(p *Plan) bool { return p.Name == name && p.Shape == shape })
	if i < 0 {
		return nil
	}
	return e.plans[i]
}

// Run takes work until stop ends, and returns once the work in hand has, or its grace.
func (e *Engine) Run(stop context.Context) error {
	release, err := e.Pool.Reserve()
	if err != nil {
		return err
	}
	defer release()
	work, abort := usertx.Grace(stop, e.StopGrace)
	defer abort()
	e.since.Store(new(time.Now()))

	var running sync.WaitGroup
	w := &worker{Engine: e, stop: stop, idle: make(chan struct{}, 1), dispatch: func(c call) {
		running.Go(func() { e.call(work, c) })
	}}
	for range e.Workers {
		running.Go(func() { w.serve(work) })
	}
	running.Go(func() { e.maintain(stop) })
	e.poll(stop, w.idle)

	e.since.Store(nil)
	running.Wait()
	return nil
}

// poll wakes a worker often just after a notification, since that comes before its
// sender commits, and ever less often after that.
func (e *Engine) poll(ctx context.Context, idle chan<- struct{}) {
	for quiet := 1; ; quiet++ {
		wake.Signal(idle)
		select {
		case <-ctx.Done():
			return
		case <-e.Notifier.Woken:
			quiet = 0
		case <-time.After(retry.Delay(quiet, time.Millisecond, e.PollInterval)):
		}
	}
}

// Step does some of the work that is due, calls included, before it returns. It
// reports whether there was any.
func (e *Engine) Step(ctx context.Context) (found bool, err error) {
	var calls []call
	w := worker{Engine: e, stop: ctx, dispatch: func(c call) { calls = append(calls, c) }}
	found, _, err = w.work(ctx)
	for _, c := range calls {
		c.deadline = time.Now().Add(c.timeout) // It has waited for the others.
		e.call(ctx, c)
	}
	return found, err
}

// Runner lets a public type carry an engine without showing it.
type Runner struct{ wrapped *Engine }

func (r Runner) engine() *Engine { return r.wrapped }

// Wrap returns a Runner of e, to embed.
func Wrap(e *Engine) Runner { return Runner{e} }

// Unwrap returns the engine that r carries.
func Unwrap(r interface{ engine() *Engine }) *Engine { return r.engine() }
