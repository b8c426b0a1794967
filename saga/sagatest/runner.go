// Package sagatest runs sagas in tests: the real engine on a real PostgreSQL,
// with no broker, no background work, and a clock that moves only when told to.
package sagatest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
)

// Runner runs the sagas of one definition, in a schema of its own. Its methods
// fail the test on any error. It is not safe for concurrent use.
//
// The clock governs retries, timers, replies' timeouts and commands' expiry. The
// context that a step's function gets still ends in real time.
type Runner[S any] struct {
	// DB is for the test's own tables.
	*inordertest.DB
	// Client signals, cancels and resumes. Call [Runner.Settle] afterwards.
	Client *saga.Client

	t          inordertest.TB
	ctx        context.Context
	definition *saga.Definition[S]
	engine     *engine.Engine
	now        time.Time
	post       post
}

// copied is a definition whose functions Faults can wrap.
type copied struct{ engine.Holder }

func (c copied) Name() string { return engine.PlanOf(c).Name }

// New returns a runner of definition and its children, and of any others that its steps start.
// It gets its database from [inordertest.NewDB].
func New[S any](t inordertest.TB, definition *saga.Definition[S], others ...saga.AnyDefinition) *Runner[S] {
	t.Helper()
	r := &Runner[S]{DB: inordertest.NewDB(t), t: t, ctx: context.Background(), definition: definition}
	plans := []*engine.Plan{engine.PlanOf(definition)}
	for _, other := range others {
		plans = append(plans, engine.PlanOf(other))
	}
	var copies []saga.AnyDefinition
	for _, plan := range engine.WithChildren(plans...) {
		copies = append(copies, copied{engine.Hold(plan.Clone())})
	}
	quiet := slog.New(slog.DiscardHandler)

	e, err := saga.NewEngine(r.Pool, saga.Config{Schema: r.Schema, Logger: quiet}, copies...)
	r.check(err)
	c, err := consumer.New(r.Pool, consumer.Config{Name: "sagatest", Schema: r.Schema, Logger: quiet})
	r.check(err)
	e.HandleReplies(c)
	r.Client, r.engine = e.Client, engine.Unwrap(e)
	r.post = post{
		consumer: c, open: map[string]bool{e.ReplyTopic(): true},
		delivered: map[string]bool{}, retries: map[outbox.Aggregate]redelivery{},
	}

	r.exec(`CREATE TABLE inorder.sagatest_clock AS SELECT now() AS now`)
	// Its callers turn sequential scans off, under which this one would seem dear enough to compile at each call.
	r.exec(`CREATE OR REPLACE FUNCTION inorder.saga_now() RETURNS timestamptz LANGUAGE plpgsql VOLATILE
		SET enable_seqscan = on AS $$ BEGIN RETURN (SELECT now FROM inorder.sagatest_clock); END $$`)
	r.setClock(time.Now().UTC().Truncate(time.Second))
	return r
}

func (r *Runner[S]) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("sagatest: %v", err)
	}
}

func (r *Runner[S]) sql(statement string) string { return pg.Schema(r.Schema).SQL(statement) }

func (r *Runner[S]) exec(sql string, args ...any) {
	r.t.Helper()
	_, err := r.Pool.Exec(r.ctx, r.sql(sql), args...)
	r.check(err)
}

// Start starts a saga, settles, and returns it.
func (r *Runner[S]) Start(id string, state S) saga.Saga[S] {
	r.t.Helper()
	r.check(pgx.BeginFunc(r.ctx, r.Pool, func(tx pgx.Tx) error {
		_, err := r.definition.Start(r.ctx, tx, r.Client, id, state)
		return err
	}))
	r.Settle()
	return r.Get(id)
}

// Get returns a saga as it stands.
func (r *Runner[S]) Get(id string) saga.Saga[S] {
	r.t.Helper()
	s, err := r.definition.Get(r.ctx, r.Client, id)
	r.check(err)
	return s
}

// History returns a saga's history, each entry as its String. A line follows for
// each command that a participant's function has failed on, with the error.
func (r *Runner[S]) History(id string) (lines []string) {
	r.t.Helper()
	history, err := r.Client.History(r.ctx, id)
	r.check(err)
	for _, entry := range history {
		lines = append(lines, entry.String())
	}
	failures, err := r.Client.CommandFailures(r.ctx, id)
	r.check(err)
	for _, f := range failures {
		lines = append(lines, fmt.Sprintf("participant %s failed on %s: %s", f.Participant, f.Command, f.LastError))
	}
	return lines
}

// Settle runs steps, and delivers commands and replies, until all that is left
// is to wait.
func (r *Runner[S]) Settle() {
	r.t.Helper()
	for busy := true; busy; {
		found, err := r.engine.Step(r.ctx)
		r.check(err)
		busy = found || r.deliver()
	}
}

// Now returns the clock's time.
func (r *Runner[S]) Now() time.Time { return r.now }

func (r *Runner[S]) setClock(now time.Time) {
	r.t.Helper()
	r.now = now
	r.exec(`UPDATE inorder.sagatest_clock SET now = $1::timestamptz`, now)
}

// nextDue returns when something next happens of its own accord, or zero.
func (r *Runner[S]) nextDue() time.Time {
	r.t.Helper()
	var due *time.Time
	r.check(r.Pool.QueryRow(r.ctx, r.sql(`SELECT min(due_at) FROM inorder.sagas`)).Scan(&due))
	next := *cmp.Or(due, &time.Time{})
	for _, retry := range r.post.retries {
		if retry.at.After(r.now) && (next.IsZero() || retry.at.Before(next)) {
			next = retry.at
		}
	}
	return next
}

// Advance moves the clock on by d, stopping to settle whenever something is due.
func (r *Runner[S]) Advance(d time.Duration) {
	r.t.Helper()
	end := r.now.Add(d).Truncate(time.Microsecond)
	for r.Settle(); r.now.Before(end); r.Settle() {
		next := r.nextDue()
		if next.IsZero() || next.After(end) {
			next = end
		}
		r.setClock(next)
	}
}

// Finish moves the clock on until the saga is completed, compensated or stuck,
// or waits for a child that is stuck, and returns it.
func (r *Runner[S]) Finish(id string) saga.Saga[S] {
	r.t.Helper()
	for {
		r.Settle()
		s, next := r.Get(id), r.nextDue()
		if s.Status != saga.Running && s.Status != saga.Compensating || next.IsZero() {
			return s
		}
		r.setClock(next)
	}
}
