package saga

import (
	"context"
	"time"

	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
)

// Amend handles a signal whenever it comes, between the other steps, until the
// saga turns back or has taken its last step. Its place in the definition does
// not matter. Amendments are made one at a time, in the order they were sent.
type Amend[S, T any] struct {
	Name string
	For  Signal[T]
	// Do runs as a [Local] step's does. If it refuses, or spends its attempts, the
	// history says so and the saga goes on unchanged. Other steps wait for its retries.
	// An [Each] that has begun keeps its own copies of its elements.
	Do func(ctx context.Context, tx *Tx, state *S, value T) error
	// Timeout bounds each attempt, through its context. The default is 30 seconds.
	Timeout time.Duration
	Retry   Retry
}

func (a Amend[S, T]) compile(c *compiler, _ *S) *flow.Step {
	c.need(a.For.name != "", a.Name, "For is missing")
	c.need(a.Do != nil, a.Name, "Do is missing")
	do := engine.Action{Local: func(ctx context.Context, tx engine.Tx, stored []byte) ([]byte, error) {
		return recording(a.For.body.read, func(s *S, value T) error { return a.Do(ctx, txOf(tx), s, value) })(ctx, tx.Attempt.SagaID, stored, tx.Attempt.Signal)
	}, Reads: a.For.body.contentType()}
	step := flow.Step{Name: a.Name, Kind: flow.Amend, Signal: Receive[S](a.For, nil).register(c), Timeout: c.workTime(a.Name, a.Timeout)}
	return add[S](c, step, nil, a.Retry, engine.Code{Do: do})
}

// Finally is local work that commits with the saga's end, whichever end that is,
// even if no step has run. A definition has at most one, in any place. A child
// that its parent undoes after it completed ends twice, and so runs it twice.
type Finally[S any] struct {
	Name string
	// Do runs as a [Local] step's does, and is told the saga's final status. If the
	// saga turned back, tx.Cause says why. Errors and refusals are retried, and then
	// the saga is [Stuck], unless it is being terminated.
	Do func(ctx context.Context, tx *Tx, state *S, end Status) error
	// Timeout bounds each attempt, through its context. The default is 30 seconds.
	Timeout time.Duration
	Retry   Retry
}

func (f Finally[S]) compile(c *compiler, _ *S) *flow.Step {
	c.need(f.Do != nil, f.Name, "Do is missing")
	do := engine.Action{Local: func(ctx context.Context, tx engine.Tx, stored []byte) ([]byte, error) {
		return state.Update(stored, func(s *S) error { return f.Do(ctx, txOf(tx), s, Status(tx.Attempt.End)) })
	}}
	step := flow.Step{Name: f.Name, Kind: flow.Finally, Timeout: c.workTime(f.Name, f.Timeout)}
	return add[S](c, step, nil, f.Retry, engine.Code{Do: do})
}
