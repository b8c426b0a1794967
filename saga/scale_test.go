package saga_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
)

// multiply copies a saga n times. Copies of a finished one are not due for the sweep.
func multiply(t testing.TB, db *inordertest.DB, id string, n int) {
	exec(t, db.Pool, `WITH s AS MATERIALIZED (SELECT * FROM sagas WHERE id = $1 LIMIT 1)
		INSERT INTO sagas (id, started_at, due_at, finished_at, shape, committed, definition, outline, status, state, progress)
		SELECT id || n, started_at, due_at + n * interval '1 ms', finished_at + '1 day', shape, committed, definition, outline, status, state, progress
		FROM s, generate_series(1, $2::int) n`, id, n)
}

func settle(t testing.TB, e *saga.Engine) {
	for found := true; found; {
		found = must(engine.Unwrap(e).Step(t.Context()))
	}
}

func TestWorkFollowsTheBatchWithPlansCachedOnEmptyTables(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	exec(t, db.Pool, `ALTER TABLE sagas SET (autovacuum_enabled = off); ALTER TABLE saga_history SET (autovacuum_enabled = off)`)
	exec(t, db.Pool, `VACUUM ANALYZE sagas, saga_history`)
	pool := poolOf(t, db, 1, 0)
	d := saga.Define("job", step("a"), saga.Wait[job]{Name: "timer", Until: func(job) time.Time { return time.Unix(1, 0) }}, waiting("wait"))
	e := newEngine(t, pool, saga.Config{Schema: db.Schema}, d)
	exec(t, db.Pool, `INSERT INTO policy_statements (setting, value) VALUES ('saga_retention', '1')`) // A microsecond.
	round := func(id string) {
		start(t, pool, e.Client, d, id, job{}, saga.Labels{"id": id})
		ok(t, goAhead.Send(t.Context(), e.Client, id, ""))
		settle(t, e)
		await(t, e.Client, id, saga.Completed)
		must(e.History(t.Context(), id))
		must(e.List(t.Context(), saga.Filter{Status: saga.Stuck}))
		must(e.List(t.Context(), saga.Filter{After: "waiting5"}))
		must(e.List(t.Context(), saga.Filter{Prefix: "waiting777"}))
		must(e.List(t.Context(), saga.Filter{Label: "id=" + id}))
		ok(t, e.Check(t.Context()))
		ok(t, engine.Unwrap(e).Sweep(t.Context()))
	}
	const rounds, many = 10, 20_000
	for i := range rounds {
		round(fmt.Sprint(i))
	}
	start(t, pool, e.Client, d, "waiting", job{})
	start(t, pool, e.Client, d, "finished", job{})
	ok(t, e.Cancel(t.Context(), "finished", ""))
	settle(t, e)
	multiply(t, db, "finished", many)
	multiply(t, db, "waiting", many)
	exec(t, db.Pool, `INSERT INTO saga_history SELECT now(), 1, 'waiting' || n, '[]' FROM generate_series(1, $1::int) n`, many)
	round("last")

	pool.Close() // A backend reports its counts when it ends.
	testharness.Eventually(t, "the last sweep is counted", func() bool {
		return column[int](t, db.Pool, `SELECT n_tup_del FROM pg_stat_user_tables WHERE relid = 'sagas'::regclass`)[0] == rounds+2
	})
	read := column[int](t, db.Pool, `SELECT
		(SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = $1 AND relname LIKE 'saga%') +
		(SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = $1 AND relname LIKE 'saga%')`, db.Schema)[0]
	if read == 0 || read > many/5 {
		t.Errorf("read %d rows and index entries, beside %d sagas that had nothing to do", read, 2*many)
	}
}

// It counts the process's goroutines, so it runs alone.
func TestWaitingSagasHoldNoGoroutineOrConnection(t *testing.T) {
	db := newDB(t)
	pool := poolOf(t, db, 1, 0)
	d := saga.Define[job]("job", saga.Parallel[job]{Name: "p", Branches: []steps{
		{waiting("signal")}, {remote("reply")}, {saga.Wait[job]{Name: "timer", Sleep: day}},
	}})
	e := newEngine(t, pool, saga.Config{Schema: db.Schema}, d)
	background(t, e.Run)
	before := runtime.NumGoroutine()
	const sagas = 100
	for i := range sagas {
		start(t, db.Pool, e.Client, d, fmt.Sprint(i), job{})
	}
	for i := range sagas {
		awaitStep(t, e.Client, fmt.Sprint(i), "timer") // This takes the pool's one connection.
	}
	if grown := runtime.NumGoroutine() - before; grown > sagas/4 {
		t.Errorf("%d waiting sagas cost %d goroutines", sagas, grown)
	}
}

func TestEachLocalStepCostsOneRoundTripBesideItsOwn(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	var sent tally
	pool := poolOf(t, db, 1, 0, func(c *pgx.ConnConfig) { c.Tracer = &sent })
	var trips []int64
	count := func(context.Context, *saga.Tx, *job) error {
		trips = append(trips, sent.trips.Swap(0))
		return nil
	}
	d := saga.Define("job", local{Name: "a", Do: count}, local{Name: "b", Do: count}, local{Name: "c", Do: count})
	e := newEngine(t, pool, saga.Config{Schema: db.Schema}, d)
	engine.Unwrap(e).Pool.ChainFor = time.Hour
	for _, id := range []string{"one that prepares the statements", "1"} {
		trips = nil
		start(t, pool, e.Client, d, id, job{})
		settle(t, e)
	}
	equal(t, trips[1:], []int64{1, 1})
}

func TestCancelGetsInAfterASlowStep(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	slow := local{Name: "slow", Do: func(context.Context, *saga.Tx, *job) error {
		time.Sleep(150 * time.Millisecond) // Longer than a worker's shift.
		return nil
	}}
	d := saga.Define("job", slow, step("b"))
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, d)
	start(t, db.Pool, e.Client, d, "1", job{})
	must(engine.Unwrap(e).Step(t.Context()))
	ok(t, e.Cancel(t.Context(), "1", "changed my mind"))
	settle(t, e)
	await(t, e.Client, "1", saga.Compensated)
}

func TestLongSagaLetsALaterOnePass(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	var ran []string
	d := saga.Define("job", saga.Each[job, string]{Name: "items", Of: job.items, Steps: []saga.Step[string]{
		saga.Local[string]{Name: "note", Do: func(_ context.Context, tx *saga.Tx, _ *string) error {
			ran = append(ran, tx.SagaID)
			return nil
		}},
	}})
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, d)
	engine.Unwrap(e).Pool.ChainFor = 0
	start(t, db.Pool, e.Client, d, "long", job{Items: make([]string, 70)})
	start(t, db.Pool, e.Client, d, "short", job{Items: make([]string, 1)})
	settle(t, e)
	equal(t, slices.Index(ran, "short"), 64)
}

func TestEngineFindsASagaWhoseStartCommitsAfterALaterOnes(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	slow := must(db.Pool.Begin(t.Context()))
	defer func() { _ = slow.Rollback(t.Context()) }()
	d := saga.Define("job", local{Name: "a", Do: func(ctx context.Context, tx *saga.Tx, _ *job) error {
		if tx.SagaID == "later" {
			return slow.Commit(ctx)
		}
		return nil
	}})
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, d)
	must(d.Start(t.Context(), slow, e.Client, "earlier", job{}))
	start(t, db.Pool, e.Client, d, "later", job{})
	settle(t, e)
	await(t, e.Client, "earlier", saga.Completed)
}
