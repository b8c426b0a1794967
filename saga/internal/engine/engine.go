// Package engine carries out what package flow decides, on PostgreSQL.
package engine

import (
	"context"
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
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/flow"
)

// grace is how long work in hand may go on after a stop, and how long
// bookkeeping may take once a step has used up its own time.
const grace = 10 * time.Second

// Config is saga.Config with its defaults filled in.
type Config struct {
	Outbox       outbox.Outbox
	ReplyTopic   string
	Workers      int
	MaxCalls     int
	PollInterval time.Duration
	Retention    time.Duration
	Logger       *slog.Logger

	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// Engine is one replica.
type Engine struct {
	Config
	// Bell connects the engine to clients in the same process.
	Bell *Bell
	// Shift is maxShift, unless a test must not depend on the machine's speed.
	Shift time.Duration

	db       pg.DB
	plans    []*Plan
	observer *observer
	// patience is the longest that a healthy transaction can be idle.
	patience time.Duration
	// slots bounds the calls in flight for each step, so that a service that
	// hangs holds up no other.
	slots map[*flow.Step]chan struct{}
	// lastDue is, for each plan, the due time of the saga last claimed, in Unix microseconds.
	lastDue map[*Plan]*atomic.Int64
}

// New returns an engine for plans.
func New(pool *pgxpool.Pool, config Config, plans []*Plan) *Engine {
	e := &Engine{
		Config: config, Bell: NewBell(), Shift: maxShift, plans: plans, observer: newObserver(config, plans),
		db:    pg.DB{Pool: pool, Schema: pg.Schema(config.Outbox.Schema)},
		slots: map[*flow.Step]chan struct{}{}, lastDue: map[*Plan]*atomic.Int64{}, patience: grace,
	}
	for _, plan := range plans {
		e.lastDue[plan] = new(atomic.Int64)
		for step := range flow.Steps(plan.Steps) {
			if step.Kind == flow.External {
				e.slots[step] = make(chan struct{}, config.MaxCalls)
			}
			if code := plan.Code[step.Name]; code.Do.Local != nil || code.Undo.Local != nil {
				e.patience = max(e.patience, step.WorkTimeout()+grace)
			}
		}
	}
	return e
}

func (e *Engine) planOf(name string, shape int64) *Plan {
	i := slices.IndexFunc(e.plans, func(p *Plan) bool { return p.Name == name && p.Shape == shape })
	if i < 0 {
		return nil
	}
	return e.plans[i]
}

// Run works until ctx ends, and then until the work in hand has.
func (e *Engine) Run(ctx context.Context) {
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()

	// A worker that finds a saga wakes another, so an idle engine polls once, not once a worker.
	wake := make(chan struct{}, 1)
	var running sync.WaitGroup
	w := &worker{Engine: e, stop: ctx.Done(), wake: wake, dispatch: func(c call) {
		running.Go(func() { e.call(work, c) })
	}}
	for range e.Workers {
		running.Go(func() { w.serve(ctx, work) })
	}
	running.Go(func() { e.keepHouse(ctx) })
	e.poll(ctx, wake)

	defer time.AfterFunc(grace, abort).Stop()
	running.Wait()
}

// poll wakes a worker often after the bell has rung, since it rings before the
// ringer commits, and ever less often after that.
func (e *Engine) poll(ctx context.Context, wake chan<- struct{}) {
	for quiet := 1; ; quiet++ {
		ring(wake)
		select {
		case <-ctx.Done():
			return
		case <-e.Bell.rung:
			quiet = 0
		case <-time.After(retry.Delay(quiet, time.Millisecond, e.PollInterval)):
		}
	}
}

func (w *worker) serve(ctx, work context.Context) {
	for failures := 0; ctx.Err() == nil; {
		_, drained, err := w.work(work)
		if err != nil {
			failures++
			w.Logger.ErrorContext(ctx, "saga engine cannot work; will retry", "error", w.db.Schema.Explain(err))
			retry.Sleep(ctx, retry.Delay(failures, 50*time.Millisecond, 5*time.Second))
			continue
		}
		if failures = 0; drained {
			select {
			case <-ctx.Done():
			case <-w.wake:
			}
		}
	}
}

// Step does some of the work that is due, calls included, on the caller's
// goroutine, and reports whether there was any.
func (e *Engine) Step(ctx context.Context) (found bool, err error) {
	var calls []call
	w := worker{Engine: e, dispatch: func(c call) { calls = append(calls, c) }}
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
