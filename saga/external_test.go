package saga_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
)

func TestCallOfUnknownOutcomeIsRetriedUnderOneKeyAndThenUndone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		answers []error
		undone  bool
	}{
		"errors":                 {[]error{errBroken, errBroken, errBroken}, true},
		"refusal after an error": {[]error{errBroken, saga.Refuse("no")}, true},
		"refusal":                {[]error{saga.Refuse("no")}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var calls, undos []saga.Attempt
			var calledAt, undoneAt time.Time
			var now func() time.Time
			r := runner(t, saga.External[job]{
				Name: "pay", Retry: saga.Retry{Attempts: 3},
				Do: saga.Invoke(func(_ context.Context, a saga.Attempt, _ job) (string, error) {
					calls, calledAt = append(calls, a), now()
					return "", c.answers[a.Number-1]
				}, (*job).note),
				Undo: func(_ context.Context, a saga.Attempt, _ job) error {
					undos, undoneAt = append(undos, a), now()
					return nil
				},
			})
			now = r.Now
			r.Start("1", job{})
			equal(t, r.Finish("1").Status, saga.Compensated)

			equal(t, len(calls), len(c.answers))
			key := calls[0].Key
			equal(t, slices.ContainsFunc(calls, func(a saga.Attempt) bool { return a.Key != key }), false)
			if equal(t, len(undos) == 1, c.undone); c.undone {
				equal(t, []any{undos[0].Undoes, undos[0].Uncertain, undos[0].Key == key}, []any{key, true, false})
			}
			if name == "errors" {
				equal(t, undoneAt.Sub(calledAt), time.Minute)
			}
		})
	}
}

// slowCall is a step whose first call ignores its context, as a paused process would.
type slowCall struct {
	began   chan string
	proceed chan struct{}
	undos   atomic.Int32
}

func newSlowCall(t *testing.T, timeout time.Duration, attempts int) (*slowCall, saga.External[job]) {
	c := &slowCall{began: make(chan string, 100), proceed: make(chan struct{})}
	var calls atomic.Int32
	return c, saga.External[job]{
		Name: "pay", Timeout: timeout, Retry: saga.Retry{Attempts: attempts, Delay: time.Millisecond},
		Do: saga.Invoke(func(_ context.Context, a saga.Attempt, _ job) (string, error) {
			if c.began <- a.Key; calls.Add(1) == 1 {
				select {
				case <-c.proceed:
				case <-t.Context().Done():
				}
			}
			return "receipt", nil
		}, (*job).note),
		Undo: func(context.Context, saga.Attempt, job) error {
			c.undos.Add(1)
			return nil
		},
	}
}

// skip moves the database's clock, as sagas see it, ahead.
func skip(t *testing.T, db *inordertest.DB, by string) {
	exec(t, db.Pool, `CREATE OR REPLACE FUNCTION `+db.Schema+`.saga_now() RETURNS timestamptz LANGUAGE sql RETURN clock_timestamp() + interval '`+by+`'`)
}

func TestCancellationWaitsForTheCallInFlight(t *testing.T) {
	t.Parallel()
	call, pay := newSlowCall(t, time.Hour, 1)
	d, db := saga.Define[job]("job", pay), newDB(t)
	client, _ := running(t, db, d)
	start(t, db.Pool, client, d, "1", job{})
	testharness.Receive(t, call.began)
	ok(t, client.Cancel(t.Context(), "1", "changed my mind"))
	testharness.Eventually(t, "the engine sees the cancellation", func() bool {
		return must(client.Get(t.Context(), "1")).Cause.Event == saga.Cancelled
	})
	equal(t, must(client.Get(t.Context(), "1")).Active[0].Undo, false)

	close(call.proceed)
	equal(t, string(await(t, client, "1", saga.Compensated).State), `{"Notes":["receipt"],"Items":null}`)
	equal(t, call.undos.Load(), 1)
}

func TestCallThatIsNeverHeardFromIsRepeatedByAnotherReplicaUnderTheSameKey(t *testing.T) {
	t.Parallel()
	call, pay := newSlowCall(t, time.Hour, 2)
	d, db := saga.Define[job]("job", pay), newDB(t)
	first := newEngine(t, db.Pool, saga.Config{Schema: db.Schema, MaxCalls: 1}, d)
	background(t, first.Run)
	start(t, db.Pool, first.Client, d, "1", job{})
	key := testharness.Receive(t, call.began)

	client, _ := running(t, db, d)
	skip(t, db, "2 hours")
	equal(t, testharness.Receive(t, call.began), key)
	await(t, client, "1", saga.Completed)
}

func TestCallThatSucceedsAfterItsUndoMakesTheSagaStuck(t *testing.T) {
	t.Parallel()
	call, pay := newSlowCall(t, time.Hour, 1)
	d, db := saga.Define[job]("job", step("a"), pay), newDB(t)
	client, _ := running(t, db, d)
	start(t, db.Pool, client, d, "1", job{})
	testharness.Receive(t, call.began)
	skip(t, db, "2 hours")
	await(t, client, "1", saga.Compensated)

	close(call.proceed)
	testharness.Eventually(t, "the late call is noticed", func() bool { return must(client.Get(t.Context(), "1")).Status == saga.Stuck })
	ok(t, client.Resume(t.Context(), "1"))
	await(t, client, "1", saga.Compensated)
	equal(t, call.undos.Load(), 2)
	wantEffects(t, db.Pool, "1", "a", "-a")
}

func TestHungServiceHoldsNoConnectionAndOnlyItsOwnStep(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	proceed := make(chan struct{})
	hung := saga.Define[job]("hung", saga.External[job]{Name: "call", Timeout: time.Hour, Do: saga.Invoke(
		func(context.Context, saga.Attempt, job) (int32, error) {
			defer func() { <-proceed }()
			return calls.Add(1), nil
		}, nil)})
	other, db := saga.Define[job]("other", step("a")), newDB(t)
	e := newEngine(t, poolOf(t, db, 1, 0), saga.Config{Schema: db.Schema, MaxCalls: 3}, hung, other)
	background(t, e.Run)
	for i := range 8 {
		start(t, db.Pool, e.Client, hung, fmt.Sprint(i), job{})
	}
	testharness.Eventually(t, "the calls begin", func() bool { return calls.Load() >= 3 })
	start(t, db.Pool, e.Client, other, "other", job{})
	await(t, e.Client, "other", saga.Completed)
	inFlight := calls.Load()

	close(proceed)
	for i := range 8 {
		await(t, e.Client, fmt.Sprint(i), saga.Completed)
	}
	equal(t, []int32{inFlight, calls.Load()}, []int32{3, 8})
}

func TestShortPolicyForACallLeavesItsUndoTheDefaultOne(t *testing.T) {
	t.Parallel()
	r := runner(t, saga.External[job]{
		Name: "pay", Retry: saga.Retry{Attempts: 1, Delay: time.Millisecond, MaxDelay: time.Millisecond},
		Do:   saga.Invoke(func(context.Context, saga.Attempt, job) (string, error) { return "", nil }, nil),
		Undo: func(context.Context, saga.Attempt, job) error { return errBroken },
	}, refusal)
	began := r.Now()
	r.Start("1", job{})
	equal(t, r.Finish("1").Active, []saga.ActiveStep{{Step: "pay", Undo: true, Stuck: true, Failures: 10, LastError: "broken"}})
	if tried := r.Now().Sub(began); tried < 3*time.Minute {
		t.Errorf("the undo was given up after %s", tried)
	}
}

func TestCallThatRunsOutOfTimeReadsLikeOneThatIsNeverHeardFrom(t *testing.T) {
	t.Parallel()
	r := runner(t, saga.External[job]{
		Name: "pay", Timeout: time.Millisecond, Retry: saga.Retry{Attempts: 1},
		Do: saga.Invoke(func(ctx context.Context, _ saga.Attempt, _ job) (string, error) {
			<-ctx.Done()
			return "", ctx.Err()
		}, nil),
	})
	equal(t, r.Start("1", job{}).Cause.String(), "pay timed out: no answer within 1ms")
}

func TestSagaThatFindsNoRoomForItsCallIsOverdue(t *testing.T) {
	t.Parallel()
	call, pay := newSlowCall(t, time.Hour, 1)
	d, db := saga.Define[job]("job", pay), newDB(t)
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema, MaxCalls: 1}, d)
	background(t, e.Run)
	start(t, db.Pool, e.Client, d, "hung", job{})
	testharness.Receive(t, call.began)
	start(t, db.Pool, e.Client, d, "next", job{})
	awaitStep(t, e.Client, "next", "pay")
	skip(t, db, "30 minutes")
	testharness.Eventually(t, "it is put off again", func() bool {
		return column[bool](t, db.Pool, `SELECT due_at > now() + '20 minutes' FROM sagas WHERE id = 'next'`)[0]
	})
	equal(t, must(e.InFlight(t.Context())), []saga.Count{{Definition: "job", Running: 2, Overdue: 1}})

	close(call.proceed)
	await(t, e.Client, "next", saga.Completed)
}
