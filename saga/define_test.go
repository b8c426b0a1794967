package saga_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
)

func TestMistakesFailAtDefinition(t *testing.T) {
	t.Parallel()
	in := func(s saga.Step[job]) saga.Step[job] { return saga.Parallel[job]{Name: "p", Branches: []steps{{s}}} }
	elsewhere := remote("a")
	elsewhere.Undo = saga.Call(saga.NewCommand[string, string]("other", "Undo"), func(job) string { return "" }, nil)
	optional := step("b")
	optional.When = func(job) bool { return false }
	for want, mistaken := range map[string]steps{
		`has no steps`:  nil,
		`a step is nil`: {nil},
		`step "a": another step has the same name`: {step("a"), step("a")},
		`step name "a[0]"`:                         {step("a[0]")},
		`step "a": Do is missing`:                  {local{Name: "a"}},
		`step "b": Do is missing`:                  {saga.External[job]{Name: "b"}},
		`step "a": Do needs a command`:             {saga.Remote[job]{Name: "a"}},
		`step "a": Undo must go to the same`:       {elsewhere},
		`step "a": set exactly one`:                {saga.Wait[job]{Name: "a"}},
		`step "a": Sleep is -1s`:                   {saga.Wait[job]{Name: "a", Sleep: -time.Second}},
		`step "a": Retry`:                          {local{Name: "a", Do: writing(""), Retry: saga.Retry{Attempts: -1}}},
		`step "a": its Undo could never run`:       {saga.NoReturn[job]{}, step("a")},
		`cannot be inside a branch`:                {in(saga.NoReturn[job]{})},
		`step "p": it has no branches`:             {saga.Parallel[job]{Name: "p"}},
		`step "e": Of is missing`:                  {saga.Each[job, job]{Name: "e", Steps: steps{step("a")}}},

		`step "p/a": another step has the same name`: {saga.Parallel[job]{Name: "p", Branches: []steps{{step("a")}, {step("a")}}}},
		`step "f": it needs two branches`:            {saga.Fallback[job]{Name: "f", Branches: []steps{{step("a")}}}},
		`every step of branch 2 has a When`:          {saga.Race[job]{Name: "r", Branches: []steps{{step("a")}, {optional}}}},
		`step "r": Until is missing`:                 {saga.Repeat[job]{Name: "r", Steps: steps{step("a")}}},
		`step "b": its Undo could never run`:         {saga.NoReturn[job]{}, fallback(steps{step("a")}, steps{step("b")})},
		`step "g": its Timeout could not turn`:       {saga.NoReturn[job]{}, race(steps{waiting("a")}, steps{saga.Group[job]{Name: "g", Timeout: day}})},
		`step "end": it is for the whole saga`:       {in(finally)},
		`there is another Finally`:                   {step("a"), finally, saga.Finally[job]{Name: "too", Do: finally.Do}},
		`a sequence has no steps`:                    {finally},
		`step "a" takes the same signal`:             {waiting("a"), saga.Amend[job, string]{Name: "b", For: goAhead, Do: amend.Do}},
		`ConfirmTimeout goes with Confirm`:           {saga.External[job]{Name: "b", ConfirmTimeout: day}},
	} {
		wantPanic(t, want, func() { saga.Define("job", mistaken...) })
	}
	wantPanic(t, "unsupported type", func() { saga.Define[chan int]("job", saga.NoReturn[chan int]{}) })
	wantPanic(t, "id is not exported", func() { saga.Define[struct{ id string }]("job", saga.NoReturn[struct{ id string }]{}) })
	wantPanic(t, `participant "a b"`, func() { saga.NewCommand[int, int]("a b", "Do") })
}

func TestDurationWithoutItsUnitIsRefusedByName(t *testing.T) {
	t.Parallel()
	for _, mistaken := range []struct {
		field string
		step  saga.Step[job]
	}{
		{"Timeout", local{Name: "a", Timeout: 30}},
		{"Timeout", saga.Remote[job]{Name: "a", Timeout: 30}},
		{"Timeout", saga.External[job]{Name: "a", Timeout: 30}},
		{"ConfirmTimeout", saga.External[job]{Name: "a", ConfirmTimeout: 30}},
		{"Timeout", saga.Wait[job]{Name: "a", Timeout: 30}},
		{"Sleep", saga.Wait[job]{Name: "a", Sleep: 30}},
		{"Timeout", saga.Parallel[job]{Name: "a", Timeout: 30}},
		{"Timeout", saga.Amend[job, string]{Name: "a", Timeout: 30}},
		{"Timeout", saga.Finally[job]{Name: "a", Timeout: 30}},
		{"Retry.Delay", local{Name: "a", Retry: saga.Retry{Delay: 30}}},
		{"Retry.MaxDelay", local{Name: "a", Retry: saga.Retry{MaxDelay: 30}}},
	} {
		wantPanic(t, `step "a": `+mistaken.field+" is 30ns; did you mean 30*time.Second?", func() { saga.Define("job", mistaken.step) })
	}
}

func wantPanic(t *testing.T, want string, do func()) {
	t.Helper()
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
			t.Errorf("got panic %q, want %q", got, want)
		}
	}()
	do()
}

func TestChangedDefinitionIsRefusedAtStartUpNamingTheStep(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	old := saga.Define("job.v1", step("a"), waiting("wait"), step("b"))
	client, stop := running(t, db, old)
	start(t, db.Pool, client, old, "1", job{})
	awaitStep(t, client, "1", "wait")
	stop()

	engineOf := func(definitions ...saga.AnyDefinition) *saga.Engine {
		return newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, definitions...)
	}
	for name, changed := range map[string]steps{
		"(inserted:":  {step("a"), step("inserted"), waiting("wait"), step("b")},
		"(renamed:":   {step("renamed"), waiting("wait"), step("b")},
		"(b:":         {step("a"), waiting("wait")},
		"(a: remote":  {remote("a"), waiting("wait"), step("b")},
		"(a: local) ": {local{Name: "a", Do: writing("a")}, waiting("wait"), step("b")},
	} {
		d := saga.Define("job.v1", changed...)
		err := engineOf(d).Run(t.Context())
		if is(t, err, saga.ErrChanged); !strings.Contains(strings.ReplaceAll(err.Error(), ";", " "), name) {
			t.Errorf("got %q, want it to name %s", err, name)
		}
		ok(t, engineOf(old, d).Check(t.Context()))
	}

	tuned := step("a")
	tuned.Timeout, tuned.Retry = time.Hour, quickly
	client, _ = running(t, db, saga.Define("job.v1", tuned, waiting("wait"), step("b")))
	ok(t, goAhead.Send(t.Context(), client, "1", ""))
	await(t, client, "1", saga.Completed)
	ok(t, engineOf(saga.Define[job]("job.v1", step("drained"))).Check(t.Context()))
}

func TestReplicasLeaveAloneWhatTheyDoNotKnow(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"job.v2", "job.v1"} {
		t.Run("new steps as "+name, func(t *testing.T) {
			t.Parallel()
			db := newDB(t)
			v1 := saga.Define("job.v1", step("a"), waiting("wait"), refusal)
			v2 := saga.Define(name, step("new"), step("a"), waiting("wait"), refusal)
			client, _ := running(t, db, v1)
			start(t, db.Pool, client, v1, "old", job{})
			awaitStep(t, client, "old", "wait")
			equal(t, start(t, db.Pool, client, v2, "old", job{}), false)
			start(t, db.Pool, client, v2, "new", job{})
			for _, id := range []string{"new", "old"} {
				ok(t, goAhead.Send(t.Context(), client, id, ""))
			}
			await(t, client, "old", saga.Compensated)
			wantEffects(t, db.Pool, "old", "a", "-a")
			wantEffects(t, db.Pool, "new")

			awaitCount(t, db, 1, `saga_engines`)
			skip(t, db, "2 minutes")
			equal(t, must(client.InFlight(t.Context())), []saga.Count{{Definition: name, Running: 1, Overdue: 1, Blocked: 1}})
			running(t, db, v2)
			await(t, client, "new", saga.Compensated)
			wantEffects(t, db.Pool, "new", "new", "a", "-a", "-new")
			equal(t, must(client.InFlight(t.Context())), nil)
		})
	}
}

func TestOldReplicaKeepsStateFieldsThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	type newer struct {
		Notes  []string
		Coupon *string
	}
	db := newDB(t)
	client, _ := running(t, db, saga.Define[job]("job.v1", local{Name: "a", Do: func(_ context.Context, _ *saga.Tx, j *job) error {
		j.note("old")
		return nil
	}}))
	d := saga.Define[newer]("job.v1", saga.Local[newer]{Name: "a", Do: func(_ context.Context, _ *saga.Tx, n *newer) error {
		n.Notes = append(n.Notes, "new")
		return nil
	}})
	start(t, db.Pool, client, d, "empty", newer{Coupon: new("")})
	start(t, db.Pool, client, d, "set", newer{Coupon: new("kept")})
	await(t, client, "empty", saga.Completed)
	equal(t, must(d.Get(t.Context(), client, "empty")).State, newer{[]string{"old"}, new("")})

	testharness.Eventually(t, "the old replica leaves it", func() bool { return must(client.Get(t.Context(), "set")).Problem != "" })
	running(t, db, d)
	await(t, client, "set", saga.Completed)
	equal(t, must(d.Get(t.Context(), client, "set")).State, newer{[]string{"new"}, new("kept")})
}

func TestIDOfAnotherKindOfSagaIsAnError(t *testing.T) {
	t.Parallel()
	r := runner(t, step("a"))
	r.Start("1", job{})
	refund := saga.Define[job]("refund.v1", step("a"))
	ok(t, inTx(r, func(tx pgx.Tx) error {
		_, err := refund.Start(t.Context(), tx, r.Client, "1", job{})
		is(t, err, saga.ErrIDTaken)
		return nil
	}))
	_, err := refund.Get(t.Context(), r.Client, "1")
	is(t, err, saga.ErrIDTaken)
}

func TestNilDefinitionIsAnError(t *testing.T) {
	t.Parallel()
	pool := newDB(t).Pool
	for _, d := range []saga.AnyDefinition{nil, (*saga.Definition[job])(nil)} {
		_, err := saga.NewEngine(pool, saga.Config{}, d)
		equal(t, fmt.Sprint(err), "saga: a definition is nil")
	}
}
