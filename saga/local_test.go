package saga_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

var noted = outbox.Kind[string]{AggregateType: "job", EventType: "Noted"}

func TestRefusalRollsBackItsStepAndUndoesTheRestInReverse(t *testing.T) {
	t.Parallel()
	noting := func(text string, result error) func(context.Context, *saga.Tx, *job) error {
		return func(ctx context.Context, tx *saga.Tx, j *job) error {
			j.note(text + tx.Cause.Detail)
			return errors.Join(write(ctx, tx, tx.SagaID, text), saga.Emit(tx, noted, "j", text), result)
		}
	}
	skipped := step("skipped")
	skipped.When = func(j job) bool { return len(j.Notes) == 0 }
	r := runner(t,
		local{Name: "a", Do: noting("a", nil), Undo: noting("-a", nil)}, skipped, step("b"),
		local{Name: "c", Do: noting("c", fmt.Errorf("wrapped: %w", saga.Refuse("100%% sold"))), Undo: writing("-c")})

	s := r.Start("1", job{})
	equal(t, s.Status, saga.Compensated)
	equal(t, s.State.Notes, []string{"a", "-a100% sold"})
	wantEffects(t, r.Pool, "1", "a", "b", "-b", "-a")
	equal(t, r.History("1"), []string{"a done", "skipped skipped", "b done", "c refused: 100% sold", "undo b done", "undo a done"})
	var events []string
	for _, e := range r.Events("job") {
		events = append(events, fmt.Sprintf("%d %s", e.Version, e.Payload))
	}
	equal(t, events, []string{`1 "a"`, `2 "-a"`})
}

func TestEveryKindOfFailureIsRetriedWithBackOffAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(context.Context, *saga.Tx) error{
		"error":          func(context.Context, *saga.Tx) error { return errBroken },
		"panic":          func(context.Context, *saga.Tx) error { panic("oh") },
		"commit by hand": func(ctx context.Context, tx *saga.Tx) error { return tx.Commit(ctx) },
		"COMMIT as SQL": func(ctx context.Context, tx *saga.Tx) error {
			_, err := tx.Exec(ctx, `COMMIT`)
			return err
		},
		"COMMIT on the connection": func(ctx context.Context, tx *saga.Tx) error {
			_, err := tx.Conn().Exec(ctx, `COMMIT`)
			return err
		},
		"refused event": func(_ context.Context, tx *saga.Tx) error { return saga.Emit(tx, noted, "", "no id") },
		"swallowed SQL error": func(ctx context.Context, tx *saga.Tx) error {
			_, _ = tx.Exec(ctx, `SELECT 1/0`)
			return nil
		},
		"rows left open": func(ctx context.Context, tx *saga.Tx) error {
			_, err := tx.Query(ctx, `SELECT generate_series(1, 10)`)
			return err
		},
		"deferred constraint": func(ctx context.Context, tx *saga.Tx) error {
			_, err := tx.Exec(ctx, `INSERT INTO once VALUES (1), (1)`)
			return err
		},
		"lost connection": func(ctx context.Context, tx *saga.Tx) error { return errors.Join(tx.Conn().Close(ctx), errBroken) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := runner(t, step("a"), local{Name: "b", Do: func(ctx context.Context, tx *saga.Tx, j *job) error {
				j.note(fmt.Sprint(tx.Number))
				if err := write(ctx, tx, tx.SagaID, "b"); err != nil || tx.Number == 3 {
					return err
				}
				return fail(ctx, tx)
			}})
			exec(t, r.Pool, `CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
			began := r.Now()

			s := r.Start("1", job{})
			if len(s.Active) != 1 || s.Active[0].Failures != 1 || s.Active[0].LastError == "" {
				t.Fatalf("got %+v, want one failure on show", s.Active)
			}
			equal(t, r.Finish("1").State.Notes, []string{"3"})
			wantEffects(t, r.Pool, "1", "a", "b")
			if waited := r.Now().Sub(began); waited < 2*time.Second || waited > 4*time.Second {
				t.Errorf("waited %v, want about 1 s and then 2 s", waited)
			}
		})
	}
}

func TestLocalStepThatKeepsTimingOutTurnsTheSagaBack(t *testing.T) {
	t.Parallel()
	r := runner(t, step("a"), local{
		Name: "slow", Timeout: 20 * time.Millisecond, Retry: saga.Retry{Attempts: 2}, Undo: writing("-slow"),
		Do: func(ctx context.Context, tx *saga.Tx, _ *job) error {
			_, err := tx.Exec(ctx, `INSERT INTO effects (saga, what) SELECT '1', 'slow' FROM pg_sleep(1)`)
			return errors.Join(err, ctx.Err())
		},
	})
	r.Start("1", job{})
	s := r.Finish("1")
	equal(t, []any{s.Status, s.Cause.Step, s.Cause.Event}, []any{saga.Compensated, "slow", saga.StepTimedOut})
	wantEffects(t, r.Pool, "1", "a", "-a")
}

func TestAnyErrorTextIsStoredCleanedAndCompensationGoesOn(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"NUL": "a\x00b", "invalid UTF-8": "a\xffb", "split character": "a" + strings.Repeat("€", 1000), "5 MB": strings.Repeat("a", 5<<20),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := runner(t, step("a"), saga.Parallel[job]{Name: "p", Branches: []steps{
				{local{Name: "fails", Do: returning(errors.New(text))}},
				{saga.External[job]{Name: "call", Do: saga.Invoke(func(context.Context, saga.Attempt, job) (int, error) { panic(text) }, nil)}},
				{remote("refuses")},
			}})
			serve(r.Participant("worker"), func(string, saga.Request[string]) error { return saga.Refuse("%s", text) })
			r.Start("1", job{})
			equal(t, r.Finish("1").Status, saga.Compensated)
			wantEffects(t, r.Pool, "1", "a", "-a")
			kept := 0
			for _, line := range r.History("1") {
				if len(line) > 2100 || !utf8.ValidString(line) || strings.Contains(line, "\x00") {
					t.Errorf("the history holds %.100q, of %d bytes", line, len(line))
				}
				kept += strings.Count(line, ": a")
			}
			equal(t, kept, 3)
		})
	}
}

func TestLargeNumbersReachTheUndoExactlyAcrossARestart(t *testing.T) {
	t.Parallel()
	type numbers struct {
		Typed int64
		Map   map[string]any
	}
	const big = 9007199254740993
	d := saga.Define("numbers",
		saga.Local[numbers]{
			Name: "a",
			Do: func(_ context.Context, _ *saga.Tx, n *numbers) error {
				n.Map["set"] = int64(big)
				return nil
			},
			Undo: func(ctx context.Context, tx *saga.Tx, n *numbers) error {
				return write(ctx, tx, "1", fmt.Sprintf("%d %v %v", n.Typed, n.Map["given"], n.Map["set"]))
			},
		},
		saga.Wait[numbers]{Name: "wait", Sleep: time.Hour})
	db := newDB(t)
	client, stop := running(t, db, d)
	start(t, db.Pool, client, d, "1", numbers{big, map[string]any{"given": big}})
	awaitStep(t, client, "1", "wait")
	stop()

	client, _ = running(t, db, d)
	ok(t, client.Cancel(t.Context(), "1", ""))
	await(t, client, "1", saga.Compensated)
	wantEffects(t, db.Pool, "1", "9007199254740993 9007199254740993 9007199254740993")
	s, err := d.Get(t.Context(), client, "1")
	ok(t, err)
	equal[any](t, s.State.Map["set"], json.Number("9007199254740993"))
}

func TestUndoThatAlwaysFailsLeavesItsSagaStuckAndResumable(t *testing.T) {
	t.Parallel()
	broken := true
	r := runner(t, step("a"), local{Name: "b", Do: writing("b"), Undo: func(ctx context.Context, tx *saga.Tx, j *job) error {
		if broken && tx.SagaID == "bad" {
			return errBroken
		}
		return writing("-b")(ctx, tx, j)
	}}, refusal)
	r.Start("bad", job{})
	equal(t, r.Start("good", job{}).Status, saga.Compensated)

	r.Advance(30 * 24 * time.Hour)
	stuck, err := r.Client.List(t.Context(), saga.Filter{Status: saga.Stuck})
	ok(t, err)
	equal(t, len(stuck), 1)
	equal(t, stuck[0].Cause.String(), "no refused: no")
	equal(t, stuck[0].Active, []saga.ActiveStep{{Step: "b", Undo: true, Stuck: true, Failures: 10, LastError: "broken"}})
	wantEffects(t, r.Pool, "bad", "a", "b")

	ok(t, r.Client.Resume(t.Context(), "bad"))
	equal(t, r.Get("bad").Status, saga.Compensating)
	equal(t, r.Finish("bad").Status, saga.Stuck)

	broken = false
	ok(t, r.Client.Resume(t.Context(), "bad"))
	equal(t, r.Finish("bad").Status, saga.Compensated)
	wantEffects(t, r.Pool, "bad", "a", "b", "-b", "-a")
	is(t, r.Client.Resume(t.Context(), "bad"), saga.ErrNotStuck)
}

func TestAfterThePointOfNoReturnTheSagaOnlyGoesForward(t *testing.T) {
	t.Parallel()
	ship := remote("ship")
	ship.Undo = saga.RemoteCall[job]{}
	r := runner(t, step("a"), saga.NoReturn[job]{}, ship)
	verdict := saga.Refuse("no van")
	serve(r.Participant("worker"), func(string, saga.Request[string]) error { return verdict })

	equal(t, r.Start("1", job{}).PastNoReturn, true)
	is(t, r.Client.Cancel(t.Context(), "1", ""), saga.ErrTooLate)
	equal(t, r.Finish("1").Status, saga.Stuck)

	verdict = nil
	release := r.HoldCommands("worker")
	ok(t, r.Client.Resume(t.Context(), "1"))
	equal(t, r.Finish("1").Active[0].LastError, "no answer within 1m0s")
	r.Advance(24 * time.Hour)
	release() // The command has not expired, and its reply needs no resuming.
	equal(t, r.Get("1").Status, saga.Completed)
	wantEffects(t, r.Pool, "1", "a", "ship")
}
