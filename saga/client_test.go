package saga_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

func audited(t *testing.T, db *inordertest.DB) []string {
	return column[string](t, db.Pool, `SELECT concat_ws('|', actor, action, subject, detail, note) FROM audit ORDER BY id`)
}

func TestSignalWithAnIDCountsOnce(t *testing.T) {
	t.Parallel()
	r := runner(t, waiting("manager"), waiting("director"))
	r.Start("1", job{})
	send := func(text, id string) {
		ok(t, goAhead.Send(t.Context(), r.Client, "1", text, saga.SignalID(id), saga.By(text)))
	}
	send("ann", "a")
	send("ann", "a")
	r.Settle()
	send("ann", "a")
	r.Settle()
	equal(t, r.Get("1").Active[0].Step, "director")
	send("bob", "b")
	r.Settle()
	send("bob", "b") // Its sender need not care that the saga has finished.
	equal(t, r.Get("1").State.Notes, []string{"ann", "bob"})
	is(t, goAhead.Send(t.Context(), r.Client, "1", "", saga.SignalID("c")), saga.ErrFinished)
	equal(t, audited(t, r.DB), nil)
}

func TestRepeatOfASignalWhoseWaitIsPastIsNoError(t *testing.T) {
	t.Parallel()
	r := runner(t, waiting("wait"), saga.Wait[job]{Name: "nap", Sleep: time.Hour})
	r.Start("1", job{})
	for range 2 {
		ok(t, goAhead.Send(t.Context(), r.Client, "1", "", saga.SignalID("a")))
		r.Settle()
	}
	is(t, goAhead.Send(t.Context(), r.Client, "1", "", saga.SignalID("b")), saga.ErrPast)
}

func TestStartWithASignalStartsOrOnlySignals(t *testing.T) {
	t.Parallel()
	d := saga.Define[job]("job", waiting("first"), waiting("second"))
	r := sagatest.New(t, d)
	equal(t, start(t, r.Pool, r.Client, d, "1", job{}, goAhead.With("a")), true)
	r.Settle()
	equal(t, start(t, r.Pool, r.Client, d, "1", job{Notes: []string{"ignored"}}, goAhead.With("b")), false)
	r.Settle()
	equal(t, r.Get("1").State.Notes, []string{"a", "b"})

	ok(t, pgx.BeginFunc(t.Context(), r.Pool, func(tx pgx.Tx) error {
		_, err := d.Start(t.Context(), tx, r.Client, "1", job{}, goAhead.With("late"))
		is(t, err, saga.ErrFinished)
		_, err = d.Start(t.Context(), tx, r.Client, "2", job{}, saga.NewSignal[int]("other").With(1))
		is(t, err, saga.ErrUnknownSignal)
		_, err = d.Start(t.Context(), tx, r.Client, "2", job{}, saga.Labels{"a=b": ""})
		wantError(t, err, `label "a=b"`)
		return nil
	}))
	equal(t, len(must(r.Client.List(t.Context(), saga.Filter{}))), 1)
}

func TestListFindsSagasByLabelPrefixAndTime(t *testing.T) {
	t.Parallel()
	d := saga.Define[job]("job", waiting("wait"))
	r := sagatest.New(t, d)
	began := r.Now()
	for _, s := range [][2]string{{"a%1", "ann"}, {"a_é", "o'b=x"}, {"ab", "ann"}, {"b", "ann"}} {
		start(t, r.Pool, r.Client, d, s[0], job{}, saga.Labels{"customer": s[1], "shop": "1"})
		r.Advance(time.Hour)
	}
	for filter, want := range map[saga.Filter][]string{
		{Label: "customer=ann"}:                                        {"a%1", "ab", "b"},
		{Label: "customer=ann", After: "a%1", Limit: 1}:                {"ab"},
		{Label: "customer=o'b=x"}:                                      {"a_é"},
		{Label: "shop=ann"}:                                            nil,
		{Prefix: "a_"}:                                                 {"a_é"},
		{Prefix: "a", Label: "customer=ann"}:                           {"a%1", "ab"},
		{Since: began.Add(time.Hour), Until: began.Add(3 * time.Hour)}: {"a_é", "ab"},
		{Overdue: true}:                                                nil,
	} {
		var ids []string
		for _, info := range must(r.Client.List(t.Context(), filter)) {
			ids = append(ids, info.ID)
		}
		equal(t, ids, want)
	}
	equal(t, r.Get("b").Labels, saga.Labels{"customer": "ann", "shop": "1"})
	_, err := r.Client.List(t.Context(), saga.Filter{Label: "ann"})
	wantError(t, err, "is not name=value")
}

func TestHistoryShowsWhoSignalledAndWhatWasSentAndAnswered(t *testing.T) {
	t.Parallel()
	call := saga.Invoke(func(context.Context, saga.Attempt, job) ([]int, error) { return make([]int, 3000), nil }, nil)
	r := runner(t, remote("pay"), saga.External[job]{Name: "call", Do: call}, waiting("wait"))
	serve(r.Participant("worker"), nil)
	r.Start("1", job{})
	ok(t, goAhead.Send(t.Context(), r.Client, "1", "yes", saga.By("ann")))
	r.Settle()
	var story []string
	for _, entry := range must(r.Client.History(t.Context(), "1")) {
		if entry.Body != "" {
			story = append(story, entry.String()+" "+string(entry.Body))
		}
	}
	equal(t, story, []string{`pay started "pay"`, `pay done "pay"`, `call done "(6001 bytes, not kept)"`, `signalled: go (by ann) "yes"`})
}

func TestStuckStepIsMarkedDoneWithTheAnswerThatItWaitedFor(t *testing.T) {
	t.Parallel()
	r := runner(t, saga.NoReturn[job]{}, saga.Parallel[job]{Name: "p", Branches: []steps{
		{saga.Remote[job]{Name: "ship", Do: remote("ship").Do}}, {saga.Remote[job]{Name: "bill", Do: remote("bill").Do}},
	}})
	ann := r.Client.As("ann")
	r.Start("1", job{})
	is(t, ann.MarkDone(t.Context(), "1", "ship", nil, "early"), saga.ErrNotStuck)
	equal(t, r.Finish("1").Status, saga.Stuck)
	wantError(t, ann.MarkDone(t.Context(), "1", "", nil, "which?"), "name one of ship, bill")
	wantError(t, ann.MarkDone(t.Context(), "1", "ship", nil, " "), "a note must")
	wantError(t, ann.MarkDone(t.Context(), "1", "ship", json.RawMessage(`{`), "bad"), "not JSON")
	ok(t, ann.MarkDone(t.Context(), "1", "ship", json.RawMessage(`"parcel 7"`), "sent by courier"))
	ok(t, ann.MarkDone(t.Context(), "1", "bill", json.RawMessage{}, "billed on paper"))
	done := r.Finish("1")
	equal(t, []any{done.Status, done.State.Notes}, []any{saga.Completed, []string{"parcel 7"}})
	wantEntry(t, r.History("1"), "ship done by hand: sent by courier (by ann)")
	equal(t, audited(t, r.DB), []string{"ann|mark step done|1|ship|sent by courier", "ann|mark step done|1|bill|billed on paper"})
}

func TestEveryActionFromGoIsAuditedIfAndOnlyIfItTakesEffect(t *testing.T) {
	t.Parallel()
	r := runner(t, local{Name: "a", Do: writing("a"), Undo: returning(errBroken), Retry: saga.Retry{Attempts: 1}}, waiting("one"), waiting("two"))
	r.Start("1", job{})
	is(t, r.Client.Resume(t.Context(), "1"), saga.ErrNotStuck)
	is(t, pgx.BeginFunc(t.Context(), r.Pool, func(tx pgx.Tx) error {
		ok(t, r.Client.In(tx).Terminate(t.Context(), "1", "rolled back"))
		return errBroken
	}), errBroken)
	ok(t, r.Client.Signal(t.Context(), "1", "go", json.RawMessage(`"secret"`)))
	ok(t, r.Client.Cancel(t.Context(), "1", "fraud"))
	equal(t, r.Finish("1").Status, saga.Stuck)
	ok(t, r.Client.Cancel(t.Context(), "1", "again"))
	is(t, r.Client.As("ann").Cancel(t.Context(), "1", "again"), saga.ErrTurnedBack)
	ok(t, r.Client.Resume(t.Context(), "1"))
	ok(t, r.Client.As("ann").Terminate(t.Context(), "1", "written off"))
	equal(t, r.Finish("1").Status, saga.Terminated)
	wantEffects(t, r.Pool, "1", "a")
	equal(t, audited(t, r.DB), []string{"|signal saga|1|go|", "|cancel saga|1||fraud", "|resume saga|1||", "ann|terminate saga|1||written off"})
}

func TestSagaThatNoEngineCanTakeIsTerminatedAtOnce(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	v1, v2 := saga.Define[job]("job.v1", step("a")), saga.Define[job]("job.v2", step("a"))
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, v2)
	background(t, e.Run)
	start(t, db.Pool, e.Client, v1, "unknown", job{})
	ok(t, pgx.BeginFunc(t.Context(), db.Pool, func(tx pgx.Tx) error {
		must(v2.Start(t.Context(), tx, e.Client, "damaged", job{}))
		_, err := tx.Exec(t.Context(), `UPDATE sagas SET progress = 'garbage' WHERE id = 'damaged'`)
		return err
	}))
	testharness.Eventually(t, "both are blocked", func() bool {
		blocked, _ := e.List(t.Context(), saga.Filter{Blocked: true})
		return len(blocked) == 2
	})
	for _, id := range []string{"unknown", "damaged"} {
		ok(t, e.Terminate(t.Context(), id, "gone"))
		equal(t, must(e.Get(t.Context(), id)).Status, saga.Terminated)
		equal(t, historyOf(t, e.Client, id), []string{"terminated: gone"})
	}
	equal(t, must(e.InFlight(t.Context())), nil)
}

func TestBlockedSagaThatIsTerminatedTellsItsParentAndItsChildren(t *testing.T) {
	t.Parallel()
	r := runner(t, step("a"), child("middle", child("inner", waiting("wait"))))
	r.Start("1", job{})
	exec(t, r.Pool, `UPDATE sagas SET problem = 'unreadable' WHERE id = '1/middle'`)
	ok(t, r.Client.Terminate(t.Context(), "1/middle", "gone"))
	equal(t, must(r.Client.Get(t.Context(), "1/middle")).Status, saga.Terminated)
	r.Settle()
	equal(t, r.Get("1").Cause.String(), "middle refused: terminated")
	equal(t, must(r.Client.Get(t.Context(), "1/middle/inner")).Status, saga.Terminated)
	wantEffects(t, r.Pool, "1", "a", "-a")
}

func TestAnswerGivenByHandIsRefusedIfTheStepWouldMisreadOrIgnoreIt(t *testing.T) {
	t.Parallel()
	type receipt struct{ ID string }
	once, keep := saga.Retry{Attempts: 1}, func(j *job, r receipt) { j.note(r.ID) }
	charge := func(context.Context, saga.Attempt, job) (receipt, error) { return receipt{}, errBroken }
	r := runner(t, saga.NoReturn[job]{},
		saga.External[job]{Name: "charge", Do: saga.Invoke(charge, keep), Retry: once},
		saga.Wait[job]{Name: "paid", For: saga.Receive[job](saga.NewSignal[receipt]("paid"), nil)},
		local{Name: "book", Do: returning(errBroken), Retry: once},
	)
	r.Start("1", job{})
	mark := func(answer string) error {
		r.Finish("1")
		return r.Client.MarkDone(t.Context(), "1", "", []byte(answer), "by hand")
	}
	for range 2 {
		wantError(t, mark(`{"Receipt": "r-1"}`), `there is no field "Receipt"; the fields are ID`)
		ok(t, mark(`{"ID": "r-1"}`))
	}
	wantError(t, mark(`{"ID": "r-1"}`), "step book takes no answer")
	equal(t, r.Get("1").State.Notes, []string{"r-1"})
}
