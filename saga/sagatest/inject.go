package sagatest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
)

var (
	errInjected = errors.New("injected fault")
	// errUnheard has a step throw its signal away, and wait on.
	errUnheard = &engine.MalformedError{Err: errInjected}
)

// errorOf is what a function returns in each trouble.
var errorOf = map[trouble]error{
	refused:    saga.Refuse("%v", errInjected),
	fails:      errInjected,
	timesOut:   fmt.Errorf("%w: %w", errInjected, context.DeadlineExceeded),
	duplicated: errInjected,
}

// troubles holds what each step suffers.
type troubles map[place]trouble

// injector hands out troubles, and notes the steps that they have struck.
type injector struct {
	troubles troubles
	struck   map[place]bool
}

// at returns the trouble of a step's action or undo.
func (ts injector) at(p place, undo bool) trouble {
	if undo {
		return duplicated
	}
	ts.struck[p] = true
	return ts.troubles[p]
}

// lift ends the faults that have struck among steps, and in their children.
func (ts injector) lift(plan *engine.Plan, steps []*flow.Step) {
	for step := range flow.Steps(steps) {
		if p := (place{plan.Name, step.Name}); ts.struck[p] && ts.troubles[p] != duplicated {
			delete(ts.troubles, p)
		}
		if child := plan.Code[step.Name].Child; child != nil {
			ts.lift(child, child.Steps)
		}
	}
}

// inject has the runner suffer whatever given holds at the time.
func (r *Runner[S]) inject(given troubles) {
	ts := injector{given, map[place]bool{}}
	for _, plan := range r.engine.Plans() {
		for step := range flow.Steps(plan.Steps) {
			code, p := plan.Code[step.Name], place{plan.Name, step.Name}
			code.Do = troubled(code.Do, step, func() trouble { return ts.at(p, false) })
			code.Undo = troubled(code.Undo, step, func() trouble { return ts.at(p, true) })
			if sound := code.Confirm.Record; sound != nil {
				code.Confirm.Record = func(ctx context.Context, sagaID string, state, answer []byte) ([]byte, error) {
					if ts.at(p, false) == unconfirmed {
						return nil, errUnheard
					}
					return sound(ctx, sagaID, state, answer)
				}
			}
			if enough := code.Do.Enough; enough != nil {
				code.Do.Enough = func(state []byte) (bool, error) {
					ts.lift(plan, step.Branches[0]) // Or a Repeat that needs the step to succeed would never end.
					return enough(state)
				}
			}
			plan.Code[step.Name] = code
		}
	}
	byCommand := map[string]trouble{}
	r.post.tamper = func(event *outbox.Event) {
		if event.Aggregate.Type != r.engine.ReplyTopic {
			r.tamperWithCommand(event, ts, byCommand)
			return
		}
		reply, err := wire.DecodeReply(event.Payload)
		if r.check(err); byCommand[reply.CommandID] == timesOut {
			event.Type = outbox.Skipped
		}
	}
}

func troubled(action engine.Action, step *flow.Step, now func() trouble) engine.Action {
	sound := action
	switch {
	case action.Local != nil:
		action.Local = func(ctx context.Context, tx engine.Tx, state []byte) ([]byte, error) {
			state, err := sound.Local(ctx, tx, state)
			if trouble := now(); err == nil && (trouble != duplicated || tx.Attempt.Number == 1 && step.Retry.Attempts > 1) {
				err = errorOf[trouble]
			}
			return state, err
		}
	case action.Call != nil:
		action.Call = func(ctx context.Context, attempt engine.Attempt, state []byte) (json.RawMessage, error) {
			trouble := now()
			if trouble == timesOut || trouble == duplicated {
				_, _ = sound.Call(ctx, attempt, state) // Its answer is what is lost.
			}
			if trouble == "" || trouble == duplicated || trouble == unconfirmed {
				return sound.Call(ctx, attempt, state)
			}
			return nil, errorOf[trouble]
		}
	case action.Record != nil && step.Kind == flow.Wait && step.Signal != "":
		action.Record = func(ctx context.Context, sagaID string, state, answer []byte) ([]byte, error) {
			switch trouble := now(); {
			case trouble == refused:
				return nil, errorOf[refused]
			case trouble == timesOut && answer != nil:
				return nil, errUnheard
			}
			return sound.Record(ctx, sagaID, state, answer)
		}
	}
	return action
}

// tamperWithCommand loses a command by turning it into a marker, which leaves no gap in its stream.
func (r *Runner[S]) tamperWithCommand(event *outbox.Event, ts injector, byCommand map[string]trouble) {
	command, err := wire.DecodeCommand(event.Payload)
	r.check(err)
	trouble := ts.at(r.senderOf(command), command.Undoes != "")
	if trouble == duplicated && byCommand[command.CommandID] == duplicated {
		return // This is the copy.
	}
	byCommand[command.CommandID] = trouble

	r.check(pgx.BeginFunc(r.ctx, r.Pool, func(tx pgx.Tx) error {
		switch trouble {
		case duplicated:
			_, err := r.engine.Outbox.Append(r.ctx, tx, outbox.Event{Aggregate: event.Aggregate, Type: event.Type, Payload: event.Payload})
			return err
		case refused:
			event.Type = outbox.Skipped
			reply, err := wire.Reply{Ref: command.Ref, Outcome: wire.Refused, Reason: errInjected.Error()}.Event(command.ReplyTo, "")
			return errors.Join(err, r.engine.HandleReplies(r.ctx, tx, []outbox.Event{reply}))
		case fails:
			event.Type = outbox.Skipped
		case timesOut, unconfirmed: // It is the reply, or a signal, that is lost.
		}
		return nil
	}))
}

// senderOf returns the step that awaits a command's reply, if any does.
func (r *Runner[S]) senderOf(command wire.Command) place {
	stored, err := store.GetSagaWithDefinition(r.ctx, r.Pool, pg.Schema(r.Schema), command.SagaID)
	r.check(err)
	progress, err := engine.DecodeProgress(stored.Progress, stored.Branches)
	r.check(err)
	for f := range progress.All() {
		if f.Command == command.CommandID {
			return place{stored.Definition, nameOf(f.Address)}
		}
	}
	return place{}
}
