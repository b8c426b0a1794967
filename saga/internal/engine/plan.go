package engine

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
)

// Plan is a definition with its types erased: states and answers are JSON.
type Plan struct {
	Name  string
	Steps []*flow.Step
	// Code holds the author's functions, by step name.
	Code map[string]Code
	Types
	// Shape is a hash of all that must not change under a saga in flight.
	Shape int64
}

// Code is the author's functions for one step.
type Code struct {
	When     func(state []byte) (bool, error)
	Do, Undo Action
	// Confirm records the signal that completes an External's call.
	Confirm Action
	// Records means that an answer goes into the state.
	Records bool
	// Child is the saga that a Child step starts.
	Child *Plan
}

// Action is one direction of a step. Record, and at most one other function, is set.
type Action struct {
	Local func(ctx context.Context, tx Tx, state []byte) ([]byte, error)
	Call  func(ctx context.Context, attempt Attempt, state []byte) (json.RawMessage, error)
	Until func(state []byte) (time.Time, error)
	// Branches makes an Each's, and Enough is a Repeat's condition.
	Branches func(state []byte) ([]*flow.Branch, error)
	Enough   func(state []byte) (bool, error)
	// Input makes a child's first state.
	Input func(state []byte) (json.RawMessage, error)

	Request              func(ctx context.Context, sagaID string, state []byte) (json.RawMessage, error)
	Participant, Command string

	Record Record
	// Reads, if the answer is a reply or a signal, is the content type that it may have beside JSON.
	Reads string
	// Answer is the form of what Record takes, but for a signal.
	Answer *state.Form
	// Lossy names what JSON would lose of the request or the answer.
	Lossy error
}

// Record returns a state with an answer in it.
type Record func(ctx context.Context, sagaID string, state, answer []byte) ([]byte, error)

// Attempt describes one run of an author's function.
type Attempt struct {
	SagaID, Step, Key, Undoes string
	Number                    int
	Uncertain                 bool
	Cause                     *flow.Entry
	// Signal is an Amend's payload, and End what a Finally runs for.
	Signal json.RawMessage
	End    flow.Status
}

// RefusalError is the error by which a step says no.
type RefusalError struct{ Reason string }

func (r *RefusalError) Error() string { return "refused: " + r.Reason }

// MalformedError is the error by which Record says that the answer is at fault.
type MalformedError struct{ Err error }

func (m *MalformedError) Error() string { return m.Err.Error() }

// NewPlan returns the plan of steps, which must be valid.
func NewPlan(name string, steps []*flow.Step, code map[string]Code, types Types) *Plan {
	p := &Plan{Name: name, Steps: steps, Code: code, Types: types}
	hash := sha256.Sum256([]byte(strings.Join(flow.Lines(steps), "\n")))
	p.Shape = int64(binary.BigEndian.Uint64(hash[:]) >> 1)
	return p
}

// Clone returns a plan whose Code can be changed without touching p.
func (p *Plan) Clone() *Plan {
	clone := *p
	clone.Code = maps.Clone(p.Code)
	return &clone
}

// WithChildren returns plans, then those of the sagas that their steps start.
func WithChildren(plans ...*Plan) []*Plan {
	plans = slices.Clone(plans)
	for i := 0; i < len(plans); i++ {
		for step := range flow.Steps(plans[i].Steps) {
			child := plans[i].Code[step.Name].Child
			if child != nil && !slices.ContainsFunc(plans, func(p *Plan) bool { return p.Name == child.Name && p.Shape == child.Shape }) {
				plans = append(plans, child)
			}
		}
	}
	return plans
}

// Definition lets a public type carry a plan without showing it.
type Definition interface{ plan() *Plan }

// Holder is embedded to implement Definition.
type Holder struct{ held *Plan }

func (h Holder) plan() *Plan { return h.held }

// Hold returns a Definition of p.
func Hold(p *Plan) Holder { return Holder{p} }

// PlanOf returns the plan that d carries.
func PlanOf(d Definition) *Plan { return d.plan() }
