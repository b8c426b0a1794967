package flow

import (
	"fmt"
	"iter"
	"slices"
	"strings"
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
	Fallback Kind = "fallback"
	Race     Kind = "race"
	Repeat   Kind = "repeat"
	Child    Kind = "child"
	NoReturn Kind = "no-return"

	// These stand aside from the sequence. A definition lists them last.
	Amend   Kind = "amend"
	Finally Kind = "finally"
	// Report tells a child's parent how it ended. No definition lists it.
	Report Kind = "report"
)

// Step is what decisions need to know of a step's definition. Its JSON has what
// must not change under a saga in flight.
type Step struct {
	// Name is unique in the definition, once [Qualify] has seen it.
	Name     string `json:"name"`
	Kind     Kind   `json:"kind"`
	Undoable bool   `json:"undoable,omitempty"`
	// Signal is what a Wait waits for, an Amend handles, or an External is confirmed by.
	Signal string `json:"signal,omitempty"`
	// These say what a Remote sends.
	Participant string `json:"participant,omitempty"`
	Command     string `json:"command,omitempty"`
	UndoCommand string `json:"undo_command,omitempty"`
	// Saga is a Child's definition, without its version.
	Saga string `json:"saga,omitempty"`
	// Branches are a group's sequences. An Each and a Repeat have one, which they take many times.
	Branches [][]*Step `json:"branches,omitempty"`

	Timeout time.Duration `json:"-"`
	// ConfirmTimeout is how long an External waits for its Signal.
	ConfirmTimeout   time.Duration `json:"-"`
	Retry, UndoRetry Retry         `json:"-"`
	// Sends is how many times a Remote sends a command that gets no reply.
	Sends int `json:"-"`
	// Lapses means that a Wait goes on when its time is up, as a sleep does, and does not fail.
	Lapses bool `json:"-"`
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
	if s.Kind == Local || s.Kind == External || s.Aside() {
		return s.Timeout
	}
	return DefaultWorkTimeout
}

// Aside reports whether the step has no place in the sequence.
func (s *Step) Aside() bool { return s.Kind == Amend || s.Kind == Finally || s.Kind == Report }

// Base returns the name that the author gave the step.
func (s *Step) Base() string { return s.Name[strings.LastIndexByte(s.Name, '/')+1:] }

// Qualify puts the parent's name before each name that several steps share, as
// in "outbound/reserve". Other names, and so their keys, stay as they are.
func Qualify(steps []*Step) {
	uses := map[string]int{}
	for step := range Steps(steps) {
		uses[step.Name]++
	}
	for parent := range Steps(steps) {
		for _, step := range slices.Concat(parent.Branches...) {
			if uses[step.Name] > 1 {
				step.Name = parent.Name + "/" + step.Name
			}
		}
	}
}

func (s *Step) called(name string) bool { return name == s.Base() || name == s.Name }

// has reports whether s, or a step inside it, passes test.
func (s *Step) has(test func(*Step) bool) bool {
	return test(s) || slices.ContainsFunc(s.Branches, func(branch []*Step) bool { return contains(branch, test) })
}

func contains(steps []*Step, test func(*Step) bool) bool {
	return slices.ContainsFunc(steps, func(step *Step) bool { return step.has(test) })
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

// Lines has a line for each step, with all that its JSON has. A saga's shape is
// their hash, so their form is fixed.
func Lines(steps []*Step) []string { return lines(steps, "") }

func lines(steps []*Step, path string) (all []string) {
	for _, step := range steps {
		line := fmt.Sprintf("%s%s: %s", path, step.Base(), step.Kind)
		if step.Signal != "" {
			line += ` signal "` + step.Signal + `"`
		}
		if detail := step.Detail(); detail != "" {
			line += " " + detail
		}
		if step.Undoable {
			line += strings.TrimRight(", undo "+step.UndoCommand, " ")
		}
		all = append(all, line)
		for i, branch := range step.Branches {
			all = append(all, lines(branch, fmt.Sprintf("%s%s/%d/", path, step.Base(), i+1))...)
		}
	}
	return all
}

// Detail returns a Remote's participant and command, or a Child's saga.
func (s *Step) Detail() string { return strings.TrimSpace(s.Saga + s.Participant + " " + s.Command) }
