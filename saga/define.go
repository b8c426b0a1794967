package saga

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
)

// Definition is a kind of saga whose state is an S.
type Definition[S any] struct{ holder }

type holder = engine.Holder

// AnyDefinition is a [*Definition] of any state.
type AnyDefinition interface {
	engine.Definition
	Name() string
}

// Step is a [Local], [Remote], [External], [Wait], [Parallel], [Each] or [NoReturn].
type Step[S any] interface {
	compile(*compiler, *S) *flow.Step
}

// Define returns the saga that takes these steps in turn. It panics on a
// mistake, such as two steps of one name, so call it where the program starts.
//
// End the name with a version, as in "checkout.v1". A saga keeps the steps that
// it started with: to add, remove, rename or reorder any, define the next
// version and run both until [Client.InFlight] no longer lists the old one.
func Define[S any](name string, steps ...Step[S]) *Definition[S] {
	c := &compiler{code: map[string]engine.Code{}, types: engine.NewTypes()}
	c.need(isName(name), "", "its name "+nameRule)
	checkState[S](c, "")
	compiled := compileAll(c, "", steps)
	if len(c.mistakes) > 0 {
		panic(fmt.Errorf("saga.Define(%q): %w", name, errors.Join(c.mistakes...)))
	}
	return &Definition[S]{engine.Hold(engine.NewPlan(name, compiled, c.code, c.types))}
}

// Name returns the name given to [Define].
func (d *Definition[S]) Name() string { return engine.PlanOf(d).Name }

// Retry says how often a step, and likewise its undo, is attempted. The zero
// value makes ten attempts over about four minutes. The undo of an [External] or
// a [Remote] step gets at least that: the outage that made the saga give up on
// the action is likely to meet the undo too.
type Retry struct {
	// Attempts counts the first one too. The default is 10.
	Attempts int
	// Delay follows the first failure and then doubles. The default is a second.
	Delay time.Duration
	// MaxDelay is where the doubling stops. The default is a minute, or Delay if that is longer.
	MaxDelay time.Duration
}

var defaultRetry = Retry{Attempts: 10, Delay: time.Second, MaxDelay: time.Minute}

func (r Retry) atLeastDefault() Retry {
	delay := max(r.Delay, defaultRetry.Delay)
	return Retry{max(r.Attempts, defaultRetry.Attempts), delay, max(cmp.Or(r.MaxDelay, delay), defaultRetry.MaxDelay)}
}

func (r Retry) compile() flow.Retry {
	first := cmp.Or(r.Delay, defaultRetry.Delay)
	longest := cmp.Or(r.MaxDelay, max(first, defaultRetry.MaxDelay))
	return flow.Retry{
		Attempts: cmp.Or(r.Attempts, defaultRetry.Attempts),
		Backoff:  func(failures int) time.Duration { return retry.Delay(failures, first, longest) },
	}
}

var isName = regexp.MustCompile(`^[\pL\pN][\pL\pN _.-]{0,59}$`).MatchString

const nameRule = `must be 1 to 60 letters, digits, spaces, "_", "." or "-", and start with a letter or digit`

// compiler checks steps and erases their types.
type compiler struct {
	code      map[string]engine.Code
	types     engine.Types
	mistakes  []error
	depth     int
	committed bool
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
	c.need(len(steps) > 0, parent, "a sequence has no steps")
	for _, step := range steps {
		if c.need(step != nil, parent, "a step is nil"); step != nil {
			compiled = append(compiled, step.compile(c, nil))
		}
	}
	return compiled
}

// add completes step with what all kinds have in common.
func add[S any](c *compiler, step flow.Step, when func(S) bool, policy Retry, code engine.Code) *flow.Step {
	_, taken := c.code[step.Name]
	c.need(isName(step.Name), "", fmt.Sprintf("step name %q %s", step.Name, nameRule))
	c.need(!taken, step.Name, "another step has the same name")
	c.need(!step.Undoable || !c.committed, step.Name, "its Undo could never run, after the point of no return")
	c.need(step.Timeout >= 0, step.Name, "its time is negative")
	c.need(step.Timeout <= 100*365*24*time.Hour, step.Name, "its time is over 100 years")
	c.need(policy.Attempts >= 0 && policy.Delay >= 0 && policy.MaxDelay >= 0, step.Name, "Retry has a negative field")

	step.Retry, step.UndoRetry, step.Sends = policy.compile(), policy.compile(), cmp.Or(policy.Attempts, 1)
	if step.Kind == flow.External || step.Kind == flow.Remote {
		step.UndoRetry = policy.atLeastDefault().compile()
	}
	if when != nil {
		code.When = reading(func(s S) (bool, error) { return when(s), nil })
	}
	c.code[step.Name] = code
	return &step
}

// reading returns read as a function of the state's JSON.
func reading[S, T any](read func(S) (T, error)) func([]byte) (T, error) {
	return func(stored []byte) (result T, err error) {
		s, err := state.Decode[S](stored)
		if err != nil {
			return result, err
		}
		return read(s)
	}
}

// recording returns record as a function of the state's and the answer's JSON.
func recording[S, T any](record func(*S, T) error) func(stored, answer []byte) ([]byte, error) {
	return func(stored, answer []byte) ([]byte, error) {
		value, err := state.Decode[T](answer)
		if err != nil {
			return nil, &engine.MalformedError{Err: err}
		}
		return state.Update(stored, func(s *S) error { return record(s, value) })
	}
}

// noting is recording for a function that cannot fail, and may be nil.
func noting[S, T any](record func(*S, T)) func(stored, answer []byte) ([]byte, error) {
	if record == nil {
		return nil
	}
	return recording(func(s *S, value T) error {
		record(s, value)
		return nil
	})
}
