package saga_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/saga"
)

var (
	change = saga.NewSignal[string]("change")
	// amend writes and notes its value, and then refuses "no" and fails on "broken".
	amend = saga.Amend[job, string]{Name: "amend", For: change, Do: func(ctx context.Context, tx *saga.Tx, j *job, value string) error {
		j.note(value)
		if err := write(ctx, tx, tx.SagaID, value); err != nil {
			return err
		}
		return map[string]error{"no": saga.Refuse("not that"), "broken": errBroken}[value]
	}}
	finally = saga.Finally[job]{Name: "end", Do: func(ctx context.Context, tx *saga.Tx, _ *job, end saga.Status) error {
		return write(ctx, tx, tx.SagaID, strings.TrimSpace(string(end)+" "+tx.Cause.Detail))
	}}
)

func TestAmendmentChangesTheStateOrIsRefusedAndTheSagaGoesOn(t *testing.T) {
	t.Parallel()
	r := runner(t, amend, step("a"), waiting("wait"), step("b"))
	r.Start("1", job{})
	for _, value := range []string{"x", "no", "broken", "y"} {
		ok(t, change.Send(t.Context(), r.Client, "1", value))
	}
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "go"))
	r.Advance(time.Second)
	wantEffects(t, r.Pool, "1", "a", "x") // All that was sent later waits for the one that is being retried.

	equal(t, r.Finish("1").State.Notes, []string{"x", "y", "go"})
	wantEffects(t, r.Pool, "1", "a", "x", "y", "b")
	wantEntry(t, r.History("1"), "amend[1] refused: not that")
	wantEntry(t, r.History("1"), "amend[2] abandoned")
}

func TestAmendmentOfASagaThatHasTurnedBackIsShownAsUnused(t *testing.T) {
	t.Parallel()
	r := runner(t, amend, waiting("wait"))
	r.Start("1", job{})
	ok(t, change.Send(t.Context(), r.Client, "1", "x"))
	ok(t, r.Client.Cancel(t.Context(), "1", ""))
	equal(t, r.Finish("1").State.Notes, nil)
	wantEntry(t, r.History("1"), "signal unused: change: the step that waited for the signal is past")
}

func TestFinallyRunsOnceAtEitherEnd(t *testing.T) {
	t.Parallel()
	r := runner(t, finally, step("a"), waiting("wait"))
	r.Start("good", job{})
	r.Start("bad", job{})
	ok(t, goAhead.Send(t.Context(), r.Client, "good", ""))
	r.Finish("bad")
	wantEffects(t, r.Pool, "good", "a", "completed")
	wantEffects(t, r.Pool, "bad", "a", "-a", "compensated no signal go within 168h0m0s")
}

func TestFinallyRunsForASagaThatIsCancelledBeforeItsFirstStep(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	d := saga.Define[job]("job.v1", step("a"), finally)
	client := must(saga.NewClient(db.Pool, db.Schema))
	start(t, db.Pool, client, d, "1", job{})
	ok(t, client.Cancel(t.Context(), "1", "second thoughts"))
	running(t, db, d)
	await(t, client, "1", saga.Compensated)
	wantEffects(t, db.Pool, "1", "compensated second thoughts")
}

func TestSagaDoesNotEndUntilItsFinallyCommits(t *testing.T) {
	t.Parallel()
	broken := errBroken
	r := runner(t, step("a"), saga.Finally[job]{Name: "end", Do: func(ctx context.Context, tx *saga.Tx, j *job, end saga.Status) error {
		ok(t, finally.Do(ctx, tx, j, end))
		return broken
	}})
	equal(t, r.Start("1", job{}).Status, saga.Running)
	equal(t, r.Finish("1").Status, saga.Stuck)
	broken = nil
	ok(t, r.Client.Resume(t.Context(), "1"))
	equal(t, r.Finish("1").Status, saga.Completed)
	wantEffects(t, r.Pool, "1", "a", "completed")
}
