package flow

import (
	"encoding/json"
	"fmt"
	"time"
)

// Event is a kind of entry in a saga's history.
type Event string

// The events.
const (
	Started   Event = "started"
	Done      Event = "done"
	Skipped   Event = "skipped"
	Refused   Event = "refused"
	Failed    Event = "failed"
	TimedOut  Event = "timed out"
	Abandoned Event = "abandoned"
	GotStuck  Event = "stuck"
	Signalled Event = "signalled"
	Cancelled Event = "cancelled"
	Resumed   Event = "resumed"
)

// Entry is one thing that happened to a step, or to the saga if Step is empty.
type Entry struct {
	Step   string `json:"step,omitempty"`
	Undo   bool   `json:"undo,omitempty"`
	Event  Event  `json:"event"`
	Detail string `json:"detail,omitempty"`
}

func (s *Saga) log(f *Frame, event Event, detail string) *Entry {
	entry := Entry{Event: event, Detail: detail}
	if f != nil {
		entry.Step, entry.Undo = f.Address, f.Undoing
	}
	s.Log = append(s.Log, entry)
	return &entry
}

// Done reports that f's work is done, or that its answer is recorded.
func (s *Saga) Done(f *Frame) {
	s.log(f, Done, "")
	if !f.Undoing {
		f.Effect = Certain
	}
	f.end()
}

// Skip reports that f's condition does not hold.
func (s *Saga) Skip(f *Frame) {
	s.log(f, Skipped, "")
	f.end()
}

// Postpone reports that f could not be attempted, through no fault of its own.
func (s *Saga) Postpone(f *Frame, by time.Duration) {
	f.Due = s.Now.Add(by)
	f.Postponed++
}

// Send reports that f's command, whose id is Key(f), is on its way.
func (s *Saga) Send(f *Frame) {
	s.Await(f, s.Now.Add(f.Step.Timeout))
	f.Command = s.Key(f)
	if !f.Undoing {
		f.Effect = Maybe
	}
}

// Call reports that call number f.Calls is about to be made. It has the step's
// Timeout to run, and as long again to be heard from.
func (s *Saga) Call(f *Frame) {
	s.Await(f, s.Now.Add(2*f.Step.Timeout))
	f.Calls++
}

// Await reports that f has begun to wait.
func (s *Saga) Await(f *Frame, until time.Time) {
	s.log(f, Started, "")
	f.Phase, f.Begun, f.Due, f.Postponed = Waiting, true, until, 0
}

// maxBranches bounds a saga's progress, which nested steps would multiply.
const maxBranches = 3000

// Fork reports that a Parallel begins, or an Each with these items.
func (s *Saga) Fork(f *Frame, items []json.RawMessage) {
	if f.Step.Kind == Parallel {
		items = make([]json.RawMessage, len(f.Step.Branches))
	}
	branches := len(items)
	for other := range s.All() {
		branches += len(other.Branches)
	}
	if branches > maxBranches {
		s.Fail(f, Refused, fmt.Sprintf("%d branches in one saga; the limit is %d", branches, maxBranches))
		return
	}
	s.log(f, Started, "")
	f.Phase, f.Due, f.Failures = Open, time.Time{}, 0
	if f.Step.Timeout > 0 {
		f.Due = s.Now.Add(f.Step.Timeout)
	}
	for _, item := range items {
		f.Branches = append(f.Branches, &Branch{Item: item})
	}
}

// Reject reports that the signal in f.Answer is malformed. The wait goes on:
// one sender's mistake should not end the saga.
func (s *Saga) Reject(f *Frame, detail string) {
	f.Failure = s.log(f, Failed, detail)
	s.Rejected = append(s.Rejected, f.Answer)
	f.Phase, f.Answer, f.Due = Waiting, nil, f.Deadline
}

// Fail reports an attempt that came to nothing: Refused, Failed or TimedOut.
func (s *Saga) Fail(f *Frame, how Event, detail string) {
	retry := f.Step.Retry
	if f.Undoing {
		retry = f.Step.UndoRetry
	}
	switch kind := f.Step.Kind; {
	case f.Phase == Waiting && kind == External && how != Refused && !f.Undoing:
		f.Effect, f.Quiet = Maybe, f.Due
	case f.Command != "" && how == Refused:
		f.Command = ""
		f.Refusals++
		if !f.Undoing {
			f.Effect = None
		}
	case f.Phase == Waiting && kind == Remote:
		retry.Attempts = f.Step.Sends
	case f.Phase == Waiting && kind == Wait, f.Phase == Open:
		retry.Attempts = 1
	}
	f.Failure = s.log(f, how, detail)
	f.Failures++

	mayTurnBack := !f.Undoing && !s.Committed
	spent := f.Failures >= retry.Attempts
	if mayTurnBack && (spent || how == Refused) {
		if s.Cause == nil {
			s.Cause = f.Failure
		}
		f.end()
		return
	}
	if spent {
		f.Stuck = true
		s.log(f, GotStuck, detail)
	}
	switch {
	case f.Step.Kind == Wait && f.Phase == Waiting:
		// Stuck, but a signal is still welcome.
	case f.Phase == Answered && (f.Step.Kind != Wait || how != Refused):
		// The answer stands; it is recording it that is tried again.
	default:
		f.Phase, f.Answer = Ready, nil
	}
	f.Due = s.Now.Add(retry.Backoff(f.Failures))
}

func (s *Saga) timeOut(f *Frame) {
	switch {
	case f.Step.Lapses:
		f.answer(nil)
	case f.Phase == Open:
		s.Fail(f, TimedOut, "its branches took longer than "+f.Step.Timeout.String())
	case f.Step.Kind == Wait:
		s.Fail(f, TimedOut, "no signal "+f.Step.Signal+" within "+f.Step.Timeout.String())
	default:
		s.Fail(f, TimedOut, NoAnswer(f.Step.Timeout))
	}
}
