package saga

import (
	"fmt"
	"slices"

	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
)

// Fallback is a step that tries its Branches in turn, and ends when one has.
// Whatever would turn the saga back turns back only that alternative: it is
// undone, and then the next begins. If the last one fails, so does the Fallback.
//
// Its fields are those of [Parallel]. Timeout is for all alternatives together;
// a [Group] gives one a time of its own. What an alternative recorded stays in
// the state until an undo or a later alternative changes it.
type Fallback[S any] Parallel[S]

func (f Fallback[S]) compile(c *compiler, _ *S) *flow.Step {
	return Parallel[S](f).choose(c, flow.Fallback, func(i int) {
		if i < len(f.Branches)-1 {
			c.place.onlyForward, c.place.neverUndone = false, false
		}
	})
}

// Race is a step that runs its Branches side by side, and ends when one has. The
// others are stopped, and whatever may have taken effect in them is undone. A
// branch that is refused or fails first turns the saga back, as in [Parallel],
// whose fields a Race has.
type Race[S any] Parallel[S]

func (r Race[S]) compile(c *compiler, _ *S) *flow.Step {
	return Parallel[S](r).choose(c, flow.Race, func(int) { c.place.neverUndone, c.place.racing = false, true })
}

// choose compiles a step of which one branch stands in the end. enter sets the place of each.
func (p Parallel[S]) choose(c *compiler, kind flow.Kind, enter func(branch int)) *flow.Step {
	c.need(len(p.Branches) > 1, p.Name, "it needs two branches or more")
	step, around := p.group(c, kind, engine.Action{}), c.place
	for i, branch := range p.Branches {
		enter(i)
		steps := compileAll(c, p.Name, branch)
		c.place, step.Branches = around, append(step.Branches, steps)
		c.onceNamed(func() {
			certain := slices.ContainsFunc(steps, func(s *flow.Step) bool { return c.code[s.Name].When == nil })
			c.need(certain || steps == nil, p.Name, fmt.Sprintf("every step of branch %d has a When, so it could succeed by doing nothing", i+1))
		})
	}
	return step
}
