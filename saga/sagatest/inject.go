package sagatest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
)

var errInjected = errors.New("injected fault")

// errorOf is what a function returns in each trouble.
var errorOf = map[trouble]error{
	refused:    saga.Refuse("%v", errInjected),
	fails:      errInjected,
	timesOut:   fmt.Errorf("%w: %w", errInjected, context.DeadlineExceeded),
	duplicated: errInjected,
}

// at returns the trouble of a step's action or undo.
func (f *fault) at(address string, undo bool) trouble {
	switch {
	case undo:
		return duplicated
	case nameOf(address) == f.step:
		return f.trouble
	}
	return ""
}

// inject has the runner suffer whatever *f is at the time.
func (r *Runner[S]) inject(f *fault) {
	for step := range flow.Steps(r.plan.Steps) {
		code := r.plan.Code[step.Name]
		code.Do = troubled(code.Do, step, func() trouble { return f.at(step.Name, false) })
		code.Undo = troubled(code.Undo, step, func() trouble { return f.at(step.Name, true) })
		r.plan.Code[step.Name] = code
	}
	troubles := map[string]trouble{} // by command id
	r.post.tamper = func(event *outbox.Event) {
		if event.Aggregate.Type != r.engine.ReplyTopic {
			r.tamperWithCommand(event, f, troubles)
			return
		}
		reply, err := wire.DecodeReply(event.Payload)
		if r.check(err); troubles[reply.CommandID] == timesOut {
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
			if trouble == "" || trouble == duplicated {
				return sound.Call(ctx, attempt, state)
			}
			return nil, errorOf[trouble]
		}
	case action.Record != nil && step.Signal != "":
		action.Record = func(state, answer []byte) ([]byte, error) {
			switch trouble := now(); {
			case trouble == refused:
				return nil, errorOf[refused]
			case trouble == timesOut && answer != nil:
				return nil, &engine.MalformedError{Err: errInjected}
			}
			return sound.Record(state, answer)
		}
	}
	return action
}

// tamperWithCommand loses a command by turning it into a marker, which leaves no gap in its stream.
func (r *Runner[S]) tamperWithCommand(event *outbox.Event, f *fault, troubles map[string]trouble) {
	command, err := wire.DecodeCommand(event.Payload)
	r.check(err)
	trouble := f.at(r.senderOf(command), command.Undoes != "")
	if trouble == duplicated && troubles[command.CommandID] == duplicated {
		return // This is the copy.
	}
	troubles[command.CommandID] = trouble

	r.check(pgx.BeginFunc(r.ctx, r.Pool, func(tx pgx.Tx) error {
		switch trouble {
		case duplicated:
			_, err := r.engine.Outbox.Append(r.ctx, tx, outbox.Event{Aggregate: event.Aggregate, Type: event.Type, Payload: event.Payload})
			return err
		case refused:
			event.Type = outbox.Skipped
			reply, err := wire.Reply{Ref: command.Ref, Outcome: wire.Refused, Reason: errInjected.Error()}.Event(command.ReplyTo, "")
			return errors.Join(err, r.engine.HandleReply(r.ctx, tx, reply))
		case fails:
			event.Type = outbox.Skipped
		case timesOut: // It is the reply that is lost.
		}
		return nil
	}))
}

// senderOf returns the address of the step that awaits a command's reply, or "".
func (r *Runner[S]) senderOf(command wire.Command) string {
	var progress flow.Progress
	row := r.Pool.QueryRow(r.ctx, r.sql(`SELECT progress::json FROM inorder.sagas WHERE id = $1::text`), command.SagaID)
	r.check(row.Scan(&progress))
	for f := range progress.All() {
		if f.Command == command.CommandID {
			return f.Address
		}
	}
	return ""
}
