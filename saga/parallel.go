package saga

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
)

// Parallel is a step that runs its branches side by side, and ends when all
// have. If one turns the saga back, the others stop, and whatever may have taken
// effect in any of them is undone.
//
// Branches share the state. Their functions change it one at a time, each
// seeing the last one's changes; it is their commands, calls and waits that overlap.
type Parallel[S any] struct {
	Name     string
	Branches []Branch[S]
	// Undo, if set, runs as a [Local] step's does, before the branches' undos, if
	// the saga turns back after all branches had ended.
	Undo func(ctx context.Context, tx *Tx, state *S) error
	// When, if set, must hold or the step is skipped.
	When func(S) bool
	// Timeout, if set, turns the saga back unless all branches have ended by then.
	Timeout time.Duration
	// Retry is for this step's own functions, not its branches'.
	Retry Retry
}

// Branch is steps that are taken in turn.
type Branch[S any] = []Step[S]

func (p Parallel[S]) compile(c *compiler, _ *S) *flow.Step {
	c.need(len(p.Branches) > 0, p.Name, "it has no branches")
	step := p.group(c, flow.Parallel, engine.Action{})
	for _, branch := range p.Branches {
		step.Branches = append(step.Branches, compileAll(c, p.Name, branch))
	}
	return step
}

// group compiles what all steps with branches have in common.
func (p Parallel[S]) group(c *compiler, kind flow.Kind, do engine.Action) *flow.Step {
	step := flow.Step{Name: p.Name, Kind: kind, Undoable: p.Undo != nil, Timeout: c.deadline(p.Name, p.Timeout)}
	return add(c, step, p.When, p.Retry, engine.Code{Do: do, Undo: localAction(p.Undo), Records: do.Record != nil})
}

// Group gives steps a name, so that they can share a When or a Timeout, or stand
// twice in a definition. A name that several steps have takes its parent's
// before it, as in "outbound/reserve".
type Group[S any] struct {
	Name  string
	Steps []Step[S]

	// The rest are as in [Parallel].
	Undo    func(ctx context.Context, tx *Tx, state *S) error
	When    func(S) bool
	Timeout time.Duration
	Retry   Retry
}

func (g Group[S]) compile(c *compiler, s *S) *flow.Step {
	return Parallel[S]{g.Name, []Branch[S]{g.Steps}, g.Undo, g.When, g.Timeout, g.Retry}.compile(c, s)
}

// Each is a [Parallel] with one branch for each element of a slice, such as a
// reservation for each line of an order. A branch's state is its own copy of its
// element, which its undo sees too.
type Each[S, E any] struct {
	Name string
	// Of returns the elements. More than 1,000, or 4 MB of JSON, turn the saga
	// back, as do more than 3,000 branches in the whole saga.
	Of func(S) []E
	// Key, if set, is what [To] calls an element's branch. Otherwise that is its index, from "0".
	Key   func(E) string
	Steps []Step[E]
	// Collect gets the elements as the branches left them, once all have ended.
	// Without it, what the branches record is seen by their own steps and undos only.
	Collect func(*S, []E)

	// The rest are as in [Parallel].
	Undo    func(ctx context.Context, tx *Tx, state *S) error
	When    func(S) bool
	Timeout time.Duration
	Retry   Retry
}

// These bound the row that a saga rewrites at each step.
const (
	maxElements      = 1000
	maxElementsBytes = 4 * state.MaxBytes
)

func (e Each[S, E]) compile(c *compiler, _ *S) *flow.Step {
	c.need(e.Of != nil, e.Name, "Of is missing")
	do := engine.Action{Record: noting(readJSON, e.Collect), Branches: reading(e.branches)}
	step := Parallel[S]{Name: e.Name, Undo: e.Undo, When: e.When, Timeout: e.Timeout, Retry: e.Retry}.group(c, flow.Each, do)
	steps := compileAll(c, e.Name, e.Steps)
	step.Branches = append(step.Branches, steps)
	c.onceNamed(func() {
		checkState[E](c, step.Name)
		undoable := slices.ContainsFunc(slices.Collect(flow.Steps(steps)), func(s *flow.Step) bool { return s.Undoable })
		if e.Collect == nil && !undoable && len(steps) > 0 {
			last := steps[len(steps)-1]
			c.need(!c.code[last.Name].Records, e.Name, fmt.Sprintf("Collect is missing, so what step %q records would be lost", last.Name))
		}
	})
	return step
}

func (e Each[S, E]) branches(s S) ([]*flow.Branch, error) {
	elements := e.Of(s)
	if len(elements) > maxElements {
		return nil, Refuse("%d elements; the limit is %d", len(elements), maxElements)
	}
	branches, size := make([]*flow.Branch, len(elements)), 0
	for i, element := range elements {
		item, err := state.Encode(element)
		if err != nil {
			return nil, err
		}
		branches[i] = &flow.Branch{Item: item}
		if e.Key != nil {
			branches[i].Key = e.Key(element)
		}
		if size += len(item) + len(branches[i].Key); size > maxElementsBytes {
			return nil, Refuse("the elements are over %d bytes of JSON, which is the limit", maxElementsBytes)
		}
	}
	return branches, nil
}

// NoReturn marks the point of no return. It is passed in the transaction that
// ends the step before it. From then on nothing is undone and the saga cannot be
// cancelled: a step that is refused or fails is retried, and when its attempts
// are spent the saga is [Stuck] until it is resumed. A [Fallback] or a [Race]
// there still undoes the branches that it leaves behind.
type NoReturn[S any] struct {
	// Name is "point of no return" by default.
	Name string
}

func (n NoReturn[S]) compile(c *compiler, _ *S) *flow.Step {
	name := cmp.Or(n.Name, "point of no return")
	c.need(c.depth == 1, name, "it cannot be inside a branch")
	c.need(!c.place.onlyForward, name, "there is an earlier point of no return")
	c.place = place{onlyForward: true, neverUndone: true}
	return add[S](c, flow.Step{Name: name, Kind: flow.NoReturn}, nil, Retry{}, engine.Code{})
}
