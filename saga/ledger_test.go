package saga_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

// lastingReplies returns the bodies of the replies that no retention applies to.
func lastingReplies(t *testing.T, r *sagatest.Runner[job]) []string {
	t.Helper()
	return column[string](t, r.Pool, `SELECT reply::json->>'body' FROM saga_commands WHERE reply <> '{}' ORDER BY 1`)
}

func TestOnlyRepliesThatASagaMayAskForAgainOutlastTheRetention(t *testing.T) {
	t.Parallel()
	patient := remote("patient")
	patient.Retry.Attempts = 2
	for name, c := range map[string]struct {
		steps   []saga.Step[job]
		silence time.Duration
		want    []string
	}{
		"by default":      {[]saga.Step[job]{remote("pay")}, 0, []string{}},
		"attempts left":   {[]saga.Step[job]{patient}, 0, []string{"patient"}},
		"the last of two": {[]saga.Step[job]{patient}, 90 * time.Second, []string{}},
		"undone":          {[]saga.Step[job]{patient, refusal}, 0, []string{"-patient"}},
		"no return":       {[]saga.Step[job]{saga.NoReturn[job]{}, saga.Remote[job]{Name: "ship", Do: remote("ship").Do}}, 0, []string{"ship"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := runner(t, c.steps...)
			serve(r.Participant("worker"), nil)
			release := r.HoldReplies()
			r.Start("1", job{})
			r.Advance(c.silence)
			release()
			r.Finish("1")
			equal(t, lastingReplies(t, r), c.want)
		})
	}
}

func TestDeferredReplyToALastSendDoesNotLastEither(t *testing.T) {
	t.Parallel()
	r := runner(t, remote("pack"))
	p := r.Participant("worker")
	serve(p, func(string, saga.Request[string]) error { return saga.ReplyLater })
	r.Start("1", job{})
	id := column[string](t, r.Pool, `SELECT id FROM saga_commands`)[0]
	ok(t, inTx(r, func(tx pgx.Tx) error { return do.Reply(t.Context(), tx, p, id, "packed") }))
	equal(t, r.Finish("1").State.Notes, []string{"packed"})
	equal(t, lastingReplies(t, r), []string{})
}

func TestCommandWhoseReplyIsSweptIsNotDoneAgainAndCanBeUndone(t *testing.T) {
	t.Parallel()
	r := runner(t, remote("pay"), waiting("shipped"))
	serve(r.Participant("worker"), nil)
	r.Start("1", job{})
	repeat := func() []outbox.Event {
		command := r.Events("worker.commands")[0]
		command.ID, command.Version = "", 0
		ok(t, inTx(r, func(tx pgx.Tx) error {
			_, err := outbox.Outbox{Schema: r.Schema}.Append(t.Context(), tx, command)
			return err
		}))
		r.Settle()
		return r.Events("saga.replies")
	}
	replies := repeat()
	equal(t, string(replies[1].Payload), string(replies[0].Payload))

	exec(t, r.Pool, `DELETE FROM saga_replies`)
	equal(t, len(repeat()), 2)
	equal(t, r.Finish("1").Status, saga.Compensated)
	wantEffects(t, r.Pool, "1", "pay", "-pay")
}
