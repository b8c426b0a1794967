package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/mediatype"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
)

func (t *turn) action(f *flow.Frame) Action {
	switch code := t.plan.Code[f.Step.Name]; {
	case f.Undoing:
		return code.Undo
	case f.Confirming:
		return code.Confirm
	default:
		return code.Do
	}
}

// stateOf returns where the state that f works on is kept.
func (t *turn) stateOf(f *flow.Frame) *[]byte {
	if f.Owner != nil {
		return (*[]byte)(&f.Owner.Item)
	}
	return &t.state
}

func (t *turn) attempt(f *flow.Frame) Attempt {
	return Attempt{
		SagaID: t.row.ID, Step: f.Address, Key: t.saga.Key(f), Undoes: t.saga.Undoes(f),
		Number: f.Failures + 1, Uncertain: f.Effect == flow.Maybe, Cause: t.saga.CauseOf(f),
		Signal: f.Answer, End: t.saga.Ended,
	}
}

// lacksCodec says why this code cannot read the answer that f holds, or else returns "".
func lacksCodec(f *flow.Frame, action Action) string {
	if f.Phase != flow.Answered || action.Reads == "" {
		return ""
	}
	got, _ := wire.Unpack(f.Answer)
	if mediatype.IsJSON(got) || mediatype.Same(got, action.Reads) {
		return ""
	}
	return fmt.Sprintf("this code cannot read the answer to step %s: it is %.100q, and the codec is for %q", f.Address, got, action.Reads)
}

// perform does what f is due for, and reports the outcome to the saga. An
// error is the transaction's, not the step's.
func (t *turn) perform(ctx context.Context, f *flow.Frame) (err error) {
	before := *t.stateOf(f)
	if f.Phase == flow.Answered && f.Step.Kind != flow.Amend {
		err = t.record(ctx, f)
	} else {
		err = t.begin(ctx, f)
	}
	if err == nil {
		if f.Owner != nil && !bytes.Equal(before, f.Owner.Item) {
			f.Owner.Changed = true
		}
		return nil
	}
	if endsTurn(err) {
		return err
	}
	how, detail := outcome(err)
	if _, malformed := errors.AsType[*MalformedError](err); malformed && (f.Kind() == flow.Wait || f.Kind() == flow.Amend) {
		t.saga.Reject(f, detail)
	} else {
		t.saga.Fail(f, how, detail)
	}
	return nil
}

func (t *turn) begin(ctx context.Context, f *flow.Frame) (err error) {
	action, state := t.action(f), *t.stateOf(f)
	if when := t.plan.Code[f.Step.Name].When; when != nil && !f.Undoing && !f.Begun && !t.saga.Terminated {
		holds, err := pure(ctx, f, when, state)
		if err != nil {
			return err
		}
		if !holds {
			t.saga.Skip(f)
			return nil
		}
	}
	switch {
	case f.Step.Kind == flow.Child && (f.Undoing || t.saga.Terminated):
		return t.stopChild(ctx, f)
	case f.Step.Kind == flow.Child:
		return t.startChild(ctx, f, action)
	case f.Step.Kind == flow.Report, f.Step.Kind == flow.Finally && t.saga.Awaited():
		return t.endChild(ctx, f, action)
	case action.Local != nil:
		return t.runLocal(ctx, f, action)
	case action.Request != nil:
		return t.send(ctx, f, action)
	case action.Call != nil:
		return t.prepareCall(ctx, f, action)
	case f.Kind() == flow.Wait:
		until := t.saga.Now.Add(f.Timeout())
		if action.Until != nil {
			if until, err = pure(ctx, f, action.Until, state); err != nil {
				return err
			}
		}
		t.saga.Await(f, until)
	default:
		var branches []*flow.Branch
		if action.Branches != nil {
			if branches, err = pure(ctx, f, action.Branches, state); err != nil {
				return err
			}
		}
		t.saga.Fork(f, branches)
	}
	return nil
}

func (t *turn) record(ctx context.Context, f *flow.Frame) error {
	action, state, answer := t.action(f), t.stateOf(f), f.Answer
	switch {
	case action.Enough != nil:
		enough, err := pure(ctx, f, action.Enough, *state)
		if err != nil {
			return err
		}
		if !enough {
			t.saga.Again(f)
			return nil
		}
	case action.Record != nil:
		if f.Step.Kind == flow.Each {
			answer = itemsOf(f)
		}
		id, before := t.row.ID, *state
		recorded, err := withCodec(ctx, f, func(ctx context.Context) ([]byte, error) { return action.Record(ctx, id, before, answer) })
		if err != nil {
			return err
		}
		*state = recorded
	case slices.ContainsFunc(f.Branches, func(b *flow.Branch) bool { return b.Changed }):
		t.saga.DoneWith(f, "it has no Collect, so what its branches recorded is not in the state")
		return nil
	}
	t.recorded(f)
	return nil
}

func itemsOf(each *flow.Frame) json.RawMessage {
	items := make([]json.RawMessage, len(each.Branches))
	for i, branch := range each.Branches {
		items[i] = branch.Item
	}
	list, _ := json.Marshal(items) // Each is valid JSON.
	return list
}
