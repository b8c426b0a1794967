package saga_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

// sealed writes text that can be read only for the saga that it was written for.
type sealed struct{ down *atomic.Bool }

func (sealed) ContentType() string { return "text/sealed" }

func (sealed) Encode(_ context.Context, of outbox.Aggregate, text string) ([]byte, error) {
	return []byte("\xff" + of.String() + text), nil
}

func (s sealed) Decode(_ context.Context, of outbox.Aggregate, data []byte) (string, error) {
	text, own := strings.CutPrefix(string(data), "\xff"+of.String())
	if !own || of.Type != "saga" || s.down != nil && s.down.Load() {
		return "", errBroken
	}
	return text, nil
}

func requesting(command saga.Command[string, string], text string) saga.Remote[job] {
	return saga.Remote[job]{Name: "ask", Do: saga.Call(command, func(job) string { return text }, (*job).note)}
}

func hearing(signal saga.Signal[string]) saga.Receiver[job] {
	return saga.Receive(signal, func(j *job, text string) error {
		j.note(text)
		return nil
	})
}

func TestEachStageOfAMoveToACodecUnderstandsTheOneBefore(t *testing.T) {
	t.Parallel()
	const lookalike = "inorder:text/sealed;base64,aGk="
	reading, both := do.WithCodecs(sealed{}, nil), do.WithCodecs(sealed{}, sealed{})
	for i, stage := range []struct{ saga, participant saga.Command[string, string] }{{do, do}, {do, reading}, {both, reading}, {both, both}} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			r := runner(t, requesting(stage.saga, lookalike))
			saga.Handle(r.Participant("worker"), stage.participant, func(_ context.Context, _ pgx.Tx, r saga.Request[string]) (string, error) {
				return r.Body, nil
			})
			equal(t, r.Start("1", job{}).State.Notes, []string{lookalike})
		})
	}
}

func TestAParticipantWithoutTheCodecSaysSoAndDoesNothing(t *testing.T) {
	t.Parallel()
	r := runner(t, requesting(do.WithCodecs(sealed{}, nil), "a"))
	serve(r.Participant("worker"), nil)
	equal(t, r.Start("1", job{}).Status, saga.Running)
	wantEffects(t, r.Pool, "1")
	if history := strings.Join(r.History("1"), "\n"); !strings.Contains(history, `wrong content type: it is "text/sealed"`) {
		t.Error(history)
	}
}

func TestADeferredReplyUsesTheCodec(t *testing.T) {
	t.Parallel()
	command := do.WithCodecs(nil, sealed{})
	r := runner(t, requesting(command, "a"))
	var id string
	p := r.Participant("worker")
	saga.Handle(p, command, func(_ context.Context, _ pgx.Tx, r saga.Request[string]) (string, error) {
		id = r.ID
		return "", saga.ReplyLater
	})
	r.Start("1", job{})
	ok(t, pgx.BeginFunc(t.Context(), r.Pool, func(tx pgx.Tx) error { return command.Reply(t.Context(), tx, p, id, "late") }))
	r.Settle()
	equal(t, r.Get("1").State.Notes, []string{"late"})
	if reply := string(r.Events("saga.replies")[0].Payload); !strings.Contains(reply, "text/sealed") {
		t.Error(reply)
	}
}

func TestASignalOutlastsAFailureOfItsCodec(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	signal := goAhead.WithCodec(sealed{&down})
	r := sagatest.New(t, saga.Define[job]("job.v1", saga.Wait[job]{Name: "wait", For: hearing(signal)}))
	r.Start("1", job{})
	down.Store(true)
	ok(t, signal.Send(t.Context(), r.Client, "1", "yes"))
	r.Settle()
	equal(t, r.Get("1").Status, saga.Running)
	down.Store(false)
	equal(t, r.Finish("1").State.Notes, []string{"yes"})
}

func TestAnOperatorsTextIsNeverTakenForACodecs(t *testing.T) {
	t.Parallel()
	r := runner(t, waiting("wait"))
	r.Start("1", job{})
	ok(t, r.Client.Signal(t.Context(), "1", "go", json.RawMessage(` "inorder:text/sealed;base64,aGk="`)))
	r.Settle()
	equal(t, r.Get("1").State.Notes, []string{"inorder:text/sealed;base64,aGk="})
}

func TestCodeWithoutTheCodecLeavesAnAnswerForCodeThatHasIt(t *testing.T) {
	t.Parallel()
	for name, taking := range map[string]func(saga.Signal[string]) steps{
		"wait": func(s saga.Signal[string]) steps { return steps{saga.Wait[job]{Name: "a", For: hearing(s)}} },
		"confirmation": func(s saga.Signal[string]) steps {
			call := saga.Invoke(func(context.Context, saga.Attempt, job) (int, error) { return 0, nil }, nil)
			return steps{saga.External[job]{Name: "a", Do: call, Confirm: hearing(s)}}
		},
		"amendment": func(s saga.Signal[string]) steps {
			return steps{saga.Wait[job]{Name: "a", For: hearing(saga.NewSignal[string]("never"))},
				saga.Amend[job, string]{Name: "b", For: s, Do: func(_ context.Context, _ *saga.Tx, j *job, text string) error {
					j.note(text)
					return nil
				}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, signal := newDB(t), goAhead.WithCodec(sealed{})
			before, after := saga.Define("job.v1", taking(goAhead)...), saga.Define("job.v1", taking(signal)...)
			client, stop := running(t, db, before)
			start(t, db.Pool, client, before, "1", job{})
			ok(t, signal.Send(t.Context(), client, "1", "yes"))
			testharness.Eventually(t, "the old code says why it cannot go on", func() bool {
				return strings.Contains(must(client.Get(t.Context(), "1")).Problem, `it is "text/sealed"`)
			})
			stop()
			running(t, db, after)
			testharness.Eventually(t, "the new code takes the signal", func() bool {
				return len(must(after.Get(t.Context(), client, "1")).State.Notes) == 1
			})
		})
	}
}
