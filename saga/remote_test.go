package saga_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

func inTx(r *sagatest.Runner[job], do func(pgx.Tx) error) error {
	return pgx.BeginFunc(context.Background(), r.Pool, do)
}

func TestLateReplyIsNotTakenForTheUndos(t *testing.T) {
	t.Parallel()
	r := runner(t, step("a"), remote("pay"))
	serve(r.Participant("worker"), nil)
	releaseReplies := r.HoldReplies()
	r.Start("1", job{})
	releaseUndo := r.HoldCommands("worker")
	r.Advance(time.Minute)

	releaseReplies()
	s := r.Get("1")
	equal(t, []any{s.Status, s.Active[0].Step, s.Active[0].Undo}, []any{saga.Compensating, "pay", true})
	wantEffects(t, r.Pool, "1", "a", "pay")

	releaseUndo()
	equal(t, r.Get("1").State.Notes, []string{"-pay"})
	wantEffects(t, r.Pool, "1", "a", "pay", "-pay", "-a")
}

func TestUndoOfAnActionThatNeverTookEffectDoesNothing(t *testing.T) {
	t.Parallel()
	for name, verdict := range map[string]error{"refused": saga.Refuse("no"), "expired": nil, "never ran": errBroken} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pay := remote("pay")
			pay.Timeout = 10 * time.Minute
			r := runner(t, pay)
			serve(r.Participant("worker"), func(string, saga.Request[string]) error { return verdict })
			release := r.HoldReplies()
			if name == "expired" {
				release()
				release = r.HoldCommands("worker")
			}
			r.Start("1", job{})
			r.Advance(pay.Timeout + time.Second)
			release()

			s := r.Finish("1")
			equal(t, []any{s.Status, s.State.Notes}, []any{saga.Compensated, []string{}})
			wantEntry(t, r.History("1"), "undo pay skipped: nothing to undo")
			wantEffects(t, r.Pool, "1")
		})
	}
}

func TestRefusedCommandLeavesNoWritesAndIsNotUndone(t *testing.T) {
	t.Parallel()
	r := runner(t, step("a"), remote("pay"))
	serve(r.Participant("worker"), func(string, saga.Request[string]) error { return saga.Refuse("declined") })
	equal(t, r.Start("1", job{}).Cause, saga.Entry{Step: "pay", Event: saga.StepRefused, Detail: "declined"})
	wantEffects(t, r.Pool, "1", "a", "-a")
	equal(t, len(r.Events("worker.commands")), 1)
}

func TestFinishedStepsTimeoutAndRepeatedReplyAreIgnored(t *testing.T) {
	t.Parallel()
	second := remote("second")
	second.Timeout = time.Hour
	r := runner(t, remote("first"), second)
	serve(r.Participant("worker"), func(what string, _ saga.Request[string]) error {
		return map[string]error{"second": saga.ReplyLater}[what]
	})
	before := r.Start("1", job{})

	reply := r.Events("saga.replies")[0]
	reply.ID, reply.Version = "", 0
	ok(t, inTx(r, func(tx pgx.Tx) error {
		_, err := outbox.Outbox{Schema: r.Schema}.Append(t.Context(), tx, reply)
		return err
	}))
	r.Advance(30 * time.Minute)
	equal(t, r.Get("1"), before)
	equal(t, r.History("1"), []string{"first started", "first done", "second started"})
}

func TestCommandSentAgainTakesEffectOnce(t *testing.T) {
	t.Parallel()
	pay := remote("pay")
	pay.Retry.Attempts = 5
	r := runner(t, pay)
	serve(r.Participant("worker"), nil)
	release := r.HoldReplies()
	r.Start("1", job{})
	r.Advance(150 * time.Second)
	release()
	equal(t, len(r.Events("worker.commands")), 3)
	equal(t, r.Finish("1").State.Notes, []string{"pay"})
	wantEffects(t, r.Pool, "1", "pay")
}

func TestDeferredReply(t *testing.T) {
	t.Parallel()
	r := runner(t, remote("pack"))
	p, ids := r.Participant("worker"), map[string]string{}
	serve(p, func(_ string, request saga.Request[string]) error {
		if request.Undoes != "" {
			equal(t, request.Undoes, ids[request.SagaID])
			return nil
		}
		ids[request.SagaID] = request.ID
		return saga.ReplyLater
	})
	reply := func(id string) error {
		return inTx(r, func(tx pgx.Tx) error { return do.Reply(t.Context(), tx, p, ids[id], "packed") })
	}
	for _, id := range []string{"given", "refused", "overtaken by the undo"} {
		equal(t, r.Start(id, job{}).Status, saga.Running)
	}

	ok(t, reply("given"))
	is(t, reply("given"), saga.ErrNotAwaited)
	is(t, reply("unknown"), saga.ErrNotAwaited)
	ok(t, inTx(r, func(tx pgx.Tx) error { return do.Refuse(t.Context(), tx, p, ids["refused"], "damaged") }))
	equal(t, r.Finish("given").State.Notes, []string{"packed"})
	equal(t, r.Finish("refused").Cause.Detail, "damaged")

	equal(t, r.Finish("overtaken by the undo").Status, saga.Compensated)
	wantEffects(t, r.Pool, "overtaken by the undo", "pack", "-pack")
	is(t, reply("overtaken by the undo"), saga.ErrNotAwaited)
}

func TestUndoThatIsRefusedLaterIsTriedAgain(t *testing.T) {
	t.Parallel()
	r := runner(t, remote("pay"), refusal)
	p, undos := r.Participant("worker"), []string{}
	serve(p, func(what string, request saga.Request[string]) error {
		if what == "-pay" {
			undos = append(undos, request.ID)
		}
		return map[int]error{1: saga.ReplyLater}[len(undos)]
	})
	r.Start("1", job{})
	ok(t, inTx(r, func(tx pgx.Tx) error { return undo.Refuse(t.Context(), tx, p, undos[0], "bank closed") }))
	equal(t, r.Finish("1").State.Notes, []string{"pay", "-pay"})
	equal(t, len(undos), 2)
}

func TestUndoThatIsNeverAnsweredLeavesTheSagaStuck(t *testing.T) {
	t.Parallel()
	r := runner(t, step("a"), saga.Remote[job]{Name: "pay", Do: remote("pay").Do, Undo: remote("pay").Undo})
	r.Start("1", job{})
	s := r.Finish("1")
	equal(t, s.Active, []saga.ActiveStep{{Step: "pay", Undo: true, Stuck: true, Failures: 1, LastError: "no answer within 5m0s"}})
	wantEffects(t, r.Pool, "1", "a")
}

func TestParticipantKeepsACommandThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	r := runner(t, remote("pay"))
	p := r.Participant("worker")
	equal(t, r.Start("1", job{}).Status, saga.Running)
	serve(p, nil) // The upgrade.
	equal(t, r.Finish("1").Status, saga.Completed)
}
