package saga_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/inorder/inorder/saga"
)

func TestRoundsHaveKeysOfTheirOwnAndDoNotMakeTheSagaGrow(t *testing.T) {
	t.Parallel()
	keys := map[string]bool{}
	remind := saga.External[job]{Name: "remind", Do: saga.Invoke(func(_ context.Context, a saga.Attempt, _ job) (int, error) {
		keys[a.Key] = true
		return 0, nil
	}, nil)}
	r := runner(t, race(steps{waiting("approval")}, steps{saga.Repeat[job]{Name: "hourly", Steps: steps{sleeping("hour", time.Hour), remind}}}))
	size := func() int { return column[int](t, r.Pool, `SELECT length(progress) FROM sagas`)[0] }
	r.Start("1", job{})
	r.Advance(10 * time.Hour)
	before := size()
	r.Advance(20 * time.Hour)
	equal(t, size(), before)
	equal(t, len(keys), 30)

	ok(t, goAhead.Send(t.Context(), r.Client, "1", ""))
	equal(t, r.Finish("1").Status, saga.Completed)
	wantEntry(t, r.History("1"), "hour[30] abandoned")
}

func TestRoundsGoOnUntilTheConditionHoldsAndAreUndoneLastFirst(t *testing.T) {
	t.Parallel()
	logged := func(ctx context.Context, tx *saga.Tx, j *job) error {
		j.note("")
		return write(ctx, tx, "1", tx.Step)
	}
	thrice := func(j job) bool { return len(j.Notes) == 3 }
	r := runner(t, saga.Repeat[job]{Name: "rounds", Until: thrice, Steps: steps{local{Name: "a", Do: logged, Undo: logged}}}, refusal)
	r.Start("1", job{})
	wantEffects(t, r.Pool, "1", "a[0]", "a[1]", "a[2]", "a[2]", "a[1]", "a[0]")
}

func TestRepeatThatWouldNeverEndTurnsBack(t *testing.T) {
	t.Parallel()
	never := func(job) bool { return false }
	for want, repeat := range map[string]saga.Repeat[job]{
		"rounds timed out: its branches took longer than 24h0m0s": {Timeout: day, Steps: steps{sleeping("nap", 7*time.Hour)}},
		"rounds failed: every step of a round was skipped, so it would go round for ever": {
			Steps: steps{local{Name: "a", Do: writing("a"), When: never}},
		},
	} {
		repeat.Name, repeat.Until = "rounds", never
		r := runner(t, repeat)
		r.Start("1", job{})
		equal(t, r.Finish("1").Cause.String(), want)
	}
}

func TestWideRoundsAreDroppedOrKeptAndTheirBranchesStillTakeSignals(t *testing.T) {
	t.Parallel()
	var names []string
	for i := range 18 { // More branches than a saga's row holds.
		names = append(names, fmt.Sprint("n", i))
	}
	paid := step("pay")
	paid.When = func(j job) bool { return j.Notes[0] == "n0:kept" }
	last := func(j job) bool { return j.Notes[0] == "n0:last" }
	r := runner(t, saga.Repeat[job]{Name: "rounds", Until: last, Steps: steps{passports(func(name string) string { return name }), paid}}, refusal)
	r.Start("1", job{Items: names})
	for _, round := range []string{"dropped", "kept", "dropped", "last"} {
		for _, name := range slices.Backward(names) {
			ok(t, goAhead.Send(t.Context(), r.Client, "1", round, saga.To(name)))
		}
		r.Settle()
		equal(t, r.Get("1").State.Notes[17], "n17:"+round)
	}
	equal(t, r.Get("1").Status, saga.Compensated)
	wantEffects(t, r.Pool, "1", "pay", "-pay")
	equal(t, column[string](t, r.Pool, `SELECT DISTINCT substring(name FROM 'travellers\[.\]') FROM saga_parts WHERE name LIKE '%travellers%' ORDER BY 1`),
		[]string{"travellers[1]", "travellers[3]"})
}

func TestRoundsThatCanNoLongerBeUndoneDoNotMakeTheSagaGrow(t *testing.T) {
	t.Parallel()
	collect := fallback(steps{step("card")}, steps{local{Name: "dun", Do: writing("dun")}})
	monthly := saga.Repeat[job]{Name: "monthly", Until: func(job) bool { return false }, Steps: steps{collect, sleeping("month", 30*day)}}
	r := runner(t, saga.NoReturn[job]{}, monthly)
	size := func() int { return column[int](t, r.Pool, `SELECT length(progress) FROM sagas`)[0] }
	r.Start("1", job{})
	r.Advance(30 * day)
	before := size()
	r.Advance(90 * day)
	equal(t, size(), before)
}

func TestRoundsAfterThePointOfNoReturnAreStillUndoneWithTheirBranch(t *testing.T) {
	t.Parallel()
	daily := saga.Repeat[job]{Name: "daily", Until: func(job) bool { return false }, Steps: steps{step("a"), sleeping("day", day)}}
	limited := daily
	limited.Timeout = 36 * time.Hour
	for _, choice := range (steps{
		race(steps{daily}, steps{sleeping("end", limited.Timeout)}),
		fallback(steps{limited}, steps{sleeping("end", time.Hour)}),
	}) {
		r := runner(t, saga.NoReturn[job]{}, choice)
		r.Start("1", job{})
		r.Finish("1")
		wantEffects(t, r.Pool, "1", "a", "a", "-a", "-a")
	}
}
