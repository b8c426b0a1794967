package engine

import (
	"context"
	"errors"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/saga/internal/flow"
)

const maxPureTimeout = 10 * time.Second

// pureTimeout bounds each of a step's functions that has no context, such as its condition.
func pureTimeout(step *flow.Step) time.Duration {
	return min(max(step.WorkTimeout(), time.Second), maxPureTimeout)
}

// pure runs a function of the author's that has no context on some JSON. If that
// hangs it is abandoned, so it must not share anything that the turn goes on to change.
func pure[T any](ctx context.Context, f *flow.Frame, run func([]byte) (T, error), input []byte) (T, error) {
	return withCodec(ctx, f, func(context.Context) (T, error) { return run(input) })
}

// withCodec is pure for a function that may call a codec, which gets a context.
func withCodec[T any](ctx context.Context, f *flow.Frame, run func(context.Context) (T, error)) (none T, _ error) {
	var result T
	err := usertx.Run(ctx, pureTimeout(f.Step), func(ctx context.Context) (err error) {
		result, err = run(ctx)
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

// brokenTurnError is an error after which the transaction cannot record anything.
type brokenTurnError struct{ error }

func (e brokenTurnError) Unwrap() error { return e.error }

// endsTurn reports whether an error is the transaction's or a stop's, and not a step's.
func endsTurn(err error) bool {
	_, broken := errors.AsType[brokenTurnError](err)
	return broken || errors.Is(err, usertx.ErrStopped)
}

// outcome says what an author's error means, and what to keep of its text.
func outcome(err error) (how flow.Event, detail string) {
	if refusal, ok := errors.AsType[*RefusalError](err); ok {
		return flow.Refused, pg.ErrorText(errors.New(refusal.Reason))
	}
	switch {
	case errors.Is(err, usertx.ErrStopped):
		return flow.Interrupted, usertx.ErrStopped.Error()
	case errors.Is(err, context.DeadlineExceeded):
		return flow.TimedOut, pg.ErrorText(err)
	}
	return flow.Failed, pg.ErrorText(err)
}
