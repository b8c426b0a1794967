package saga

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
)

// Child is a step that starts another saga and waits for its end. The child has
// a state and a history of its own, and takes its own signals. Its id is the
// parent's, "/" and the step's address, as in "trip-7/visa[1]".
//
// A child that turns back refuses the step. If the step is turned back, the child
// is cancelled, or undone if it has completed; it is kept for that until its
// outermost parent has ended. An engine runs the children of its definitions.
type Child[S, C any] struct {
	Name string
	// Saga may move on to its next version while the parent keeps its own. Give
	// engines the old one too, until the parents that started it have ended.
	Saga *Definition[C]
	// Start returns the child's first state.
	Start func(S) C
	// Collect, if set, gets the state that the child completed with.
	Collect func(*S, C)
	// When, if set, must hold or the step is skipped.
	When func(S) bool
	// Timeout, if set, turns the saga back unless the child has ended by then.
	Timeout time.Duration
	// Retry is for this step's own functions. After the point of no return, it also
	// says how often a child that turns back is followed by a new one.
	Retry Retry
}

func (ch Child[S, C]) compile(c *compiler, _ *S) *flow.Step {
	step := flow.Step{Name: ch.Name, Kind: flow.Child, Undoable: !c.place.neverUndone, Timeout: c.deadline(ch.Name, ch.Timeout)}
	code := engine.Code{Records: ch.Collect != nil, Do: answering(ch.Collect)}
	code.Do.Input = reading(func(s S) (json.RawMessage, error) { return state.Encode(ch.Start(s)) })
	c.need(ch.Start != nil, ch.Name, "Start is missing")
	if c.need(ch.Saga != nil, ch.Name, "Saga is missing"); ch.Saga != nil {
		code.Child, step.Saga = engine.PlanOf(ch.Saga), unversioned(ch.Saga.Name())
		final := slices.ContainsFunc(code.Child.Steps, func(s *flow.Step) bool { return s.Kind == flow.NoReturn })
		c.need(!final || !step.Undoable, ch.Name, "its saga has a point of no return, so it could not be undone; put it after this saga's own")
	}
	return add(c, step, ch.When, ch.Retry, code)
}
