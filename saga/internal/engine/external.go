package engine

import (
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"time"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/saga/internal/flow"
)

// call is an attempt at an external action.
type call struct {
	run         func(context.Context, Attempt, []byte) (json.RawMessage, error)
	attempt     Attempt
	observation observation
	state       []byte
	slot        chan struct{}
	instance    string
	// deadline ends the call well before the saga can give up on it.
	deadline time.Time
	timeout  time.Duration
	result   flow.Message
}

// prepareCall has the turn record a call, and make it once that is durable.
func (t *turn) prepareCall(ctx context.Context, f *flow.Frame, action Action) error {
	if t.stop.Err() != nil {
		t.saga.Postpone(f, time.Microsecond)
		return nil
	}
	// The time that the turn waited, for a connection above all, must not be taken from the call's.
	if len(t.pending) == 0 && time.Since(t.row.asked) > f.Step.Timeout/100 {
		if err := t.readClock(ctx); err != nil {
			return brokenTurnError{err}
		}
	}
	slot := t.slots[f.Step]
	select {
	case slot <- struct{}{}:
	default:
		t.saga.Postpone(f, retry.Delay(f.Postponed+1, 50*time.Millisecond, 10*time.Second))
		return nil
	}
	t.saga.Call(f)
	t.pending = append(t.pending, call{
		run: action.Call, attempt: t.attempt(f), state: *t.stateOf(f), slot: slot, observation: t.observe(f),
		instance: t.row.Instance, deadline: t.row.asked.Add(f.Step.Timeout), timeout: f.Step.Timeout,
		result: flow.Message{Subject: flow.Result, Name: f.Address, Call: f.Calls, Undo: f.Undoing},
	})
	return nil
}

// call makes a call, with no connection held, and posts its result.
func (e *Engine) call(ctx context.Context, c call) {
	defer func() { <-c.slot }()
	traced, end := c.observation.start(ctx)
	succeeded := make(chan json.RawMessage, 1)
	err := usertx.Run(traced, time.Until(c.deadline), func(ctx context.Context) error {
		defer close(succeeded)
		if ctx.Err() != nil {
			return ctx.Err() // The saga may have given up on it by now.
		}
		body, err := c.run(ctx, c.attempt, c.state)
		if err == nil {
			succeeded <- body
		}
		return err
	})
	end(err)
	postSuccess := func() {
		if body, ok := <-succeeded; ok {
			e.postResult(ctx, c, flow.Done, body, "")
		}
	}
	if err == nil {
		postSuccess()
		return
	}
	how, detail := outcome(err)
	if how == flow.TimedOut && !time.Now().Before(c.deadline) {
		detail = flow.NoAnswer(c.timeout) // As if the saga had been first to notice.
	}
	e.postResult(ctx, c, how, nil, detail)
	go postSuccess() // A call that was abandoned may yet succeed, even after its undo.
}

// postResult tries for some minutes. Without the result, the saga takes the call for timed out.
func (e *Engine) postResult(ctx context.Context, c call, how flow.Event, body json.RawMessage, detail string) {
	const tries = 20
	c.result.Outcome, c.result.Body, c.result.Detail = how, body, detail
	message := Envelope(c.attempt.SagaID, c.instance, c.result)
	posting := &e.posting[int(crc32.ChecksumIEEE([]byte(message.SagaID))>>1)%len(e.posting)]
	// A call that a stop has cut short must still say so.
	lasting, cancel := usertx.Grace(ctx, 3*time.Second)
	defer cancel()
	for failures := 1; ; failures++ {
		posting.Lock()
		refusal, err := store.PostDurably(lasting, e.Pool, message)
		posting.Unlock()
		if err != nil && failures < tries && retry.Sleep(ctx, retry.Delay(failures, 50*time.Millisecond, 5*time.Second)) {
			continue
		}
		if refusal != "" {
			err = errors.New("the saga is " + string(refusal))
		}
		if err != nil {
			e.Logger.ErrorContext(ctx, "result of a saga's call was not recorded", "saga", message.SagaID, "step", c.attempt.Step,
				"outcome", how, "error", err)
		}
		e.Notifier.Wake()
		return
	}
}
