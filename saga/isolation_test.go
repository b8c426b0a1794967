package saga_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/sagatest"
)

func historyOf(t *testing.T, client *saga.Client, id string) (lines []string) {
	t.Helper()
	for _, entry := range must(client.History(t.Context(), id)) {
		lines = append(lines, entry.String())
	}
	return lines
}

func TestSlowStepsLeaveTheApplicationAConnectionAndOtherEnginesTheirOwn(t *testing.T) {
	t.Parallel()
	db, proceed := newDB(t), make(chan struct{})
	pool := poolOf(t, db, 4, 0)
	var inside atomic.Int32
	slow := saga.Define[job]("slow", local{Name: "a", Timeout: time.Hour, Do: func(context.Context, *saga.Tx, *job) error {
		inside.Add(1)
		<-proceed
		return nil
	}})
	e := newEngine(t, pool, saga.Config{Schema: db.Schema, Workers: 8}, slow)
	background(t, e.Run)
	defer close(proceed)
	for i := range 8 {
		start(t, pool, e.Client, slow, fmt.Sprint(i), job{})
	}
	testharness.Eventually(t, "the steps have all that they can get", func() bool { return inside.Load() >= 4 })

	quick := saga.Define[job]("quick", step("a"))
	background(t, newEngine(t, pool, saga.Config{Schema: db.Schema}, quick).Run)
	start(t, pool, e.Client, quick, "quick", job{})
	await(t, e.Client, "quick", saga.Completed)
}

func TestStepsThatAlsoQueryThePoolAllFinish(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	pool := poolOf(t, db, 4, 0)
	d := saga.Define[job]("job", local{Name: "a", Retry: saga.Retry{Attempts: 1}, Do: func(ctx context.Context, _ *saga.Tx, _ *job) error {
		return pool.Ping(ctx)
	}})
	e := newEngine(t, pool, saga.Config{Schema: db.Schema, Workers: 8}, d)
	for i := range 40 {
		start(t, pool, e.Client, d, fmt.Sprint(i), job{})
	}
	background(t, e.Run)
	for i := range 40 {
		await(t, e.Client, fmt.Sprint(i), saga.Completed)
	}
}

func TestFunctionThatHangsIsAbandonedAndCountedAndOnlyItsSagaWaits(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	twice := saga.Retry{Attempts: 2, Delay: time.Millisecond}
	for name, hanging := range map[string]func(hang func(job)) saga.Step[job]{
		"local step": func(hang func(job)) saga.Step[job] {
			return local{Name: "a", Timeout: timeout, Retry: twice, Do: func(_ context.Context, _ *saga.Tx, j *job) error { hang(*j); return nil }}
		},
		"condition": func(hang func(job)) saga.Step[job] {
			return local{Name: "a", Timeout: timeout, Retry: twice, Do: returning(nil), When: func(j job) bool { hang(j); return true }}
		},
		"call": func(hang func(job)) saga.Step[job] {
			call := func(_ context.Context, _ saga.Attempt, j job) (int, error) { hang(j); return 0, nil }
			return saga.External[job]{Name: "a", Timeout: timeout, Retry: twice, Do: saga.Invoke(call, nil)}
		},
		"record": func(hang func(job)) saga.Step[job] {
			call := func(context.Context, saga.Attempt, job) (int, error) { return 0, nil }
			return saga.External[job]{Name: "a", Timeout: timeout, Retry: twice, Do: saga.Invoke(call, func(j *job, _ int) { hang(*j) })}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var hung atomic.Int32
			db := newDB(t)
			d := saga.Define("job", hanging(func(j job) {
				if len(j.Items) > 0 {
					hung.Add(1)
					<-t.Context().Done()
				}
			}))
			e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema, Workers: 2, MaxCalls: 1}, d)
			background(t, e.Run)
			// A slow machine can use up an attempt's time before the function is called, so a saga may need repeating.
			runUntil := func(what string, state job, done func(saga.RawSaga) bool) {
				ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
				defer cancel()
				for n := 0; ; n++ {
					id := fmt.Sprint(what, n)
					start(t, db.Pool, e.Client, d, id, state)
					s, err := e.Wait(ctx, id)
					if err != nil {
						t.Fatalf("%s: %v", id, err)
					} else if done(s) {
						return
					}
				}
			}
			runUntil("hangs twice", job{Items: []string{""}}, func(s saga.RawSaga) bool {
				equal(t, []any{s.Status, s.Cause.Event}, []any{saga.Compensated, saga.StepTimedOut})
				calls := hung.Swap(0)
				equal(t, calls > 2, false)
				return calls == 2
			})
			runUntil("completes", job{}, func(s saga.RawSaga) bool { return s.Status == saga.Completed })
		})
	}
}

func TestStepThatHangsIsCountedThoughTwoReplicasTakeItInTurn(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	d := saga.Define[job]("job", local{Name: "a", Timeout: 100 * time.Millisecond, Retry: saga.Retry{Attempts: 2, Delay: time.Millisecond},
		Do: func(context.Context, *saga.Tx, *job) error {
			<-t.Context().Done()
			return nil
		}})
	client, _ := running(t, db, d)
	running(t, db, d)
	start(t, db.Pool, client, d, "1", job{})
	await(t, client, "1", saga.Compensated)
}

func TestKeptTransactionIsClosedToStepsAndParticipants(t *testing.T) {
	t.Parallel()
	var kept []pgx.Tx
	useKept := func(ctx context.Context, tx pgx.Tx) {
		for _, old := range kept {
			is(t, write(ctx, old, "1", "stray"), pgx.ErrTxClosed)
		}
		kept = append(kept, tx)
	}
	keep := func(ctx context.Context, tx *saga.Tx, _ *job) error { useKept(ctx, tx); return nil }
	r := runner(t, local{Name: "a", Do: keep}, local{Name: "b", Do: keep}, remote("c"), remote("d"), local{Name: "e", Do: keep})
	saga.Handle(r.Participant("worker"), do, func(ctx context.Context, tx pgx.Tx, _ saga.Request[string]) (string, error) {
		useKept(ctx, tx)
		return "", nil
	})
	equal(t, r.Start("1", job{}).Status, saga.Completed)
	equal(t, len(kept), 5)
	wantEffects(t, r.Pool, "1")
}

func TestStepsAndParticipantsMayChangeTheirRole(t *testing.T) {
	t.Parallel()
	role := "tenant_" + strings.ToLower(rand.Text())
	become := func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `SET LOCAL ROLE `+role)
		return err
	}
	asTenant := func(ctx context.Context, tx *saga.Tx, _ *job) error {
		if err := saga.Emit(tx, noted, tx.SagaID, ""); err != nil {
			return err
		}
		return become(ctx, tx)
	}
	r := runner(t, local{Name: "a", Do: asTenant}, step("b"), remote("c"), local{Name: "d", Do: asTenant})
	saga.Handle(r.Participant("worker"), do, func(ctx context.Context, tx pgx.Tx, _ saga.Request[string]) (string, error) {
		return "", become(ctx, tx)
	})
	exec(t, r.Pool, `CREATE ROLE `+role)
	defer exec(t, r.Pool, `DROP ROLE `+role)
	equal(t, r.Start("1", job{}).Status, saga.Completed)
	wantEffects(t, r.Pool, "1", "b")
}

func TestStepStartsAndSignalsOtherSagasInItsTransaction(t *testing.T) {
	t.Parallel()
	other := saga.Define[job]("other", waiting("wait"))
	r := sagatest.New(t, saga.Define[job]("job", local{Name: "a", Do: func(ctx context.Context, tx *saga.Tx, j *job) error {
		id := "for " + tx.SagaID
		must(other.Start(ctx, tx, tx.Sagas(), id, job{}))
		ok(t, goAhead.Send(ctx, tx.Sagas(), id, "hello"))
		if len(j.Items) > 0 {
			return saga.Refuse("no")
		}
		return nil
	}}), other)
	r.Start("1", job{})
	r.Start("2", job{Items: []string{""}})
	equal(t, must(other.Get(t.Context(), r.Client, "for 1")).State.Notes, []string{"hello"})
	wantEntry(t, r.History("for 1"), "signalled: go (by saga 1)")
	_, err := r.Client.Get(t.Context(), "for 2")
	is(t, err, saga.ErrNotFound)
}

// stopped runs a saga of a local step and one of a call, and stops the engine while both are in hand.
func stopped(t *testing.T, grace time.Duration, finish func(ctx context.Context, stopping <-chan struct{}) error) (*inordertest.DB, *saga.Client, []saga.AnyDefinition) {
	db, began, stopping := newDB(t), make(chan struct{}, 4), make(chan struct{})
	work := func(ctx context.Context) error {
		began <- struct{}{}
		return finish(ctx, stopping)
	}
	once := saga.Retry{Attempts: 1}
	locally := saga.Define("local", local{Name: "a", Timeout: time.Hour, Retry: once, Do: func(ctx context.Context, _ *saga.Tx, _ *job) error { return work(ctx) }}, step("next"))
	calling := saga.Define("call", saga.External[job]{Name: "a", Timeout: time.Hour, Retry: once,
		Do: saga.Invoke(func(ctx context.Context, _ saga.Attempt, _ job) (int, error) { return 0, work(ctx) }, nil)}, step("next"))
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, locally, calling)
	engine.Unwrap(e).StopGrace = grace
	stop := background(t, e.Run)
	start(t, db.Pool, e.Client, locally, "local", job{})
	start(t, db.Pool, e.Client, calling, "call", job{})
	testharness.Receive(t, began)
	testharness.Receive(t, began)
	testharness.Eventually(t, "the engine is healthy", func() bool { return e.Health() == nil })
	go stop()
	testharness.Eventually(t, "the stop has begun", func() bool { return e.Health() != nil })
	close(stopping)
	stop()
	equal(t, column[string](t, db.Pool, `SELECT what FROM effects`), nil)
	return db, e.Client, []saga.AnyDefinition{locally, calling}
}

func TestStopLetsStepsAndCallsFinishAndTakesNoNewWork(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	db, client, definitions := stopped(t, time.Hour, func(ctx context.Context, stopping <-chan struct{}) error {
		runs.Add(1)
		<-stopping
		return ctx.Err()
	})
	running(t, db, definitions...)
	await(t, client, "local", saga.Completed)
	await(t, client, "call", saga.Completed)
	equal(t, runs.Load(), 2)
}

func TestWorkThatOutlastsTheStopsGraceLosesNoAttempt(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	db, client, definitions := stopped(t, time.Millisecond, func(ctx context.Context, _ <-chan struct{}) error {
		if runs.Add(1) <= 2 {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	running(t, db, definitions...)
	await(t, client, "local", saga.Completed)
	await(t, client, "call", saga.Completed)
	equal(t, historyOf(t, client, "local"), []string{"a done", "next done"})
	equal(t, historyOf(t, client, "call"), []string{"a started", "a interrupted: the program is stopping", "a started", "a done", "next done"})
}
