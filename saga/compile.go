package saga

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/setting"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
)

// compiler checks steps and erases their types.
type compiler struct {
	code     map[string]engine.Code
	types    engine.Types
	mistakes []error
	depth    int
	place    place
	// unnamed is the work that waits for the steps' final names.
	unnamed []func()
}

// place is what can happen to the steps that are being compiled.
type place struct {
	// Both hold after the point of no return, except in a branch that may be left behind.
	onlyForward, neverUndone bool
	// racing means that another branch can stop this one.
	racing bool
}

func (c *compiler) need(ok bool, step, mistake string) {
	switch {
	case ok:
	case step == "":
		c.mistakes = append(c.mistakes, errors.New(mistake))
	default:
		c.mistakes = append(c.mistakes, fmt.Errorf("step %q: %s", step, mistake))
	}
}

// time returns a field of a step, or def if it is zero.
func (c *compiler) time(step, field string, d, def time.Duration) time.Duration {
	err := setting.Duration(field, &d, def, time.Millisecond)
	c.need(err == nil, step, fmt.Sprint(err))
	c.need(d <= 100*365*24*time.Hour, step, field+" is over 100 years")
	return d
}

func (c *compiler) workTime(step string, timeout time.Duration) time.Duration {
	return c.time(step, "Timeout", timeout, flow.DefaultWorkTimeout)
}

// deadline returns the Timeout of a step that has none by default, and cannot be retried.
func (c *compiler) deadline(step string, timeout time.Duration) time.Duration {
	c.need(timeout == 0 || !c.place.onlyForward, step, "its Timeout could not turn the saga back, after the point of no return")
	return c.time(step, "Timeout", timeout, 0)
}

// checkState refuses a state, or the element of an Each step, that would not survive as JSON.
func checkState[S any](c *compiler, step string) {
	var zero S
	_, unfit := state.Encode(zero)
	_, lossy := state.FormOf[S]()
	err := cmp.Or(unfit, lossy)
	c.need(err == nil, step, fmt.Sprint(err))
	c.types.Readable[step] = state.Readable[S]
}

func compileAll[S any](c *compiler, parent string, steps []Step[S]) (compiled []*flow.Step) {
	c.depth++
	defer func() { c.depth-- }()
	for _, step := range steps {
		if c.need(step != nil, parent, "a step is nil"); step != nil {
			compiled = append(compiled, step.compile(c, nil))
		}
	}
	c.need(slices.ContainsFunc(compiled, func(step *flow.Step) bool { return !step.Aside() }), parent, "a sequence has no steps")
	return compiled
}

// add completes step with what all kinds have in common.
func add[S any](c *compiler, step flow.Step, when func(S) bool, policy Retry, code engine.Code) *flow.Step {
	c.need(isName(step.Name), "", fmt.Sprintf("step name %q %s", step.Name, nameRule))
	c.need(!step.Aside() || c.depth == 1, step.Name, "it is for the whole saga, and cannot be inside a branch")
	c.need(!step.Undoable || !c.place.neverUndone, step.Name, "its Undo could never run, after the point of no return")
	lossy := errors.Join(code.Do.Lossy, code.Undo.Lossy)
	c.need(lossy == nil, step.Name, fmt.Sprint(lossy))
	c.need(policy.Attempts >= 0, step.Name, "Retry.Attempts is negative")
	c.time(step.Name, "Retry.Delay", policy.Delay, 0)
	c.time(step.Name, "Retry.MaxDelay", policy.MaxDelay, 0)

	step.Retry, step.UndoRetry, step.Sends = policy.compile(), policy.compile(), cmp.Or(policy.Attempts, 1)
	if step.Kind == flow.External || step.Kind == flow.Remote {
		step.UndoRetry = policy.atLeastDefault().compile()
	}
	code.When = holding(when)
	c.onceNamed(func() {
		_, taken := c.code[step.Name]
		c.need(!taken, step.Name, "another step has the same name; rename one, or put each in a Group of its own")
		if c.code[step.Name] = code; code.Do.Answer != nil {
			c.types.Signals[engine.AnswerTo(step.Name)] = code.Do.Answer
		}
	})
	return &step
}

// onceNamed puts off work until it is known which names several steps share.
func (c *compiler) onceNamed(work func()) { c.unnamed = append(c.unnamed, work) }

// finish names the steps of a whole definition, and returns them in the order that package flow expects.
func (c *compiler) finish(steps []*flow.Step) []*flow.Step {
	flow.Qualify(steps)
	for _, work := range c.unnamed {
		work()
	}
	asides := slices.DeleteFunc(slices.Clone(steps), func(step *flow.Step) bool { return !step.Aside() })
	for _, aside := range asides {
		for other := range flow.Steps(steps) {
			if other != aside && aside.Kind == flow.Finally {
				c.need(other.Kind != flow.Finally, aside.Name, "there is another Finally, and only one can commit with the end")
			} else if other != aside {
				c.need(other.Signal != aside.Signal, aside.Name, fmt.Sprintf("step %q takes the same signal", other.Name))
			}
		}
	}
	return append(slices.DeleteFunc(steps, (*flow.Step).Aside), asides...)
}

// holding returns condition, which may be nil, as a function of the state's JSON.
func holding[S any](condition func(S) bool) func([]byte) (bool, error) {
	if condition == nil {
		return nil
	}
	return reading(func(s S) (bool, error) { return condition(s), nil })
}
