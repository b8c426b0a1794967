package saga

import (
	"context"
	"time"

	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
)

// Repeat is a step that takes its Steps again and again, as for a daily reminder
// or for polling. Each round has keys of its own, and its index in its steps'
// addresses. A round is forgotten once it is over, unless it has something to
// undo: the saga then keeps it as one of its 3,000 branches, and undoes rounds
// last first.
type Repeat[S any] struct {
	Name  string
	Steps []Step[S]
	// Until is asked after each round whether that was the last. In a [Race] it
	// may be nil: the rounds then go on until another branch wins.
	Until func(S) bool

	// The rest are as in [Parallel].
	Undo    func(ctx context.Context, tx *Tx, state *S) error
	When    func(S) bool
	Timeout time.Duration
	Retry   Retry
}

func (r Repeat[S]) compile(c *compiler, _ *S) *flow.Step {
	c.need(r.Until != nil || c.place.racing, r.Name, "Until is missing, and no Race would stop it")
	if r.Until == nil {
		r.Until = func(S) bool { return false }
	}
	group := Parallel[S]{Name: r.Name, Undo: r.Undo, When: r.When, Timeout: r.Timeout, Retry: r.Retry}
	step := group.group(c, flow.Repeat, engine.Action{Enough: holding(r.Until)})
	step.Branches = append(step.Branches, compileAll(c, r.Name, r.Steps))
	return step
}
