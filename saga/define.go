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

// Step is one of the step types that the package's overview lists.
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
	compiled := c.finish(compileAll(c, "", steps))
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
