package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/saga/internal/flow"
)

// within runs an author's function with a deadline.
func (e *Engine) within(ctx context.Context, deadline time.Time, attempt Attempt, run func(context.Context) error) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	defer time.AfterFunc(time.Until(deadline)+grace, func() {
		e.Logger.Error("saga step goes on long after its context ended", "saga", attempt.SagaID, "step", attempt.Step)
	}).Stop()
	err := ctx.Err()
	if err == nil {
		err = guard(func() error { return run(ctx) })
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) && !errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
	}
	return err
}

// guard turns a panic into an error.
func guard(run func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	return run()
}

// outcome says what an author's error means, and what to keep of its text.
func outcome(err error) (how flow.Event, detail string) {
	if refusal, ok := errors.AsType[*RefusalError](err); ok {
		return flow.Refused, pg.ErrorText(errors.New(refusal.Reason))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return flow.TimedOut, pg.ErrorText(err)
	}
	return flow.Failed, pg.ErrorText(err)
}
