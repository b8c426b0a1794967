package saga_test

import (
	"context"
	"testing"
	"time"

	"github.com/inorder/inorder/saga"
)

// passports has each item wait for its own signal, and notes "item:value".
func passports(key func(string) string) saga.Each[job, string] {
	show := func(item *string, value string) error {
		*item += ":" + value
		return nil
	}
	return saga.Each[job, string]{
		Name: "travellers", Of: job.items, Key: key, Collect: func(j *job, items []string) { j.Notes = items },
		Steps: []saga.Step[string]{saga.Wait[string]{Name: "passport", For: saga.Receive(goAhead, show)}},
	}
}

func TestEachBranchGetsOnlyTheSignalAddressedToIt(t *testing.T) {
	t.Parallel()
	r := runner(t, sleeping("later", time.Hour), passports(func(name string) string { return name }))
	r.Start("1", job{Items: []string{"ann", "bob", "cy"}})
	send := func(value string, to ...string) error {
		defer r.Settle()
		return goAhead.Send(t.Context(), r.Client, "1", value, saga.To(to...))
	}
	is(t, send("whose"), saga.ErrAmbiguous)
	ok(t, send("C", "cy")) // Before the branches exist, any key may be right.
	ok(t, send("D", "dee"))
	r.Advance(time.Hour)
	wantEntry(t, r.History("1"), "signal unused: go: no step at that address waits for the signal")

	is(t, send("whose"), saga.ErrAmbiguous)
	is(t, send("D", "dee"), saga.ErrNoAddressee)
	is(t, send("C", "cy"), saga.ErrPast)
	ok(t, send("B", "travellers", "bob", "passport"))
	is(t, send("B"), saga.ErrAmbiguous) // Only Ann still waits, but this could be Bob's again.
	ok(t, send("A", "ann"))
	equal(t, r.Finish("1").State.Notes, []string{"ann:A", "bob:B", "cy:C"})
}

func TestBranchesWithoutKeysAreAddressedByIndexOrByAStepsName(t *testing.T) {
	t.Parallel()
	r := runner(t, passports(nil), saga.Parallel[job]{Name: "both", Branches: []steps{{waiting("left")}, {waiting("right")}}})
	r.Start("one", job{Items: []string{"ann"}})
	ok(t, goAhead.Send(t.Context(), r.Client, "one", "A")) // It can mean no other.

	r.Start("1", job{Items: []string{"ann", "bob"}})
	for _, to := range []string{"1", "0", "right", "", "left"} {
		if to == "" {
			is(t, goAhead.Send(t.Context(), r.Client, "1", to), saga.ErrAmbiguous)
		} else {
			ok(t, goAhead.Send(t.Context(), r.Client, "1", to, saga.To(to)))
		}
		r.Settle()
	}
	equal(t, r.Get("1").State.Notes, []string{"ann:0", "bob:1", "right", "left"})
	equal(t, r.Get("one").State.Notes, []string{"ann:A"})
}

func TestSignalForAWaitThatIsPastIsRefusedOrShownAsUnused(t *testing.T) {
	t.Parallel()
	r := runner(t, waiting("wait"), sleeping("nap", day))
	r.Start("1", job{})
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "first"))
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "before the engine has seen the first"))
	r.Settle()
	wantEntry(t, r.History("1"), "signal unused: go: the step that waited for the signal is past")
	is(t, goAhead.Send(t.Context(), r.Client, "1", "afterwards"), saga.ErrPast)
	equal(t, r.Finish("1").State.Notes, []string{"first"})
}

func TestOptionalWaitThatTimesOutIsNotShownAsDone(t *testing.T) {
	t.Parallel()
	optional := waiting("wait")
	optional.Timeout, optional.OnTimeout = time.Hour, func(*job) error { return nil }
	r := runner(t, optional)
	r.Start("1", job{})
	equal(t, r.Finish("1").Status, saga.Completed)
	equal(t, r.History("1"), []string{"wait started", "wait timed out: no signal go within 1h0m0s; going on without it"})
}

// confirmed is a call that a signal completes, and that "no" refuses. It adds each call's key, and each undo, to calls.
func confirmed(name string, calls *[]string) saga.External[job] {
	return saga.External[job]{
		Name: name, ConfirmTimeout: time.Hour,
		Do: saga.Invoke(func(_ context.Context, a saga.Attempt, _ job) (string, error) {
			*calls = append(*calls, a.Key)
			return "accepted", nil
		}, (*job).note),
		Confirm: saga.Receive(goAhead, func(j *job, verdict string) error {
			j.note(verdict)
			return map[string]error{"no": saga.Refuse("declined")}[verdict]
		}),
		Undo: func(_ context.Context, a saga.Attempt, _ job) error {
			*calls = append(*calls, "-"+a.Undoes)
			return nil
		},
	}
}

func TestCallIsCompletedByItsWebhookAndIsNotUndoneIfThatRefuses(t *testing.T) {
	t.Parallel()
	var calls []string
	r := runner(t, step("a"), confirmed("charge", &calls))
	for _, id := range []string{"yes", "no", "silent"} {
		equal(t, r.Start(id, job{}).Status, saga.Running)
	}
	keys := calls[:3:3]
	ok(t, goAhead.Send(t.Context(), r.Client, "yes", "yes", saga.To(keys[0])))
	ok(t, goAhead.Send(t.Context(), r.Client, "no", "no"))

	equal(t, r.Finish("yes").State.Notes, []string{"accepted", "yes"})
	equal(t, r.Finish("no").Cause.String(), "charge refused: declined")
	equal(t, r.Finish("silent").Cause.String(), "charge timed out: no signal go within 1h0m0s")
	equal(t, calls, append(keys, "-"+keys[2]))
	wantEffects(t, r.Pool, "no", "a", "-a")
}

func TestLateWebhookOfAnAlternativeCannotCompleteTheNext(t *testing.T) {
	t.Parallel()
	var calls []string
	r := runner(t, fallback(steps{confirmed("card", &calls)}, steps{confirmed("wallet", &calls)}))
	r.Start("1", job{})
	r.Advance(time.Hour + time.Minute)
	equal(t, len(calls), 3)
	is(t, goAhead.Send(t.Context(), r.Client, "1", "yes", saga.To(calls[0])), saga.ErrPast)
	is(t, goAhead.Send(t.Context(), r.Client, "1", "yes"), saga.ErrAmbiguous)
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "yes", saga.To(calls[2])))
	equal(t, r.Finish("1").Status, saga.Completed)
}

func TestCallThatItsWebhookRefusesAfterThePointOfNoReturnIsMadeAgainUnderANewKey(t *testing.T) {
	t.Parallel()
	var calls []string
	charge := confirmed("charge", &calls)
	charge.Undo = nil
	r := runner(t, saga.NoReturn[job]{}, charge)
	r.Start("1", job{})
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "no", saga.To(calls[0])))
	equal(t, r.Finish("1").Status, saga.Stuck)
	is(t, goAhead.Send(t.Context(), r.Client, "1", "no", saga.To(calls[0])), saga.ErrPast)
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "yes", saga.To(calls[1])))
	equal(t, r.Finish("1").Status, saga.Completed)
	equal(t, len(calls), 2)
}

func TestWebhookFindsItsCallBesideAnEachThatHasNotBegun(t *testing.T) {
	t.Parallel()
	var calls []string
	r := runner(t, fallback(steps{confirmed("card", &calls)}, steps{passports(nil)}))
	r.Start("1", job{})
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "yes", saga.To(calls[0])))
	r.Settle()
	wantEntry(t, r.History("1"), "card done")
}
