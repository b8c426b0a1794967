package flow

import (
	"encoding/json"
	"iter"
	"time"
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
	// Aside is the Amend, Finally or Report in progress.
	Aside *Frame `json:"aside,omitempty"`
	// Cause is why the saga turned back. It is nil while it goes forward.
	Cause *Entry `json:"cause,omitempty"`
	// Committed means that the point of no return is passed.
	Committed bool `json:"committed,omitempty"`
	// Terminated means that an operator has stopped the saga where it stood.
	Terminated bool `json:"terminated,omitempty"`
	// Ended is the end for which a Finally or a Report was last begun.
	Ended Status `json:"ended,omitempty"`
	// Amended numbers the amendments.
	Amended int     `json:"amended,omitempty"`
	Parent  *Parent `json:"parent,omitempty"`
	// Signals have arrived, and no step has taken them.
	Signals []Message `json:"signals,omitempty"`
	// Rejected keeps, for an operator, the signals that could not be decoded.
	Rejected []json.RawMessage `json:"rejected,omitempty"`
}

// Parent is the saga whose Child step started this one.
type Parent struct {
	ID       string `json:"id"`
	Instance string `json:"instance"`
	// Command is the id under which it awaits this saga's end, until it is told.
	Command string `json:"command,omitempty"`
	// Undoing means that it has asked for this saga to be undone.
	Undoing bool `json:"undoing,omitempty"`
}

// Frame is the progress of one step that has been reached.
type Frame struct {
	// Address is the step's name, then its index in each Each and Repeat around it.
	Address string    `json:"step"`
	Phase   Phase     `json:"phase,omitempty"`
	Undoing bool      `json:"undoing,omitempty"`
	Effect  Effect    `json:"effect,omitempty"`
	Due     time.Time `json:"due,omitzero"`
	// Stuck means that the frame is never due. An answer still moves it on.
	Stuck bool `json:"stuck,omitempty"`
	// Begun means that the action, or the undo if Undoing, has been sent, called or awaited at least once.
	Begun    bool   `json:"begun,omitempty"`
	Failures int    `json:"failures,omitempty"`
	Failure  *Entry `json:"failure,omitempty"`
	// Postponed counts the calls of [Saga.Postpone] since the last attempt began.
	Postponed int `json:"postponed,omitempty"`
	// Calls numbers an External's calls, to tell a late result from the awaited one.
	Calls int `json:"calls,omitempty"`
	// Quiet is when an External's unanswered calls are taken to have ended. Its undo waits until then.
	Quiet time.Time `json:"quiet,omitzero"`
	// Confirming means that an External's call has succeeded, and its signal is awaited.
	Confirming bool `json:"confirming,omitempty"`
	// Deadline keeps the due time of a Wait or a Repeat while it is Answered.
	Deadline time.Time `json:"deadline,omitzero"`
	// Command is the id that a reply must name.
	Command string `json:"command,omitempty"`
	// Last means that the participant was promised that Command will not be sent again.
	Last bool `json:"last,omitempty"`
	// Child is the id of the saga that a Child step started.
	Child string `json:"child,omitempty"`
	// Refusals counts refused commands. A refusal is final, so a retry takes a new id.
	Refusals int `json:"refusals,omitempty"`
	// Redone keeps the action's Refusals once it is over, so that its undo can name the action's key.
	Redone int             `json:"redone,omitempty"`
	Answer json.RawMessage `json:"answer,omitempty"`
	// Heard is when the answer came, and SignalID the id of the signal that brought it.
	Heard    time.Time `json:"heard,omitzero"`
	SignalID string    `json:"signal,omitempty"`
	// Setback is a failure or refusal inside a Race. It waits for earlier answers, one of which may win the Race.
	Setback  *Message  `json:"setback,omitempty"`
	Branches []*Branch `json:"branches,omitempty"`

	Step *Step `json:"-"`
	// Owner is the branch whose Item is this step's state, or nil for the saga's.
	Owner *Branch `json:"-"`

	// in is the branch that holds the frame, or nil at the top.
	in *Branch
	// keyed finds an Each's branches by key. It is made when a signal first needs it.
	keyed map[string][]*Branch
}

// Branch is one sequence of a group.
type Branch struct {
	// Item is the branch's own copy of an Each's element. Its undo so sees the
	// same element, whatever later steps do to the slice.
	Item json.RawMessage `json:"item,omitempty"`
	// Changed means that Item is no longer the element.
	Changed bool `json:"changed,omitempty"`
	// Key is what signals call a branch of an Each, if not its index.
	Key string `json:"key,omitempty"`
	// Round is the index of a Repeat's round. Earlier ones may have been dropped.
	Round int `json:"round,omitempty"`
	// Heard is when a branch of a Race had its last answer. The steps that follow count from then.
	Heard time.Time `json:"heard,omitzero"`
	// Cause is why this branch alone turned back: it failed in a Fallback, or lost a Race.
	Cause  *Entry   `json:"cause,omitempty"`
	Frames []*Frame `json:"steps,omitempty"`

	// of is the frame of the group.
	of *Frame
	// suffix caches that of the branch's [sequence], since each advance visits every branch.
	suffix string
}

// Kind returns the kind of step that f behaves as. An External that awaits its signal is a Wait.
func (f *Frame) Kind() Kind {
	if f.Confirming {
		return Wait
	}
	return f.Step.Kind
}

// Timeout returns how long f may wait.
func (f *Frame) Timeout() time.Duration {
	if f.Confirming {
		return f.Step.ConfirmTimeout
	}
	return f.Step.Timeout
}

// around yields the branches that f is in, innermost first.
func (f *Frame) around(yield func(*Branch) bool) {
	for b := f.in; b != nil && yield(b); {
		b = b.of.in
	}
}

func (f *Frame) racing() bool {
	for b := range f.around {
		if b.of.Step.Kind == Race {
			return true
		}
	}
	return false
}

// rounds counts the rounds that have gone before f's, in the Repeats around it.
func (f *Frame) rounds() (n int) {
	for b := range f.around {
		n += b.Round
	}
	return n
}

// setHeard notes in each Race around f when its branch had an answer.
func (f *Frame) setHeard(at time.Time) {
	for b := range f.around {
		if b.of.Step.Kind == Race {
			b.Heard = at
		}
	}
}

// heard returns the time by which f is ordered among answers, if it has one: that of its own answer or,
// for a step of a Race that has just been reached, that of the answer before it in its branch.
func (f *Frame) heard() (at time.Time, ok bool) {
	if f.Phase == Ready && !f.Undoing && f.Due.IsZero() {
		for b := range f.around {
			if !b.Heard.IsZero() {
				return b.Heard, true
			}
		}
	}
	return f.Heard, f.Phase == Answered
}

// unanswered notes that f's call may yet take effect. Quiet never falls: if a deploy has
// shortened the timeout, an earlier call can outlast this one.
func (f *Frame) unanswered() {
	if f.Effect = Maybe; f.Due.After(f.Quiet) {
		f.Quiet = f.Due
	}
}

// end makes f Over, and keeps only what an undo or a late result needs.
func (f *Frame) end() {
	if !f.Undoing && f.Effect != None {
		f.Redone = f.Refusals
	}
	*f = Frame{
		Address: f.Address, Undoing: f.Undoing, Effect: f.Effect, Begun: f.Undoing && f.Begun, Calls: f.Calls, Quiet: f.Quiet,
		Child: f.Child, Redone: f.Redone, Branches: f.Branches, Step: f.Step, Owner: f.Owner, in: f.in,
	}
}

// answer makes f Answered, so that Next returns it for recording.
func (f *Frame) answer(answer json.RawMessage, heard time.Time) {
	kind := f.Kind()
	if kind == Wait || kind == Repeat {
		f.Deadline = f.Due
	}
	f.Phase, f.Answer, f.Heard, f.Due = Answered, answer, heard, time.Time{}
	f.Command, f.SignalID, f.Setback, f.Stuck = "", "", nil, false
	if kind == Remote || kind == External || kind == Child {
		f.Failures = 0 // Recording the answer gets attempts of its own.
		if !f.Undoing {
			f.Effect = Certain
		}
	}
}

// All yields every frame, each before those of its branches.
func (p *Progress) All() iter.Seq[*Frame] {
	return func(yield func(*Frame) bool) {
		if walk(p.Frames, yield) && p.Aside != nil {
			yield(p.Aside)
		}
	}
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
