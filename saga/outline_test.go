package saga_test

import (
	"context"
	"strings"
	"testing"

	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
)

func TestSagaStartedAsInSchema4HasTheSameStepsAndFinishes(t *testing.T) {
	t.Parallel()
	spaced := saga.NewCommand[string, string]("a.b-c", "Do it")
	request := func(s string) string { return s }
	call := saga.Invoke(func(context.Context, saga.Attempt, job) (int, error) { return 0, nil }, nil)
	d := saga.Define("job", step("étape 1"),
		saga.Parallel[job]{Name: "p", Undo: writing(""), Branches: []steps{
			{waiting("wait"), saga.External[job]{Name: "call", Do: call}},
			{eachOf(saga.Remote[string]{Name: "ask", Do: saga.Call(spaced, request, nil), Undo: saga.Call(spaced, request, nil)})},
		}},
		saga.NoReturn[job]{})
	outline := strings.Join([]string{
		`étape 1: local, undo`,
		`p: parallel, undo`,
		`p/1/wait: wait signal "go"`,
		`p/1/call: external`,
		`p/2/items: each`,
		`p/2/items/1/ask: remote a.b-c Do it, undo Do it`,
		`point of no return: no-return`,
	}, "\n")
	db := newDB(t)
	const shape = `('x' || encode(substr(sha256(convert_to($1, 'UTF8')), 1, 8), 'hex'))::bit(64) >> 1`
	exec(t, db.Pool, `SELECT saga_start('old', 'job', (`+shape+`)::bigint, $1, false, '{}', NULL)`, outline)
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, d)
	converted := must(e.Steps(t.Context(), "old"))
	ok(t, goAhead.Send(t.Context(), e.Client, "old", ""))
	is(t, e.Signal(t.Context(), "old", "other", nil), saga.ErrUnknownSignal)
	changed := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, saga.Define[job]("job", step("étape 1")))
	wantError(t, engine.Unwrap(changed).Check(t.Context()), "step (p: parallel, undo)")

	start(t, db.Pool, e.Client, d, "new", job{})
	equal(t, converted, must(e.Steps(t.Context(), "new")))
	settle(t, e)
	await(t, e.Client, "old", saga.Completed)
}
