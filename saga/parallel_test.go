package saga_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/saga"
)

func TestParallelBranchesLoseNoneOfEachOthersWrites(t *testing.T) {
	t.Parallel()
	call := func(name string) saga.Step[job] {
		return saga.External[job]{Name: name, Do: saga.Invoke(func(context.Context, saga.Attempt, job) (string, error) { return name, nil }, (*job).note)}
	}
	r := runner(t, saga.Parallel[job]{Name: "all", Branches: []steps{{call("x")}, {call("y")}, {remote("z"), step("after z")}, {waiting("w")}}}, step("last"))
	serve(r.Participant("worker"), nil)
	r.Start("1", job{})
	wantEffects(t, r.Pool, "1", "z", "after z")
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "w"))
	equal(t, slices.Sorted(slices.Values(r.Finish("1").State.Notes)), []string{"w", "x", "y", "z"})
	wantEffects(t, r.Pool, "1", "z", "after z", "last")
}

func reserveEach() saga.Each[job, string] {
	self := func(item string) string { return item }
	return saga.Each[job, string]{
		Name: "items", Of: job.items, Collect: func(j *job, items []string) { j.Notes = items },
		Steps: []saga.Step[string]{saga.Remote[string]{
			Name: "reserve", Do: saga.Call(do, self, func(item *string, _ string) { *item += "!" }), Undo: saga.Call(undo, self, nil),
		}},
	}
}

func TestEachUndoesOnlyWhatTookEffectWithItsOwnElement(t *testing.T) {
	t.Parallel()
	r := runner(t, reserveEach(), local{Name: "forget", Do: func(_ context.Context, _ *saga.Tx, j *job) error {
		j.Items = nil
		return nil
	}}, refusal)
	serve(r.Participant("worker"), func(what string, _ saga.Request[string]) error {
		return map[string]error{"gone": saga.Refuse("sold out")}[what]
	})

	equal(t, r.Start("all", job{Items: []string{"a", "b"}}).State.Notes, []string{"a!", "b!"})
	wantEffects(t, r.Pool, "all", "a", "b", "-a!", "-b!")

	equal(t, r.Start("some", job{Items: []string{"a", "gone", "b"}}).Cause.String(), "reserve[1] refused: sold out")
	wantEffects(t, r.Pool, "some", "a", "b", "-a!", "-b!")

	equal(t, r.Start("none", job{}).Cause.Step, "no")
	equal(t, r.Start("too many", job{Items: make([]string, 1001)}).Cause.Detail, "1001 elements; the limit is 1000")
}

func TestResultsOfAnEachWithoutCollectDoNotVanishUnseen(t *testing.T) {
	t.Parallel()
	each := reserveEach()
	each.Collect = nil
	r := runner(t, each) // Its undo reads the result, so the definition makes sense.
	serve(r.Participant("worker"), nil)
	r.Start("1", job{Items: []string{"a"}})
	wantEntry(t, r.History("1"), "items done: it has no Collect, so what its branches recorded is not in the state")

	each.Steps = []saga.Step[string]{saga.Remote[string]{Name: "quote", Do: each.Steps[0].(saga.Remote[string]).Do}}
	wantPanic(t, `step "items": Collect is missing, so what step "quote" records would be lost`, func() { saga.Define[job]("job", each) })
}

func TestSameStepsStandTwiceUnderDifferentlyNamedParents(t *testing.T) {
	t.Parallel()
	leg := steps{remote("seat"), step("note")}
	r := runner(t, saga.Group[job]{Name: "out", Steps: leg}, saga.Group[job]{Name: "back", Steps: leg}, refusal)
	serve(r.Participant("worker"), nil) // It would pass over a second command with the first one's id.
	r.Start("1", job{})
	wantEffects(t, r.Pool, "1", "seat", "note", "seat", "note", "-note", "-seat", "-note", "-seat")
	wantEntry(t, r.History("1"), "undo back/seat done")
}

func TestEachNests(t *testing.T) {
	t.Parallel()
	note := func(ctx context.Context, tx *saga.Tx, s *string) error {
		return write(ctx, tx, "1", fmt.Sprint(tx.Step, *s))
	}
	r := runner(t, saga.Each[job, string]{Name: "words", Of: job.items, Steps: []saga.Step[string]{
		saga.Each[string, string]{Name: "letters", Of: func(s string) []string { return strings.Split(s, "") }, Steps: []saga.Step[string]{
			saga.Local[string]{Name: "note", Do: note},
		}},
	}})
	equal(t, r.Start("1", job{Items: []string{"ab", "c"}}).Status, saga.Completed)
	wantEffects(t, r.Pool, "1", "note[0][0]a", "note[0][1]b", "note[1][0]c")
}

func TestGroupHasATimeoutAndAnUndoOfItsOwn(t *testing.T) {
	t.Parallel()
	r := runner(t, saga.Parallel[job]{Name: "both", Timeout: day, Undo: writing("-both"), Branches: []steps{{step("a")}, {waiting("wait")}}}, refusal)
	r.Start("slow", job{})
	r.Start("quick", job{})
	ok(t, goAhead.Send(t.Context(), r.Client, "quick", ""))

	equal(t, r.Finish("slow").Cause.String(), "both timed out: its branches took longer than 24h0m0s")
	wantEffects(t, r.Pool, "slow", "a", "-a")
	wantEffects(t, r.Pool, "quick", "a", "-both", "-a")
}

func TestNestingCannotMultiplyBranchesWithoutBound(t *testing.T) {
	t.Parallel()
	r := runner(t, saga.Each[job, string]{Name: "outer", Of: job.items, Steps: []saga.Step[string]{
		saga.Each[string, int]{Name: "inner", Of: func(string) []int { return make([]int, 1000) }, Steps: []saga.Step[int]{
			saga.Wait[int]{Name: "nap", Sleep: day},
		}},
	}})
	s := r.Start("1", job{Items: make([]string, 3)})
	equal(t, s.Cause.String(), "inner[2] refused: 3003 branches in one saga; the limit is 3000")
}

func TestElementsAreBoundedInBytesToo(t *testing.T) {
	t.Parallel()
	copies := func(job) []string { return slices.Repeat([]string{strings.Repeat("x", 899_998)}, 5) }
	r := runner(t, saga.Each[job, string]{Name: "items", Of: copies, Steps: []saga.Step[string]{saga.Wait[string]{Name: "nap", Sleep: day}}})
	equal(t, r.Start("1", job{}).Cause.String(), "items refused: the elements are over 4000000 bytes of JSON, which is the limit")
}

func TestLongTurnCommitsWhatItHasDoneAndGoesOn(t *testing.T) {
	t.Parallel()
	slowly := func(item string) string {
		time.Sleep(550 * time.Millisecond) // Two of these are more than a turn may take.
		return item
	}
	r := runner(t, saga.Each[job, string]{Name: "items", Of: job.items, Steps: []saga.Step[string]{
		saga.Remote[string]{Name: "send", Do: saga.Call(do, slowly, nil)},
	}})
	serve(r.Participant("worker"), nil)
	r.Start("1", job{Items: []string{"a", "b", "c"}})
	equal(t, r.Finish("1").Status, saga.Completed)
	wantEffects(t, r.Pool, "1", "a", "b", "c")
	const sending = `SELECT count(*) FROM saga_history WHERE entries LIKE '%"send[_]","event":"started"%'`
	if turns := column[int](t, r.Pool, sending)[0]; turns < 2 {
		t.Errorf("the commands were sent in %d transactions", turns)
	}
}
