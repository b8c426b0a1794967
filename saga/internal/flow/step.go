package flow

import (
	"iter"
	"time"
)

// Kind is a kind of step.
type Kind string

// The kinds of step.
const (
	Local    Kind = "local"
	Remote   Kind = "remote"
	External Kind = "external"
	Wait     Kind = "wait"
	Parallel Kind = "parallel"
	Each     Kind = "each"
	NoReturn Kind = "no-return"
)

// Step is what decisions need to know of a step's definition.
type Step struct {
	Name             string
	Kind             Kind
	Undoable         bool
	Timeout          time.Duration
	Retry, UndoRetry Retry
	// Sends stands in for Retry.Attempts when a Remote times out.
	Sends int
	// Signal is what a Wait waits for, if not only for time to pass.
	Signal string
	// Lapses means that the end of a Wait's time is an answer, not a timeout.
	Lapses bool
	// Branches are a Parallel's sequences, or the one that an Each repeats.
	Branches [][]*Step
}

// Retry is the policy for one direction of a step.
type Retry struct {
	// Attempts bounds failures in a row.
	Attempts int
	// Backoff returns the delay after so many failures.
	Backoff func(failures int) time.Duration
}

// NoAnswer is the detail of a command or a call that timed out.
func NoAnswer(timeout time.Duration) string { return "no answer within " + timeout.String() }

// DefaultWorkTimeout bounds an author's function where its step does not.
const DefaultWorkTimeout = 30 * time.Second

// WorkTimeout bounds one run of the step's functions. Other kinds' Timeout is for their waiting.
func (s *Step) WorkTimeout() time.Duration {
	if s.Kind == Local || s.Kind == External {
		return s.Timeout
	}
	return DefaultWorkTimeout
}

// Steps yields every step, each before those of its branches.
func Steps(steps []*Step) iter.Seq[*Step] {
	return func(yield func(*Step) bool) {
		for _, step := range steps {
			if !yield(step) {
				return
			}
			for _, branch := range step.Branches {
				for inner := range Steps(branch) {
					if !yield(inner) {
						return
					}
				}
			}
		}
	}
}
