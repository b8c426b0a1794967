// Package flow makes a saga's decisions. It does no I/O, reads no clock and
// calls no author's code: it is told what happened, and says what to do next.
package flow

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"strconv"
	"time"
)

// Status is where a whole saga stands.
type Status string

// The statuses.
const (
	Running      Status = "running"
	Compensating Status = "compensating"
	Completed    Status = "completed"
	Compensated  Status = "compensated"
	Stuck        Status = "stuck"
)

// Phase is where a step, or its undo, stands.
type Phase string

// The phases.
const (
	Ready    Phase = "ready"    // to be attempted once due
	Waiting  Phase = "waiting"  // for a reply, a call's result, a signal or a timer, until due
	Answered Phase = "answered" // the answer is to be recorded in the state once due
	Open     Phase = "open"     // its branches are running
	Over     Phase = ""
)

// Effect is what is known of a step's effect.
type Effect string

// The effects.
const (
	None    Effect = ""
	Maybe   Effect = "maybe"
	Certain Effect = "yes"
)

// Progress is all that is stored of a saga besides its state.
type Progress struct {
	Frames []*Frame `json:"steps,omitempty"`
	// Cause is why the saga turned back. It is nil while it goes forward.
	Cause *Entry `json:"cause,omitempty"`
	// Committed means that the point of no return is passed.
	Committed bool `json:"committed,omitempty"`
	// Signals have arrived, and no step has taken them.
	Signals []Message `json:"signals,omitempty"`
	// Rejected keeps, for an operator, the signals that could not be decoded.
	Rejected []json.RawMessage `json:"rejected,omitempty"`
}

// Frame is the progress of one step that has been reached.
type Frame struct {
	// Address is the step's name, then its index in each Each around it.
	Address string    `json:"step"`
	Phase   Phase     `json:"phase,omitempty"`
	Undoing bool      `json:"undoing,omitempty"`
	Effect  Effect    `json:"effect,omitempty"`
	Due     time.Time `json:"due,omitzero"`
	// Stuck stops the clock for this frame. An answer still moves it on.
	Stuck bool `json:"stuck,omitempty"`
	// Begun means that an attempt in this direction has left the transaction.
	Begun    bool   `json:"begun,omitempty"`
	Failures int    `json:"failures,omitempty"`
	Failure  *Entry `json:"failure,omitempty"`
	// Postponed counts the times in a row that there was no room for a call.
	Postponed int `json:"postponed,omitempty"`
	// Calls numbers an External's calls, to tell a late result from the awaited one.
	Calls int `json:"calls,omitempty"`
	// Quiet is when an External's unanswered calls are taken to have ended.
	Quiet time.Time `json:"quiet,omitzero"`
	// Deadline keeps a Wait's due time while a signal is being recorded.
	Deadline time.Time `json:"deadline,omitzero"`
	// Command is the id that a reply must name.
	Command string `json:"command,omitempty"`
	// Refusals counts refused commands. A refusal is final, so a retry takes a new id.
	Refusals int             `json:"refusals,omitempty"`
	Answer   json.RawMessage `json:"answer,omitempty"`
	Branches []*Branch       `json:"branches,omitempty"`

	Step *Step `json:"-"`
	// Owner is the branch whose Item is this step's state, or nil for the saga's.
	Owner *Branch `json:"-"`
}

// Branch is one sequence of a Parallel or an Each.
type Branch struct {
	// Item is the branch's own copy of an Each's element. Its undo so sees the
	// same element, whatever later steps do to the slice.
	Item   json.RawMessage `json:"item,omitempty"`
	Frames []*Frame        `json:"steps,omitempty"`

	// suffix follows the names in an Each's branch. It is kept because every move visits every branch.
	suffix string
}

// All yields every frame, each before those of its branches.
func (p *Progress) All() iter.Seq[*Frame] {
	return func(yield func(*Frame) bool) { walk(p.Frames, yield) }
}

func walk(frames []*Frame, yield func(*Frame) bool) bool {
	for _, f := range frames {
		if !yield(f) {
			return false
		}
		for _, b := range f.Branches {
			if !walk(b.Frames, yield) {
				return false
			}
		}
	}
	return true
}

// Saga is a saga in memory, between loading it and saving it.
type Saga struct {
	Progress
	Instance string
	Now      time.Time
	// Log is what has happened since Load.
	Log []Entry

	steps    []*Step
	finished bool
	// run is the frame that Next last returned, then the others that were due in the same phase.
	run      []*Frame
	runPhase Phase
}

// Load joins stored progress to its definition.
func Load(steps []*Step, progress Progress, instance string, now time.Time) (*Saga, error) {
	s := &Saga{Progress: progress, Instance: instance, Now: now, steps: steps}
	return s, sequence{steps: steps, frames: &s.Frames}.bind()
}

// sequence pairs steps with the frames of those that have been reached.
type sequence struct {
	steps  []*Step
	frames *[]*Frame
	suffix string
	owner  *Branch
}

func (q sequence) branch(f *Frame, i int) sequence {
	b := f.Branches[i]
	if f.Step.Kind == Each {
		if b.suffix == "" {
			b.suffix = q.suffix + "[" + strconv.Itoa(i) + "]"
		}
		return sequence{f.Step.Branches[0], &b.Frames, b.suffix, b}
	}
	return sequence{f.Step.Branches[i], &b.Frames, q.suffix, q.owner}
}

func (q sequence) bind() error {
	for i, f := range *q.frames {
		if i >= len(q.steps) || f.Address != q.steps[i].Name+q.suffix ||
			(q.steps[i].Kind != Each && len(f.Branches) > len(q.steps[i].Branches)) {
			return fmt.Errorf("step %q does not fit the definition", f.Address)
		}
		f.Step, f.Owner = q.steps[i], q.owner
		for j := range f.Branches {
			if err := q.branch(f, j).bind(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Key returns the idempotency key, or command id, of f in its present direction.
func (s *Saga) Key(f *Frame) string { return s.key(f, f.Undoing, f.Refusals) }

// Undoes returns the key of the action that f is undoing, or "".
func (s *Saga) Undoes(f *Frame) string {
	if !f.Undoing {
		return ""
	}
	// An action is retried after a refusal only where nothing is undone any more.
	return s.key(f, false, 0)
}

// key has the form of a UUID, which some services insist on.
func (s *Saga) key(f *Frame, undo bool, refusals int) string {
	h := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%t/%d", s.Instance, f.Address, undo, refusals))
	h[6], h[8] = h[6]&0x0f|0x80, h[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", h[:4], h[4:6], h[6:8], h[8:10], h[10:16])
}
