package saga

import (
	"context"
	"encoding/json"
	"time"

	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
)

// External is a step that calls out, as to a payment API, with no transaction
// open. The call may be repeated, so pass [Attempt.Key] on as its idempotency key.
//
// Only a refusal says that a call had no effect. After any other error, a
// timeout or a crash, the step is retried; if the saga turns back, it is undone.
type External[S any] struct {
	Name string
	Do   ExternalCall[S]
	// Confirm, if set, is the signal that completes the call, as a payment's webhook
	// does. If its function refuses, the call had no effect after all, and is not
	// undone. Address it with [To] and the call's [Attempt.Key], so that a late
	// one cannot be taken for another call's.
	Confirm Receiver[S]
	// ConfirmTimeout is how long to wait for it; then the saga turns back, and the
	// step is undone. The default is 7 days.
	ConfirmTimeout time.Duration
	// Undo, if set, must find what Do did by [Attempt.Undoes], and succeed if there
	// is nothing. It never starts until the last call has been answered, or began
	// twice the Timeout ago. A call that succeeds later still makes the saga stuck.
	Undo func(ctx context.Context, attempt Attempt, state S) error
	// When, if set, must hold or the step is skipped.
	When func(S) bool
	// Timeout bounds each call, through its context. The default is 30 seconds.
	Timeout time.Duration
	// Retry is for Do. Undo gets the same, but at least the default.
	Retry Retry
}

// ExternalCall is what [Invoke] returns.
type ExternalCall[S any] struct{ action engine.Action }

// Invoke runs call on a copy of the state, and gives its result to record, which
// may be nil. Record sees the state as it is by then, so it overwrites nothing
// that another branch wrote meanwhile. The result travels as JSON.
func Invoke[S, Result any](call func(ctx context.Context, attempt Attempt, state S) (Result, error), record func(*S, Result)) ExternalCall[S] {
	if call == nil {
		return ExternalCall[S]{}
	}
	action := answering(record)
	action.Call = func(ctx context.Context, attempt engine.Attempt, stored []byte) (json.RawMessage, error) {
		return reading(func(s S) (json.RawMessage, error) {
			result, err := call(ctx, attemptOf(attempt), s)
			if err != nil {
				return nil, err
			}
			return state.Encode(result)
		})(stored)
	}
	return ExternalCall[S]{action}
}

func (e External[S]) compile(c *compiler, _ *S) *flow.Step {
	c.need(e.Do.action.Call != nil, e.Name, "Do is missing")
	c.need(e.Confirm.signal != "" || e.ConfirmTimeout == 0, e.Name, "ConfirmTimeout goes with Confirm")
	code := engine.Code{
		Do: e.Do.action, Confirm: engine.Action{Record: e.Confirm.record, Reads: e.Confirm.reads},
		Records: e.Do.action.Record != nil || e.Confirm.records,
	}
	if e.Undo != nil {
		code.Undo = Invoke(func(ctx context.Context, attempt Attempt, s S) (struct{}, error) {
			return struct{}{}, e.Undo(ctx, attempt, s)
		}, nil).action
	}
	step := flow.Step{
		Name: e.Name, Kind: flow.External, Undoable: e.Undo != nil, Timeout: c.workTime(e.Name, e.Timeout),
		Signal: e.Confirm.register(c), ConfirmTimeout: c.time(e.Name, "ConfirmTimeout", e.ConfirmTimeout, defaultSignalTimeout),
	}
	return add(c, step, e.When, e.Retry, code)
}
