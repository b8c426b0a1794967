package saga

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
)

// Local is a step in the saga's own database. Its writes, its events, its
// changes to the state and the saga's progress commit together, so it takes
// effect exactly once. On any error, a refusal too, they all roll back.
type Local[S any] struct {
	Name string
	Do   func(ctx context.Context, tx *Tx, state *S) error
	// Undo, if set, runs if the saga turns back after Do committed.
	Undo func(ctx context.Context, tx *Tx, state *S) error
	// When, if set, must hold or the step is skipped.
	When func(S) bool
	// Timeout bounds each attempt, through its context. The default is 30 seconds.
	Timeout time.Duration
	Retry   Retry
}

func (l Local[S]) compile(c *compiler, _ *S) *flow.Step {
	c.need(l.Do != nil, l.Name, "Do is missing")
	step := flow.Step{Name: l.Name, Kind: flow.Local, Undoable: l.Undo != nil, Timeout: c.workTime(l.Name, l.Timeout)}
	return add(c, step, l.When, l.Retry, engine.Code{Do: localAction(l.Do), Undo: localAction(l.Undo)})
}

func localAction[S any](run func(context.Context, *Tx, *S) error) engine.Action {
	if run == nil {
		return engine.Action{}
	}
	return engine.Action{Local: func(ctx context.Context, tx engine.Tx, stored []byte) ([]byte, error) {
		return state.Update(stored, func(s *S) error {
			return run(ctx, txOf(tx), s)
		})
	}}
}

// Refuse returns the error by which a step or a participant says no: the card
// is declined, the stock is gone. It is not retried; the saga turns back. The
// reason is formatted as by fmt.Sprintf. The error may be wrapped.
//
// In a [Fallback] only the alternative turns back, and in an [Amend] only the
// amendment is refused. An undo, or a step after the point of no return, cannot
// turn the saga back: there a refusal is retried like any other error.
func Refuse(format string, args ...any) error {
	return &engine.RefusalError{Reason: fmt.Sprintf(format, args...)}
}
