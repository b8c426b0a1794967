package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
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

func (t *turn) rollBack(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	// Not a batch: nothing can be prepared in a failed transaction.
	if _, err := t.tx.Exec(ctx, rollbackSQL); err != nil {
		return err
	}
	// The back-off counts from the failure.
	return t.tx.QueryRow(ctx, t.db.Schema.SQL(`SELECT inorder.saga_now()`)).Scan(&t.saga.Now)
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
		t.saga.Fork(f, items)
	}
	return nil
}

func (t *turn) runLocal(ctx context.Context, f *flow.Frame, action Action) error {
	if t.failed.is(f) {
		t.ran = t.failed
		return t.failed.err
	}
	t.ran = &ran{address: f.Address, undoing: f.Undoing, failures: f.Failures}
	ctx, end := t.probe(f).start(ctx)
	var events []outbox.Event
	tx := Tx{Tx: t.tx, Attempt: t.attempt(f), Emit: func(event outbox.Event) { events = append(events, t.Outbox.Traced(ctx, event)) }}
	var state []byte
	err := t.within(ctx, time.Now().Add(f.Step.WorkTimeout()), tx.Attempt, func(ctx context.Context) (err error) {
		state, err = action.Local(ctx, tx, *t.stateOf(f))
		return err
	})
	end(err)
	if err != nil {
		return err
	}
	*t.stateOf(f), t.events = state, append(t.events, events...)
	t.saga.Done(f)
	return nil
}

// defaultMaxEventBytes is the outbox's. It is checked here so that the refusal
// of a command is its step's failure, not the transaction's.
const defaultMaxEventBytes = 1_000_000

func (t *turn) send(ctx context.Context, f *flow.Frame, action Action) (err error) {
	ctx, end := t.probe(f).span(ctx)
	defer func() { end(err) }()
	body, err := action.Request(*t.stateOf(f))
	if err != nil {
		return err
	}
	command := wire.Command{
		Ref:     wire.Ref{CommandID: t.saga.Key(f), SagaID: t.row.id, Instance: t.row.instance},
		ReplyTo: t.ReplyTopic, Undoes: t.saga.Undoes(f), Body: body,
	}
	// Only what the saga may give up on expires. The rest is wanted however late.
	if !f.Undoing && !t.saga.Committed {
		command.ExpiresAt = t.saga.Now.Add(f.Step.Timeout).UTC()
	}
	event, err := command.Event(action.Participant, action.Command)
	if err != nil {
		return err
	}
	if limit := cmp.Or(t.Outbox.MaxEventBytes, defaultMaxEventBytes); len(event.Payload) > limit {
		return fmt.Errorf("command %s is %d bytes; the limit is %d", action.Command, len(event.Payload), limit)
	}
	t.events = append(t.events, t.Outbox.Traced(ctx, event))
	t.saga.Send(f)
	return nil
}

func (t *turn) prepareCall(f *flow.Frame, action Action) {
	slot := t.slots[f.Step]
	select {
	case slot <- struct{}{}:
	default:
		t.saga.Postpone(f, retry.Delay(f.Postponed+1, 50*time.Millisecond, 10*time.Second))
		return
	}
	t.saga.Call(f)
	t.pending = append(t.pending, call{
		run: action.Call, attempt: t.attempt(f), state: *t.stateOf(f), slot: slot, probe: t.probe(f),
		instance: t.row.instance, deadline: t.row.asked.Add(f.Step.Timeout), timeout: f.Step.Timeout,
		result: flow.Message{Subject: flow.Result, Name: f.Address, Call: f.Calls, Undo: f.Undoing},
	})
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
