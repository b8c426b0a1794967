package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
)

// startChild starts f's saga in the transaction that records this.
func (t *turn) startChild(ctx context.Context, f *flow.Frame, action Action) error {
	state, err := pure(ctx, f, action.Input, *t.stateOf(f))
	if err != nil {
		return err
	}
	plan := t.plan.Code[f.Step.Name].Child
	progress, _ := json.Marshal(flow.Progress{Parent: &flow.Parent{ID: t.row.ID, Instance: t.row.Instance, Command: t.saga.Key(f)}}) // It has only strings.
	child := store.NewSaga{
		SagaDefinition: plan.Stored(), ID: t.childID(f), State: string(state), Committed: plan.Steps[0].Kind == flow.NoReturn,
		Trace: t.row.Trace, Root: cmp.Or(t.row.Root, t.row.ID), Progress: string(progress),
	}
	var holder string
	if err := t.write(ctx, store.StartSaga(child, &holder)); err != nil {
		return err
	}
	if holder != "" {
		return fmt.Errorf("the child's id %q belongs to a %s already", child.ID, holder)
	}
	f.Child = child.ID
	t.saga.Send(f)
	t.logBody(state)
	return nil
}

// childID is the parent's id and the step's address, unless that is too long for an id.
func (t *turn) childID(f *flow.Frame) string {
	id := t.row.ID + "/" + f.Address
	if f.Refusals > 0 {
		id += "/" + strconv.Itoa(f.Refusals+1)
	}
	if !wire.IsID(id) {
		return t.saga.Key(f)
	}
	return id
}

// childrenReadable returns an error unless each state that a child has completed with can be
// collected whole. The child may be of another version than the one that this code starts.
func (t *turn) childrenReadable(ctx context.Context) error {
	if !t.fresh && len(t.row.Inbox) == 0 {
		return nil
	}
	for f := range t.saga.All() {
		if f.Step.Kind != flow.Child || f.Phase != flow.Answered || f.Undoing || !t.plan.Code[f.Step.Name].Records {
			continue
		}
		readable := t.plan.Code[f.Step.Name].Child.Readable[""]
		if _, err := pure(ctx, f, func(state []byte) (struct{}, error) { return struct{}{}, readable(state) }, f.Answer); err != nil {
			return fmt.Errorf("this code cannot read the state of its child %q whole: %w", f.Child, err)
		}
	}
	return nil
}

// stopChild has f's saga turn back, or passes on that this one is terminated.
func (t *turn) stopChild(ctx context.Context, f *flow.Frame) error {
	if locked, err := t.lockOrPostpone(ctx, f, f.Child); !locked {
		return err
	}
	order := flow.Message{Subject: flow.Terminate, By: "saga " + t.row.ID}
	if !t.saga.Terminated {
		order.Subject, order.Name, order.Detail = flow.Undo, t.saga.Key(f), t.saga.CauseOf(f).String()
	}
	var refusal store.Refusal
	switch err := t.write(ctx, store.PostToSaga(Envelope(f.Child, "", order), &refusal)); {
	case err != nil:
		return err
	case t.saga.Terminated:
		t.saga.Abandon(f)
	case refusal != "":
		return fmt.Errorf("child %q: %s", f.Child, refusal)
	default:
		t.saga.Send(f)
	}
	return nil
}

// endChild tells the parent of this saga's end, in the same transaction as the Finally, if f is that.
func (t *turn) endChild(ctx context.Context, f *flow.Frame, finally Action) error {
	parent := t.saga.Parent
	if locked, err := t.lockOrPostpone(ctx, f, parent.ID); !locked {
		return err
	}
	if f.Step.Kind == flow.Finally {
		if err := t.runLocal(ctx, f, finally); err != nil {
			return err
		}
		f = t.saga.Next() // Only the Report is left.
	}
	var stale store.Refusal // The parent may have been terminated.
	if err := t.write(ctx, store.PostToSaga(Envelope(parent.ID, parent.Instance, t.saga.Outcome(t.state)), &stale)); err != nil {
		return err
	}
	t.saga.Done(f)
	return nil
}

// lockOrPostpone locks another saga. It does not wait, since that one may be trying to lock this.
func (t *turn) lockOrPostpone(ctx context.Context, f *flow.Frame, id string) (locked bool, err error) {
	if err := t.tx.Send(ctx, t.db.Batch(store.TryLockSaga(id, &locked))); err != nil {
		return false, brokenTurnError{err}
	}
	if !locked {
		t.saga.Postpone(f, retry.Delay(f.Postponed+1, 10*time.Millisecond, time.Second))
	}
	return locked, nil
}

// write counts as the turn's local action, or the failure of a later one would roll it back.
func (t *turn) write(ctx context.Context, statement pg.Statement) error {
	t.ranLocal = true
	if err := t.tx.Send(ctx, t.db.Batch(statement)); err != nil {
		return brokenTurnError{err}
	}
	return nil
}
