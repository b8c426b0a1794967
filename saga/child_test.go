package saga_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
)

// child runs steps on the parent's items, and takes over the notes.
func child(name string, steps ...saga.Step[job]) saga.Child[job, job] {
	return saga.Child[job, job]{
		Name: name, Saga: saga.Define(name+".v1", steps...),
		Start:   func(j job) job { return job{Items: j.Items} },
		Collect: func(j *job, child job) { j.Notes = append(j.Notes, child.Notes...) },
	}
}

func TestChildHasItsOwnIDStateAndHistoryAndIsAwaited(t *testing.T) {
	t.Parallel()
	r := runner(t, child("visa", step("apply"), waiting("grant")), step("after"))
	equal(t, r.Start("1", job{}).Active, []saga.ActiveStep{{Step: "visa", Waiting: true, Child: "1/visa"}})
	equal(t, must(r.Client.Get(t.Context(), "1/visa")).Parent, "1")

	ok(t, goAhead.Send(t.Context(), r.Client, "1/visa", "granted"))
	equal(t, r.Finish("1").State.Notes, []string{"granted"})
	equal(t, r.History("1"), []string{"visa started: 1/visa", "visa done", "after done"})
	wantEffects(t, r.Pool, "1/visa", "apply")
}

func TestChildThatTurnsBackRefusesItsStep(t *testing.T) {
	t.Parallel()
	r := runner(t, step("a"), fallback(steps{child("first", step("b"), refusal)}, steps{child("second", waiting("wait"))}))
	r.Start("1", job{})
	ok(t, r.Client.Cancel(t.Context(), "1/second", "by hand"))
	equal(t, r.Finish("1").Cause.String(), "second refused: cancelled: by hand")
	wantEffects(t, r.Pool, "1/first", "b", "-b")
	wantEffects(t, r.Pool, "1", "a", "-a")
}

func TestParentCancelsARunningChildAndUndoesACompletedOneAfterItsRetention(t *testing.T) {
	t.Parallel()
	slow := child("slow", step("c"), sleeping("nap", 100*day))
	slow.Timeout = 30 * day
	r := runner(t, step("a"), child("quick", child("inner", step("b")), finally), slow)
	r.Start("1", job{})
	r.Start("other", job{})
	ok(t, r.Client.Cancel(t.Context(), "other", ""))
	sweeper := newEngine(t, r.Pool, saga.Config{Schema: r.Schema}, slow.Saga)
	r.Advance(8 * day)
	ok(t, engine.Unwrap(sweeper).Sweep(t.Context()))
	equal(t, column[string](t, r.Pool, `SELECT id FROM sagas ORDER BY id`), []string{"1", "1/quick", "1/quick/inner", "1/slow"})

	equal(t, r.Finish("1").Cause.String(), "slow timed out: no answer within 720h0m0s")
	const all = `SELECT saga || ' ' || split_part(what, ' ', 1) FROM effects WHERE saga LIKE '1%' ORDER BY n`
	equal(t, column[string](t, r.Pool, all), []string{
		"1 a", "1/quick/inner b", "1/quick completed", "1/slow c", "1/slow -c", "1/quick/inner -b", "1/quick compensated", "1 -a",
	})
}

func TestParentWaitsForAChildThatIsStuckAndPassesOnItsTermination(t *testing.T) {
	t.Parallel()
	r := runner(t, step("a"), child("c", local{Name: "b", Do: writing("b"), Undo: returning(errBroken)}), refusal, finally)
	for _, id := range []string{"mended", "terminated"} {
		r.Start(id, job{})
		equal(t, r.Finish(id).Status, saga.Compensating)
		await(t, r.Client, id+"/c", saga.Stuck)
	}
	ok(t, r.Client.MarkDone(t.Context(), "mended/c", "b", nil, "undone by hand"))
	ok(t, r.Client.Terminate(t.Context(), "terminated", "enough"))
	r.Settle()
	wantEffects(t, r.Pool, "mended", "a", "-a", "compensated no")
	wantEffects(t, r.Pool, "terminated", "a", "terminated no")
	await(t, r.Client, "terminated/c", saga.Terminated)
}

func TestChildAfterThePointOfNoReturnIsFollowedByANewOne(t *testing.T) {
	t.Parallel()
	picky := local{Name: "a", Do: func(_ context.Context, tx *saga.Tx, _ *job) error {
		return map[bool]error{true: saga.Refuse("not yet")}[!strings.HasSuffix(tx.SagaID, "/3")]
	}}
	r := runner(t, saga.NoReturn[job]{}, child("c", picky, saga.NoReturn[job]{}))
	r.Start("1", job{})
	equal(t, r.Finish("1").Status, saga.Completed)
	wantEntry(t, r.History("1"), "c started: 1/c/3")

	wantPanic(t, "could not be undone", func() { saga.Define[job]("job", child("c", saga.NoReturn[job]{})) })
}

func TestChildOfASagaWithTheLongestIDHasAnIDToo(t *testing.T) {
	t.Parallel()
	r := runner(t, child("c", step("a")), refusal)
	equal(t, r.Start(strings.Repeat("x", 255), job{}).Status, saga.Compensated)
	equal(t, column[string](t, r.Pool, `SELECT what FROM effects ORDER BY n`), []string{"a", "-a"})
}

func TestParentsAndChildrenOnTwoEnginesNeverDeadlock(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	d := saga.Define[job]("job.v1", saga.Each[job, job]{
		Name: "all", Of: func(job) []job { return make([]job, 5) }, Collect: func(*job, []job) {},
		Steps: steps{child("c", step("a"), step("b"), finally)},
	}, refusal)
	client, _ := running(t, db, d)
	running(t, db, d)
	const sagas = 12
	for i := range sagas {
		start(t, db.Pool, client, d, fmt.Sprint(i), job{})
		if i%2 == 1 {
			ok(t, client.Cancel(t.Context(), fmt.Sprint(i-1), "")) // By now its children are ending.
		}
	}
	for i := range sagas {
		await(t, client, fmt.Sprint(i), saga.Compensated)
	}
	equal(t, column[int](t, db.Pool, `SELECT count(*) FILTER (WHERE what IN ('a', 'b')) - count(*) FILTER (WHERE what IN ('-a', '-b')) FROM effects`), []int{0})
	equal(t, column[string](t, db.Pool, `SELECT id FROM sagas WHERE status <> 'compensated'`), nil)
	equal(t, column[string](t, db.Pool, `SELECT entries FROM saga_history WHERE entries LIKE '%"failed"%'`), nil)
}

func TestCodeThatCannotCollectAChildsStateWholeLeavesTheParentForCodeThatCan(t *testing.T) {
	t.Parallel()
	type quote struct{ Cents string }
	type renamed struct{ Amount string }
	old := saga.Child[job, quote]{
		Name: "quote", Saga: saga.Define[quote]("quote.v1", saga.Wait[quote]{Name: "nap", Sleep: time.Hour}),
		Start: func(job) quote { return quote{"1999"} }, Collect: func(j *job, q quote) { j.note(q.Cents) },
	}
	next := saga.Child[job, renamed]{
		Name: "quote", Saga: saga.Define("quote.v2", nothing[renamed]()),
		Start: func(job) renamed { return renamed{} }, Collect: func(j *job, r renamed) { j.note(r.Amount) },
	}
	d, db := saga.Define[job]("job", old), newDB(t)
	before := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, d)
	start(t, db.Pool, before.Client, d, "1", job{})
	settle(t, before)
	skip(t, db, "2 hours")
	settle(t, newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, saga.Define[job]("job", next), old.Saga))
	if s := must(d.Get(t.Context(), before.Client, "1")); !strings.Contains(s.Problem, `child "1/quote"`) {
		t.Fatalf("the parent is %+v", s)
	}
	skip(t, db, "3 hours")
	settle(t, before)
	equal(t, must(d.Get(t.Context(), before.Client, "1")).State.Notes, []string{"1999"})
}
