package engine

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/inorder/inorder/saga/internal/flow"
)

func (t *turn) action(f *flow.Frame) Action {
	if f.Undoing {
		return t.plan.Code[f.Step.Name].Undo
	}
	return t.plan.Code[f.Step.Name].Do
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
		SagaID: t.row.id, Step: f.Address, Key: t.saga.Key(f), Undoes: t.saga.Undoes(f),
		Number: f.Failures + 1, Uncertain: f.Effect == flow.Maybe, Cause: t.saga.Cause,
	}
}

// perform does what f is due for, and reports the outcome to the saga. An
// error is the transaction's, not the step's.
func (t *turn) perform(ctx context.Context, f *flow.Frame) error {
	err := guard(func() error {
		if f.Phase == flow.Answered {
			return t.record(f)
		}
		return t.begin(ctx, f)
	})
	if err == nil {
		return nil
	}
	if t.ran != nil && t.ran != t.failed {
		t.ran.err = err
		if err := t.rollBack(ctx); err != nil {
			return err
		}
	}
	how, detail := outcome(err)
	if _, malformed := errors.AsType[*MalformedError](err); malformed && f.Step.Kind == flow.Wait {
		t.saga.Reject(f, detail)
	} else {
		t.saga.Fail(f, how, detail)
	}
	return nil
}

func (t *turn) begin(ctx context.Context, f *flow.Frame) (err error) {
	action, state := t.action(f), *t.stateOf(f)
	if when := t.plan.Code[f.Step.Name].When; when != nil && !f.Undoing && !f.Begun {
		holds, err := when(state)
		if err != nil {
			return err
		}
		if !holds {
			t.saga.Skip(f)
			return nil
		}
	}
	switch {
	case action.Local != nil:
		return t.runLocal(ctx, f, action)
	case action.Request != nil:
		return t.send(ctx, f, action)
	case action.Call != nil:
		t.prepareCall(f, action)
	case f.Step.Kind == flow.Wait:
		until := t.saga.Now.Add(f.Step.Timeout)
		if action.Until != nil {
			if until, err = action.Until(state); err != nil {
				return err
			}
		}
		t.saga.Await(f, until)
	default:
		var items []json.RawMessage
		if action.Items != nil {
			if items, err = action.Items(state); err != nil {
				return err
			}
		}
		branches := make([]*flow.Branch, len(items))
		for i, item := range items {
			branches[i] = &flow.Branch{Item: item}
		}
		t.saga.Fork(f, branches)
	}
	return nil
}

func (t *turn) record(f *flow.Frame) error {
	if record := t.action(f).Record; record != nil {
		answer := f.Answer
		if f.Step.Kind == flow.Each {
			items := make([]json.RawMessage, len(f.Branches))
			for i, branch := range f.Branches {
				items[i] = branch.Item
			}
			answer, _ = json.Marshal(items) // Each is valid JSON.
		}
		state, err := record(*t.stateOf(f), answer)
		if err != nil {
			return err
		}
		*t.stateOf(f) = state
	}
	t.saga.Done(f)
	return nil
}
