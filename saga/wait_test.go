package saga_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

const day = 24 * time.Hour

func TestEarlySignalsAreKeptAndTakenInOrder(t *testing.T) {
	t.Parallel()
	r := runner(t, saga.Wait[job]{Name: "sleep", Sleep: 3 * day}, waiting("first"), waiting("second"))
	r.Start("1", job{})
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "one"))
	is(t, inTx(r, func(tx pgx.Tx) error {
		ok(t, goAhead.Send(t.Context(), r.Client.In(tx), "1", "rolled back"))
		return errBroken
	}), errBroken)
	ok(t, r.Client.Signal(t.Context(), "1", "go", json.RawMessage(` "two"`+"\r\n")))

	r.Advance(3*day - time.Second)
	equal(t, r.Get("1").State.Notes, nil)
	r.Advance(time.Second)
	equal(t, r.Get("1").State.Notes, []string{"one", "two"})
	is(t, goAhead.Send(t.Context(), r.Client, "1", "three"), saga.ErrFinished)
}

func TestBadSignalIsRefusedOrNotedAndTheWaitGoesOn(t *testing.T) {
	t.Parallel()
	r := runner(t, waiting("wait"))
	due := r.Start("1", job{}).Active[0].Due
	is(t, r.Client.Signal(t.Context(), "1", "og", nil), saga.ErrUnknownSignal)
	is(t, r.Client.Signal(t.Context(), "2", "go", nil), saga.ErrNotFound)
	is(t, r.Client.Signal(t.Context(), "\x00", "go", nil), saga.ErrNotFound)
	for _, payload := range []string{`{`, "\"\xff\"", `"` + strings.Repeat("x", 1<<16) + `"`} {
		if err := r.Client.Signal(t.Context(), "1", "go", json.RawMessage(payload)); err == nil || !strings.Contains(err.Error(), "payload") {
			t.Errorf("%.10q: got %v, want an error about the payload", payload, err)
		}
	}

	ok(t, r.Client.Signal(t.Context(), "1", "go", json.RawMessage(`7`)))
	r.Advance(day)
	active := r.Get("1").Active[0]
	equal(t, []any{active.Due, strings.Contains(active.LastError, "cannot unmarshal number")}, []any{due, true})
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "fine"))
	equal(t, r.Finish("1").State.Notes, []string{"fine"})
}

func TestWaitsEnd(t *testing.T) {
	t.Parallel()
	optional := waiting("optional")
	optional.Timeout, optional.Undo = day, writing("-optional")
	optional.OnTimeout = func(j *job) error {
		j.note("without")
		return nil
	}
	var began time.Time
	r := runner(t, saga.Wait[job]{Name: "until", Until: func(job) time.Time { return began.Add(time.Hour) }}, optional, waiting("by default"))
	began = r.Now()
	r.Start("1", job{})

	s := r.Finish("1")
	equal(t, s.FinishedAt.Sub(s.StartedAt), time.Hour+day+7*day)
	equal(t, s.Cause.String(), "by default timed out: no signal go within 168h0m0s")
	equal(t, s.State.Notes, []string{"without"})
	wantEffects(t, r.Pool, "1", "-optional")
}

func TestCancellationAtEachPoint(t *testing.T) {
	t.Parallel()
	failing := true
	flaky := local{Name: "b", Undo: writing("-b"), Do: func(ctx context.Context, tx *saga.Tx, j *job) error {
		if failing {
			return errBroken
		}
		return writing("b")(ctx, tx, j)
	}}
	d := saga.Define("job.v1", step("a"), flaky, remote("c"), waiting("d"), saga.NoReturn[job]{}, waiting("e"))
	r := sagatest.New(t, d)
	exec(t, r.Pool, effectsTable)
	serve(r.Participant("worker"), nil)
	cancel := func(id string, release func(), effects ...string) {
		t.Helper()
		for range 2 {
			ok(t, r.Client.Cancel(t.Context(), id, "why"))
			r.Settle()
		}
		release()
		s := r.Finish(id)
		equal(t, []any{s.Status, s.Cause.String()}, []any{saga.Compensated, "cancelled: why"})
		wantEffects(t, r.Pool, id, effects...)
	}

	start(t, r.Pool, r.Client, d, "before any step", job{})
	cancel("before any step", r.Settle)

	r.Start("between attempts", job{})
	failing = false
	cancel("between attempts", r.Settle, "a", "-a")

	all := []string{"a", "b", "c", "-c", "-b", "-a"}
	release := r.HoldCommands("worker")
	r.Start("with a command on its way", job{})
	cancel("with a command on its way", release, all...)

	r.Start("with the last signal unread", job{})
	ok(t, goAhead.Send(t.Context(), r.Client, "with the last signal unread", ""))
	cancel("with the last signal unread", r.Settle, all...)

	r.Start("too late", job{})
	for range 2 {
		ok(t, goAhead.Send(t.Context(), r.Client, "too late", ""))
		r.Settle()
		is(t, r.Client.Cancel(t.Context(), "too late", ""), saga.ErrTooLate)
	}
	equal(t, r.Get("too late").Status, saga.Completed)
}

func TestStepCannotCancelItsOwnSaga(t *testing.T) {
	t.Parallel()
	var r *sagatest.Runner[job]
	r = runner(t, local{Name: "a", Do: func(ctx context.Context, tx *saga.Tx, _ *job) error {
		return r.Client.In(tx).Cancel(ctx, tx.SagaID, "")
	}})
	if s := r.Start("1", job{}); s.Status != saga.Running || !strings.Contains(s.Active[0].LastError, "its own saga") {
		t.Errorf("got %+v, want the step to have failed", s.Info)
	}
}

func TestSignalsAreBounded(t *testing.T) {
	t.Parallel()
	r := runner(t, waiting("wait"))
	r.Start("1", job{})
	accepted := 0
	for accepted < 20 && goAhead.Send(t.Context(), r.Client, "1", strings.Repeat("x", 60<<10)) == nil {
		accepted++
	}
	equal(t, accepted, 17)
}
