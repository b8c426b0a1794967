package saga_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/saga"
)

func fallback(branches ...steps) saga.Fallback[job] {
	return saga.Fallback[job]{Name: "either", Branches: branches}
}

func race(branches ...steps) saga.Race[job] { return saga.Race[job]{Name: "race", Branches: branches} }

func sleeping(name string, d time.Duration) saga.Wait[job] {
	return saga.Wait[job]{Name: name, Sleep: d}
}

func TestAlternativeThatIsRefusedOrTimesOutIsUndoneBeforeTheNextBegins(t *testing.T) {
	t.Parallel()
	r := runner(t, step("before"), fallback(steps{step("a"), refusal}, steps{remote("silent")}, steps{step("c")}, steps{step("never")}), step("after"))
	serve(r.Participant("worker"), func(what string, _ saga.Request[string]) error {
		return map[string]error{"silent": saga.ReplyLater}[what]
	})
	r.Start("1", job{})
	s := r.Finish("1")
	equal(t, s.Status, saga.Completed)
	equal(t, s.Cause, saga.Entry{})
	wantEffects(t, r.Pool, "1", "before", "a", "-a", "silent", "-silent", "c", "after")
}

func TestLastAlternativeTurnsTheSagaBackAndNothingIsUndoneTwice(t *testing.T) {
	t.Parallel()
	causes := step("a")
	causes.Undo = func(ctx context.Context, tx *saga.Tx, _ *job) error {
		return write(ctx, tx, tx.SagaID, tx.Cause.String())
	}
	r := runner(t, step("before"), fallback(steps{causes, refusal}, steps{step("b"), local{Name: "nor", Do: refusal.Do}}))
	equal(t, r.Start("1", job{}).Cause.String(), "nor refused: no")
	wantEffects(t, r.Pool, "1", "before", "a", "no refused: no", "b", "-b", "-before")
}

func TestFallbackWorksAfterThePointOfNoReturn(t *testing.T) {
	t.Parallel()
	r := runner(t, saga.NoReturn[job]{}, fallback(steps{step("a"), refusal}, steps{local{Name: "b", Do: writing("b")}}))
	equal(t, r.Start("1", job{}).Status, saga.Completed)
	wantEffects(t, r.Pool, "1", "a", "-a", "b")
}

func TestSagaThatIsStuckInAnAlternativesUndoCanStillBeCancelled(t *testing.T) {
	t.Parallel()
	broken := errBroken
	sticky := local{Name: "a", Do: writing("a"), Undo: func(context.Context, *saga.Tx, *job) error { return broken }}
	r := runner(t, step("before"), fallback(steps{sticky, refusal}, steps{step("b")}))
	for _, id := range []string{"resumed", "cancelled"} {
		r.Start(id, job{})
		equal(t, r.Finish(id).Status, saga.Stuck)
	}
	ok(t, r.Client.Cancel(t.Context(), "cancelled", "enough"))
	r.Settle()
	broken = nil
	for id, want := range map[string]saga.Status{"resumed": saga.Completed, "cancelled": saga.Compensated} {
		ok(t, r.Client.Resume(t.Context(), id))
		equal(t, r.Finish(id).Status, want)
	}
	wantEffects(t, r.Pool, "cancelled", "before", "a", "-before")
}

func TestFirstBranchToEndWinsAndTheOthersAreUndone(t *testing.T) {
	t.Parallel()
	r := runner(t, race(steps{waiting("approval")}, steps{remote("page"), sleeping("patience", day), step("escalate")}), step("after"))
	serve(r.Participant("worker"), nil)
	r.Start("approved", job{})
	r.Start("ignored", job{})
	ok(t, goAhead.Send(t.Context(), r.Client, "approved", ""))
	r.Advance(2 * day)
	wantEffects(t, r.Pool, "approved", "page", "-page", "after")
	wantEffects(t, r.Pool, "ignored", "page", "escalate", "after")
	wantEntry(t, r.History("approved"), "race won: by approval")
}

func TestRaceIsDecidedByWhatCameFirstHoweverLateTheEngineIs(t *testing.T) {
	t.Parallel()
	other := saga.NewSignal[string]("other")
	impatient := saga.Wait[job]{Name: "second", For: saga.Receive[job](other, nil), Timeout: time.Hour}
	r := runner(t, race(steps{impatient}, steps{waiting("first")}))
	r.Start("beaten", job{})
	r.Start("timed out", job{})
	for _, id := range []string{"beaten", "timed out"} {
		ok(t, goAhead.Send(t.Context(), r.Client, id, "in time"))
	}
	exec(t, r.Pool, `UPDATE sagatest_clock SET now = now + interval '1 minute'`)
	ok(t, other.Send(t.Context(), r.Client, "beaten", ""))
	exec(t, r.Pool, `UPDATE sagatest_clock SET now = now + interval '1 day'`)
	r.Settle()
	for _, id := range []string{"beaten", "timed out"} {
		equal(t, r.Get(id).Status, saga.Completed)
		wantEntry(t, r.History(id), "race won: by first")
	}
}

func TestRefusalInARaceTurnsTheSagaBack(t *testing.T) {
	t.Parallel()
	r := runner(t, race(steps{step("a"), sleeping("nap", day)}, steps{remote("b")}))
	saga.Handle(r.Participant("worker"), do, func(context.Context, pgx.Tx, saga.Request[string]) (string, error) { return "", saga.Refuse("no") })
	equal(t, r.Start("1", job{}).Cause.String(), "b refused: no")
	wantEffects(t, r.Pool, "1", "a", "-a")
}

func TestStepsThatFollowAnAnswerCountFromWhenItCame(t *testing.T) {
	t.Parallel()
	impatient := saga.Wait[job]{Name: "other", For: saga.Receive[job](saga.NewSignal[string]("other"), nil), Timeout: time.Hour}
	for _, rival := range (steps{sleeping("deadline", time.Hour), impatient}) {
		r := runner(t, race(steps{rival}, steps{waiting("approval"), step("a"), step("b")}))
		r.Start("1", job{})
		ok(t, goAhead.Send(t.Context(), r.Client, "1", "in time"))
		exec(t, r.Pool, `UPDATE sagatest_clock SET now = now + interval '1 day'`)
		equal(t, r.Finish("1").Status, saga.Completed)
		wantEntry(t, r.History("1"), "race won: by b")
	}
}

func TestRoundsThatNeverWaitDoNotKeepAnotherBranchFromWinning(t *testing.T) {
	t.Parallel()
	chunk := local{Name: "chunk", Do: func(_ context.Context, _ *saga.Tx, j *job) error {
		j.note("")
		return nil
	}}
	work := saga.Repeat[job]{Name: "work", Steps: steps{chunk}, Until: func(j job) bool { return len(j.Notes) > 30 }}
	r := runner(t, sleeping("later", time.Hour), race(steps{work}, steps{waiting("stop"), step("stopped")}))
	r.Start("1", job{})
	ok(t, goAhead.Send(t.Context(), r.Client, "1", ""))
	r.Finish("1")
	wantEntry(t, r.History("1"), "race won: by stopped")
}
