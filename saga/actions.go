package saga

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
)

// Each action here writes its audit entry in its own transaction, and only if it took effect.

// Cancel turns a saga back. If it returns nil the saga will not complete, and otherwise it
// returns [ErrTooLate] or another error and changes nothing. A local step in progress ends
// first. Cancelling a saga that has turned back does nothing; an operator gets [ErrTurnedBack].
func (c *Client) Cancel(ctx context.Context, id, reason string) error {
	err := c.act(ctx, "cancel", id, func(tx pgx.Tx) error {
		return c.postAudited(ctx, tx, "cancel saga", id, flow.Message{Subject: flow.Cancel, By: c.by, Detail: clean(reason)})
	})
	if errors.Is(err, ErrTurnedBack) && !c.operator {
		return nil
	}
	return err
}

// Resume gives the stuck steps of a saga a new round of attempts.
func (c *Client) Resume(ctx context.Context, id string) error {
	return c.act(ctx, "resume", id, func(tx pgx.Tx) error {
		return c.postAudited(ctx, tx, "resume saga", id, flow.Message{Subject: flow.Resume, By: c.by})
	})
}

var errNoNote = errors.New("a note must say what was done, or why")

// MarkDone says that a stuck step, or its stuck undo, was done by hand, so the saga goes on
// from there. The step is as [ActiveStep] names it, or "" if only one is stuck. An answer,
// if not nil, is the JSON of the reply, result or signal that the step was to record. A field
// that its type lacks is refused.
func (c *Client) MarkDone(ctx context.Context, id, step string, answer json.RawMessage, note string) error {
	return c.act(ctx, "mark a step as done in", id, func(tx pgx.Tx) error {
		if strings.TrimSpace(note) == "" {
			return errNoNote
		}
		if err := checkPayload(answer); len(answer) > 0 && err != nil {
			return err
		}
		if err := store.Exec(ctx, tx, c.db.Schema, store.HoldSaga(id)); err != nil {
			return err
		}
		saga, err := c.get(ctx, tx, id)
		if err != nil {
			return err
		}
		stuck, err := saga.StuckStep(step)
		if err != nil {
			return err
		}
		action := "mark step done"
		if stuck.Undo {
			action = "mark undo done"
		}
		if len(answer) > 0 {
			if err := c.checkAnswer(ctx, tx, id, stuck.Step, answer); err != nil {
				return err
			}
		}
		return c.postAudited(ctx, tx, action, id, flow.Message{Subject: flow.Resolve, Name: stuck.Step, Body: answer, By: c.by, Detail: clean(note)})
	})
}

// checkAnswer returns why the step at an address would pass over an operator's answer, or misread it.
func (c *Client) checkAnswer(ctx context.Context, tx pgx.Tx, id, address string, answer json.RawMessage) error {
	stored, err := store.GetSagaWithDefinition(ctx, tx, c.db.Schema, id)
	if err != nil {
		return err
	}
	saga, forms, err := load(stored)
	if err != nil {
		return err
	}
	for f := range saga.All() {
		switch kind := f.Kind(); {
		case f.Address != address:
		case f.Undoing:
			return fmt.Errorf("it is the undo of %s that is stuck, which takes no answer", address)
		case kind == flow.Wait && f.Step.Signal != "":
			return forms[f.Step.Signal].Check(answer)
		case kind == flow.Remote || kind == flow.External || kind == flow.Child:
			return forms[engine.AnswerTo(f.Step.Name)].Check(answer)
		}
	}
	return fmt.Errorf("step %s takes no answer", address)
}

// StuckStep returns the stuck step of that name, or the only one for "". Its error names those that are stuck.
func (i Info) StuckStep(name string) (ActiveStep, error) {
	stuck := slices.DeleteFunc(slices.Clone(i.Active), func(a ActiveStep) bool { return !a.Stuck })
	var names []string
	for _, step := range stuck {
		if step.Step == strings.TrimSpace(name) || name == "" && len(stuck) == 1 {
			return step, nil
		}
		names = append(names, step.Step)
	}
	switch {
	case len(stuck) == 0:
		return ActiveStep{}, ErrNotStuck
	case name == "":
		return ActiveStep{}, fmt.Errorf("several steps are stuck; name one of %.500s", strings.Join(names, ", "))
	}
	return ActiveStep{}, fmt.Errorf("%w at %.80q, but at %.500s", ErrNotStuck, name, strings.Join(names, ", "))
}

// Terminate ends a saga, and its children, where they stand: nothing more is done or undone,
// though commands and calls under way may still take effect. An engine then runs its Finally.
// A saga that the engines cannot take ends at once, without that.
func (c *Client) Terminate(ctx context.Context, id, note string) error {
	return c.act(ctx, "terminate", id, func(tx pgx.Tx) error {
		if strings.TrimSpace(note) == "" {
			return errNoNote
		}
		return c.terminate(ctx, tx, id, flow.Message{Subject: flow.Terminate, By: c.by, Detail: clean(note)})
	})
}

func (c *Client) terminate(ctx context.Context, tx pgx.Tx, id string, order flow.Message) error {
	if err := c.postAudited(ctx, tx, "terminate saga", id, order); err != nil {
		return err
	}
	log, _ := json.Marshal([]flow.Entry{{Event: flow.Stopped, By: order.By, Detail: order.Detail}}) // It is all text.
	if ended, err := store.EndAbandonedSaga(ctx, tx, c.db.Schema, id, string(log)); !ended {
		return err
	}
	// No engine will pass this on to the saga's children, or tell its parent.
	progress, err := c.lockedProgress(ctx, tx, id)
	for f := range progress.All() {
		if f.Child != "" && f.Phase != flow.Over && err == nil {
			if err = c.terminate(ctx, tx, f.Child, order); errors.Is(err, ErrFinished) || errors.Is(err, ErrNotFound) {
				err = nil
			}
		}
	}
	if err != nil || progress.Parent == nil {
		return err
	}
	return c.tellParent(ctx, tx, *progress.Parent, id)
}

// tellParent answers what the parent's own progress says that it awaits, which the child may never have seen.
func (c *Client) tellParent(ctx context.Context, tx pgx.Tx, parent flow.Parent, child string) error {
	progress, err := c.lockedProgress(ctx, tx, parent.ID)
	for f := range progress.All() {
		if f.Child == child && f.Command != "" {
			parent.Command, parent.Undoing = f.Command, f.Undoing
			ended := flow.Saga{Progress: flow.Progress{Parent: &parent, Ended: flow.Terminated}}
			_, err = engine.Envelope(parent.ID, parent.Instance, ended.Outcome(nil)).Post(ctx, tx, c.db.Schema)
		}
	}
	return err
}

// lockedProgress locks a saga. It returns no progress for one that is gone or damaged.
func (c *Client) lockedProgress(ctx context.Context, tx pgx.Tx, id string) (progress flow.Progress, err error) {
	if err := store.Exec(ctx, tx, c.db.Schema, store.HoldSaga(id)); err != nil {
		return progress, err
	}
	stored, _, err := store.GetSaga(ctx, tx, c.db.Schema, id)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return progress, err
	}
	progress, _ = engine.DecodeProgress(stored.Progress, stored.Branches)
	return progress, nil
}
