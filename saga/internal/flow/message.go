package flow

import (
	"encoding/json"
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
	Resume Subject = "resume"
)

// Message is news from outside the saga's transaction. Posting one takes no
// definition, so any process can.
type Message struct {
	Subject Subject `json:"subject"`
	// Name is a reply's command id, a result's step address, or a signal's name.
	Name string `json:"name,omitempty"`
	// Call and Undo say which call a result is of.
	Call int  `json:"call,omitempty"`
	Undo bool `json:"undo,omitempty"`
	// Outcome is Done, Refused, Failed, TimedOut, or Skipped for an undo with nothing to undo.
	Outcome Event           `json:"outcome,omitempty"`
	Body    json.RawMessage `json:"body,omitempty"`
	Detail  string          `json:"detail,omitempty"`
	At      time.Time       `json:"at,omitzero"`
}

// Receive takes in a message. One that nothing waits for any more is ignored.
func (s *Saga) Receive(m Message) {
	s.run = nil
	switch m.Subject {
	case Signal:
		s.log(nil, Signalled, m.Name)
		s.Signals = append(s.Signals, m)
	case Cancel:
		if s.Cause == nil && !s.Committed {
			s.Cause = s.log(nil, Cancelled, m.Detail)
		}
	case Resume:
		s.resume()
	case Reply, Result:
		for f := range s.All() {
			if m.Subject == Reply && f.Command == m.Name && m.Name != "" ||
				m.Subject == Result && f.Address == m.Name && f.Phase == Waiting && f.Calls == m.Call {
				s.hear(f, m)
			} else if m.Subject == Result && f.Address == m.Name {
				s.hearLate(f, m)
			}
		}
	}
}

func (s *Saga) hear(f *Frame, m Message) {
	switch {
	case m.Outcome == Done:
		f.answer(m.Body)
	case m.Outcome != Skipped:
		f.Stuck = false
		s.Fail(f, m.Outcome, m.Detail)
	case f.Undoing:
		s.log(f, Skipped, "nothing to undo")
		f.end()
	}
}

// hearLate handles the result of a call that was given up on. It matters only
// if the call succeeded when its undo may already have found nothing to undo.
func (s *Saga) hearLate(f *Frame, m Message) {
	if m.Outcome == Done && !m.Undo && f.Undoing && f.Begun && f.Effect == Maybe {
		f.Phase, f.Stuck, f.Answer = Ready, true, nil
		f.Failure = s.log(f, GotStuck, "a call succeeded after its undo had begun; resuming runs the undo again")
	}
}

func (s *Saga) resume() {
	for f := range s.All() {
		if !f.Stuck {
			continue
		}
		s.log(f, Resumed, "")
		f.Stuck, f.Failures, f.Due = false, 0, time.Time{}
		if f.Phase == Waiting {
			f.Phase = Ready
		}
	}
}
