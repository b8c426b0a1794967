package sagatest

import (
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
)

type trouble string

const (
	refused     trouble = "refused"
	fails       trouble = "fails"
	timesOut    trouble = "times out"
	duplicated  trouble = "duplicated"
	unconfirmed trouble = "unconfirmed"
)

// place is a step of a definition.
type place struct{ definition, step string }

// expectation is what a fault must lead to.
type expectation struct {
	// end is empty if either will do.
	end saga.Status
	// mayStick means that the saga, or a child, may get stuck. Once resumed it must complete.
	mayStick bool
}

var mustStick = expectation{end: saga.Stuck, mayStick: true}

// fault is one trouble at one step.
type fault struct {
	place
	trouble trouble
	title   string
	expectation
}

// lister lists the faults of the steps that are done and not yet covered.
type lister struct {
	// plans has the scenario's own first.
	plans         []*engine.Plan
	done, covered map[place]bool
}

// sequence takes what a failure of its first step leads to.
func (l lister) sequence(plan *engine.Plan, steps []*flow.Step, want expectation) (faults []fault) {
	for _, step := range steps {
		if step.Kind == flow.NoReturn {
			want = mustStick
		}
		either := expectation{mayStick: want.mayStick}
		faults = append(faults, l.step(plan, step, want, either)...)
		if child := plan.Code[step.Name].Child; child != nil {
			faults = append(faults, l.sequence(child, child.Steps, either)...)
		}
		for i, branch := range step.Branches {
			if step.Kind == flow.Race || step.Kind == flow.Fallback && i < len(step.Branches)-1 {
				faults = append(faults, l.sequence(plan, branch, either)...)
			} else {
				faults = append(faults, l.sequence(plan, branch, want)...)
			}
		}
	}
	return faults
}

func (l lister) step(plan *engine.Plan, step *flow.Step, want, either expectation) (faults []fault) {
	p, title := place{plan.Name, step.Name}, step.Name
	if !l.done[p] || l.covered[p] {
		return nil
	}
	if l.covered[p] = true; plan != l.plans[0] {
		title = plan.Name + " " + title
	}
	add := func(want expectation, troubles ...trouble) {
		for _, trouble := range troubles {
			faults = append(faults, fault{p, trouble, title + " " + string(trouble), want})
		}
	}
	switch step.Kind {
	case flow.Local, flow.Remote, flow.External:
		add(want, refused, fails, timesOut)
	case flow.Amend:
		add(either, refused, fails)
	case flow.Finally:
		add(mustStick, fails)
	default:
	}
	if step.Aside() || step.Kind == flow.Local || step.Kind == flow.Remote || step.Kind == flow.External {
		add(expectation{end: saga.Completed}, duplicated)
	}
	switch {
	case step.Signal == "" || step.Aside() || want.mayStick: // A signal that is used up would not come again.
	case step.Kind == flow.External:
		add(want, unconfirmed)
	case step.Lapses:
		add(want, refused)
		add(either, timesOut)
	default:
		add(want, refused, timesOut)
	}
	return faults
}
