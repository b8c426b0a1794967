package flow

import (
	"encoding/json"
	"slices"
	"time"
)

// Subject is what a message is about.
type Subject string

// The subjects.
const (
	Reply  Subject = "reply"
	Result Subject = "result"
	Signal Subject = "signal"
	Cancel Subject = "cancel"
	// Undo is a parent's Cancel, which a completed child obeys too.
	Undo   Subject = "undo"
	Resume Subject = "resume"
	// Resolve says that an operator has done a stuck step, or its undo, by hand.
	Resolve Subject = "resolve"
	// Terminate stops the saga where it stands. Nothing more is done or undone.
	Terminate Subject = "terminate"
)

// Message is news from outside the saga's transaction. Posting one takes no
// definition, so any process can.
type Message struct {
	Subject Subject `json:"subject"`
	// Name is a signal's name, the command id of a Reply or an Undo, or the step
	// address of a Result or a Resolve.
	Name string `json:"name,omitempty"`
	// ID is a signal's, and To its address.
	ID string   `json:"id,omitempty"`
	To []string `json:"to,omitempty"`
	// By is who sent it.
	By string `json:"by,omitempty"`
	// Call and Undo say which call a result is of.
	Call int  `json:"call,omitempty"`
	Undo bool `json:"undo,omitempty"`
	// Outcome is Done, Refused, Failed, TimedOut, Interrupted, or Skipped for an undo with nothing to undo.
	Outcome Event `json:"outcome,omitempty"`
	// Body is an answer. A Resolve may bring the one that its step was waiting for.
	Body   json.RawMessage `json:"body,omitempty"`
	Detail string          `json:"detail,omitempty"`
	At     time.Time       `json:"at,omitzero"`
}

// Receive takes in a message. One that nothing waits for any more is ignored.
func (s *Saga) Receive(m Message) {
	s.queue, m.At = nil, s.inOrder(m.At)
	switch m.Subject {
	case Signal:
		s.note(nil, Signalled, Message{Detail: m.Name, By: m.By, ID: m.ID, Body: m.Body})
		s.Signals = append(s.Signals, m)
	case Undo:
		if s.Parent != nil {
			s.Parent.Command, s.Parent.Undoing = m.Name, true
			s.Committed = false // Only hearLate can have set it: such a child has no NoReturn.
			s.cancel(m)
		}
	case Cancel:
		s.cancel(m)
	case Resume:
		s.resume(m)
	case Resolve:
		s.resolve(m)
	case Terminate:
		s.terminate(m)
	case Reply, Result:
		for f := range s.All() {
			if m.Subject == Reply && f.Command == m.Name && m.Name != "" ||
				m.Subject == Result && f.Address == m.Name && f.Phase == Waiting && !f.Confirming && f.Calls == m.Call {
				s.hear(f, m)
			} else if m.Subject == Result && f.Address == m.Name {
				s.hearLate(f, m)
			}
		}
	}
}

// inOrder returns a message's time, moved past that of every earlier message if need be.
// Answers take effect in the order of their times, and a clock can stand still or go back.
func (s *Saga) inOrder(at time.Time) time.Time {
	times := []time.Time{at.Add(-1), s.lastHeard}
	if n := len(s.Signals); n > 0 {
		times = append(times, s.Signals[n-1].At)
	}
	if s.Aside != nil {
		times = append(times, s.Aside.Heard)
	}
	s.lastHeard = slices.MaxFunc(times, time.Time.Compare).Add(1)
	return s.lastHeard
}

// beforeDeadlines backdates a reply to just before every deadline that has passed but has not been
// acted on. We know only when a reply was read, and it may have been waiting in the broker since before then.
func (s *Saga) beforeDeadlines(at time.Time) time.Time {
	s.replyOffset++
	for f := range s.All() {
		if f.overdue(at) {
			at = f.Due.Add(s.replyOffset - time.Millisecond)
		}
	}
	return at
}

// hear handles the reply or the result that f is waiting for.
func (s *Saga) hear(f *Frame, m Message) {
	if f.Step.Kind == Remote {
		m.At = s.beforeDeadlines(m.At)
	}
	switch {
	case m.Outcome == Done:
		f.answer(m.Body, m.At)
	case m.Outcome == Skipped:
		if f.Undoing {
			s.log(f, Skipped, "nothing to undo")
			f.end()
		}
	case m.Outcome == Interrupted:
		// A stop cut the call short. It may have taken effect, and is no failure.
		s.log(f, Interrupted, m.Detail)
		if !f.Undoing {
			f.unanswered()
		}
		f.Phase, f.Due = Ready, time.Time{}
	case f.racing() && !f.Undoing && f.Phase == Waiting:
		f.Setback = &m
	default:
		f.Stuck = false
		s.Fail(f, m.Outcome, m.Detail)
	}
}

// hearLate handles the result of a call that was given up on. It matters only
// if the call succeeded when its undo may already have found nothing to undo.
func (s *Saga) hearLate(f *Frame, m Message) {
	if m.Outcome != Done || m.Undo || !f.Undoing || !f.Begun || f.Effect != Maybe || s.Terminated {
		return
	}
	if completed := s.Cause == nil && !s.goesForward() && s.Aside == nil && s.idle(); completed {
		s.Committed = true // Being stuck must not make it possible to cancel again.
	}
	f.Phase, f.Stuck, f.Answer = Ready, true, nil
	f.Failure = s.log(f, GotStuck, "a call succeeded after its undo had begun; resuming runs the undo again")
}

func (s *Saga) cancel(m Message) {
	if s.Cause == nil && !s.Committed && !s.Terminated {
		s.Cause = s.note(nil, Cancelled, m)
	}
}

func (s *Saga) resume(m Message) {
	for f := range s.All() {
		if !f.Stuck {
			continue
		}
		s.note(f, Resumed, m)
		f.Stuck, f.Failures, f.Due = false, 0, time.Time{}
		if f.Phase == Waiting {
			f.Phase = Ready
		}
	}
}

func (s *Saga) resolve(m Message) {
	for f := range s.All() {
		if !f.Stuck || f.Address != m.Name {
			continue
		}
		s.note(f, Resolved, m)
		if kind := f.Kind(); m.Body != nil && !f.Undoing && (kind == Remote || kind == External || kind == Wait || kind == Child) {
			f.answer(m.Body, m.At)
			f.Failures = 0
		} else {
			f.Begun = true // A call that succeeds after this is still noticed.
			f.succeed()
		}
	}
}

// terminate abandons every step in progress. A Child step whose saga is at work becomes
// Ready instead, so that the caller terminates that saga too.
func (s *Saga) terminate(m Message) {
	if s.Terminated {
		return
	}
	s.Terminated = true
	s.note(nil, Stopped, m)
	for f := range s.All() {
		switch {
		case f.Phase == Over:
		case f.Step.Kind == Child && (f.Command != "" || f.Undoing):
			f.end()
			f.Phase = Ready
		case f.Step.Kind == Finally && f.Stuck:
			s.Ended = Terminated // It is not run again, or the saga would be stuck once more.
			fallthrough
		default:
			s.Abandon(f)
		}
	}
}
