package simulation

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inorder/inorder/internal/testharness/schedule"
	"github.com/inorder/inorder/saga/internal/flow"
)

var (
	signals    = []string{"", "a", "b"}
	plainKinds = []flow.Kind{flow.Local, flow.Remote, flow.External, flow.Wait}
	allKinds   = append(plainKinds, flow.Child, flow.Parallel, flow.Each, flow.Fallback, flow.Race, flow.Repeat)
)

const (
	amendment = "change"
	// maxDepth bounds the nesting of groups and children.
	maxDepth = 3
)

// definition is a saga's steps, in the code that it began with and in the next deploy's.
type definition struct {
	builds   [2][]*flow.Step
	children map[string]*definition // by the name of their step
}

func backoff(failures int) time.Duration { return time.Duration(failures) * time.Second }

// drawDefinition draws one that saga.Define would accept.
func (w *world) drawDefinition(depth int, mayCommit bool) *definition {
	steps := w.drawSteps(depth, "s")
	if at := 1 + w.Below(2*len(steps)); mayCommit && at <= len(steps) {
		steps = slices.Insert(steps, at, &flow.Step{Name: "pivot", Kind: flow.NoReturn})
		untime(steps[at:])
	}
	if w.OneIn(2) {
		steps = append(steps, w.drawStep("amend", flow.Amend))
		steps[len(steps)-1].Signal = amendment
	}
	if w.OneIn(2) {
		steps = append(steps, w.drawStep("finally", flow.Finally))
	}
	flow.Qualify(steps)
	return &definition{builds: [2][]*flow.Step{steps}}
}

func (w *world) drawStep(name string, kind flow.Kind) *flow.Step {
	step := &flow.Step{Name: name, Kind: kind}
	w.drawLimits(step)
	return step
}

// drawLimits draws what a deploy may change under a saga in flight.
func (w *world) drawLimits(step *flow.Step) {
	step.Timeout = time.Duration(1+w.Below(9)) * time.Second
	step.ConfirmTimeout, step.Sends = step.Timeout, 1+w.Below(2)
	step.Retry, step.UndoRetry = flow.Retry{Attempts: 1 + w.Below(3), Backoff: backoff}, flow.Retry{Attempts: 1 + w.Below(3), Backoff: backoff}
}

// drawSteps draws a sequence. Steps under different parents often share a name.
func (w *world) drawSteps(depth int, prefix string) (steps []*flow.Step) {
	kinds := allKinds
	if depth >= maxDepth || depth > 0 && w.OneIn(2) {
		kinds = plainKinds
	}
	for i := range max(1, 2-depth) + w.Below(max(1, 3-depth)) {
		// The name's length decides how many elements an Each has.
		step := w.drawStep(prefix+strconv.Itoa(i)+strings.Repeat("_", w.Below(4)), schedule.Pick(w.Run, kinds))
		switch step.Kind {
		case flow.Parallel, flow.Fallback, flow.Race:
			step.Branches = append(step.Branches, w.drawSteps(depth+1, "l"+strconv.Itoa(depth)))
			fallthrough
		case flow.Each, flow.Repeat:
			step.Branches = append(step.Branches, w.drawSteps(depth+1, "r"+strconv.Itoa(depth)))
			fallthrough
		case flow.Child:
			step.Timeout *= time.Duration(10 * w.Below(2))
		case flow.Wait, flow.External:
			step.Signal = schedule.Pick(w.Run, signals)
			step.Lapses = step.Kind == flow.Wait && (step.Signal == "" || w.OneIn(2))
		default:
		}
		step.Undoable = !w.OneIn(4)
		steps = append(steps, step)
	}
	return steps
}

// untime takes away the timeouts that a definition could not have after the point of no return.
func untime(steps []*flow.Step) {
	for _, step := range steps {
		if step.Branches != nil || step.Kind == flow.Child {
			step.Timeout = 0
		}
		for i, branch := range step.Branches {
			if step.Kind != flow.Fallback || i == len(step.Branches)-1 {
				untime(branch)
			}
		}
	}
}

// build returns the steps as one of the two builds has them.
func (w *world) build(d *definition, number int) []*flow.Step {
	if d.builds[number] == nil {
		d.builds[number] = w.withOtherLimits(d.builds[0])
	}
	return d.builds[number]
}

func (w *world) withOtherLimits(steps []*flow.Step) (others []*flow.Step) {
	for _, step := range steps {
		other := *step
		if w.drawLimits(&other); step.Timeout == 0 {
			other.Timeout = 0
		}
		other.Branches = nil
		for _, branch := range step.Branches {
			other.Branches = append(other.Branches, w.withOtherLimits(branch))
		}
		others = append(others, &other)
	}
	return others
}

// childOf returns the definition that a Child step starts. One that can be undone has no point of no return.
func (s *saga) childOf(step *flow.Step) *definition {
	d := s.definition
	if d.children == nil {
		d.children = map[string]*definition{}
	}
	if d.children[step.Name] == nil {
		d.children[step.Name] = s.drawDefinition(s.depth+1, !step.Undoable)
	}
	return d.children[step.Name]
}

func (d *definition) String() string { return strings.Join(flow.Lines(d.builds[0]), "; ") }
