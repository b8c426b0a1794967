package flow

import (
	"fmt"
	"slices"
	"time"
)

// Done reports that f's work is done, or that its answer is recorded.
func (s *Saga) Done(f *Frame) { s.DoneWith(f, "") }

// DoneWith is Done with a detail for the history.
func (s *Saga) DoneWith(f *Frame, detail string) {
	if !f.Heard.IsZero() {
		f.setHeard(f.Heard)
	}
	switch {
	case f.Undoing:
	case f.Kind() == External && f.Step.Signal != "":
		f.Confirming, f.Answer, f.Heard, f.Failures = true, nil, time.Time{}, 0
		s.Await(f, s.Now.Add(f.Timeout()))
		return
	case f.Step.Lapses && f.Step.Signal != "" && f.Answer == nil:
		s.log(f, TimedOut, noSignal(f)+"; going on without it")
		f.succeed()
		return
	case f.Step.Kind == Report:
		s.Parent.Command = ""
	}
	s.log(f, Done, detail)
	f.succeed()
}

func (f *Frame) succeed() {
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

// Abandon reports that f is left as it stands.
func (s *Saga) Abandon(f *Frame) {
	s.log(f, Abandoned, "")
	f.end()
}

// Postpone reports that f could not be attempted, through no fault of its own.
func (s *Saga) Postpone(f *Frame, by time.Duration) {
	f.Due = s.Now.Add(by)
	f.Postponed++
}

// Send reports that f's command, whose id is Key(f), is on its way. That of a
// Child starts or undoes the saga f.Child.
func (s *Saga) Send(f *Frame) {
	s.Await(f, s.Now.Add(f.Step.Timeout))
	f.Command, f.Last = s.Key(f), s.LastSend(f)
	if !f.Undoing {
		f.Effect = Maybe
	}
	// A child has deadlines of its own, and shows by itself that it is stuck.
	if f.Step.Kind == Child && (f.Undoing || f.Step.Timeout == 0) {
		f.Due = time.Time{}
	}
}

// LastSend reports whether f, if it sends its command now, will give up rather than send it again.
func (s *Saga) LastSend(f *Frame) bool {
	return f.Step.Kind == Remote && f.Failures+1 >= f.Step.Sends && s.MayGiveUp(f)
}

// Call reports that call number f.Calls is about to be made. It has the step's
// Timeout to run, and as long again to be heard from.
func (s *Saga) Call(f *Frame) {
	s.Await(f, s.Now.Add(2*f.Step.Timeout))
	f.Calls++
}

// Await reports that f has begun to wait.
func (s *Saga) Await(f *Frame, until time.Time) {
	if f.Confirming {
		s.log(f, Started, "awaits signal "+f.Step.Signal)
	} else {
		s.log(f, Started, f.Child)
	}
	f.Phase, f.Begun, f.Due, f.Postponed = Waiting, true, until, 0
}

// Fork reports that a group begins. An Each comes with its branches.
func (s *Saga) Fork(f *Frame, branches []*Branch) {
	if f.Step.Kind != Each {
		branches = []*Branch{{}}
		for f.Step.Kind != Fallback && len(branches) < len(f.Step.Branches) {
			branches = append(branches, &Branch{})
		}
	}
	if !s.hasRoom(f, len(branches)) {
		return
	}
	s.log(f, Started, "")
	f.Phase, f.Due, f.Failures, f.Branches = Open, time.Time{}, 0, branches
	if f.Step.Timeout > 0 {
		f.Due = s.Now.Add(f.Step.Timeout)
	}
}

// Again reports that a Repeat's condition asks for another round. The last one
// is dropped unless it has something to undo.
func (s *Saga) Again(f *Frame) {
	last := len(f.Branches) - 1
	round := f.Branches[last]
	if !slices.ContainsFunc(round.Frames, func(f *Frame) bool { return f.Effect != None }) {
		s.Fail(f, Failed, "every step of a round was skipped, so it would go round for ever")
		return
	}
	final := !s.MayGiveUp(f) && !f.racing()
	if walk(round.Frames, func(f *Frame) bool { return f.settled(final) }) {
		f.Branches = f.Branches[:last]
	} else if !s.hasRoom(f, 1) {
		return
	}
	f.setHeard(time.Time{}) // Or rounds that never wait would stay ahead of every later answer.
	f.Phase, f.Due, f.Deadline, f.Failures = Open, f.Deadline, time.Time{}, 0
	f.Branches = append(f.Branches, &Branch{Round: round.Round + 1})
}

// settled reports whether f will never need an undo; final means that nothing can turn its round
// back. An External that was undone with its call unanswered is not settled: the call may yet succeed.
func (f *Frame) settled(final bool) bool {
	if f.Undoing {
		return f.Phase == Over && (f.Effect != Maybe || f.Step.Kind != External)
	}
	return f.Phase == Over && (final || !f.Step.Undoable || f.Effect == None)
}

// maxBranches bounds a saga's progress, which nested steps would multiply.
const maxBranches = 3000

// hasRoom reports whether the saga has room for more branches, and refuses f if not.
func (s *Saga) hasRoom(f *Frame, branches int) bool {
	for other := range s.All() {
		branches += len(other.Branches)
	}
	if branches > maxBranches {
		s.Fail(f, Refused, fmt.Sprintf("%d branches in one saga; the limit is %d", branches, maxBranches))
	}
	return branches <= maxBranches
}

// Reject reports that the signal in f.Answer is malformed. A wait goes on: one
// sender's mistake should not end the saga.
func (s *Saga) Reject(f *Frame, detail string) {
	s.Rejected = append(s.Rejected, f.Answer)
	if f.Step.Kind == Amend {
		s.Fail(f, Refused, detail)
		return
	}
	f.Failure = s.log(f, Failed, detail)
	f.Phase, f.Answer, f.SignalID, f.Due = Waiting, nil, "", f.Deadline
}

// Fail reports an attempt that came to nothing: Refused, Failed or TimedOut.
func (s *Saga) Fail(f *Frame, how Event, detail string) {
	kind, retry := f.Kind(), f.Step.Retry
	if f.Undoing {
		retry = f.Step.UndoRetry
	}
	switch {
	case f.Phase == Waiting && kind == External && how != Refused && !f.Undoing:
		f.unanswered()
	case (f.Command != "" || f.Confirming) && how == Refused:
		f.Command, f.Confirming = "", false
		f.Refusals++
		if !f.Undoing {
			f.Effect = None
		}
	case f.Phase == Waiting && kind == Remote && !f.Last: // A deploy may have raised Sends since.
		retry.Attempts = f.Step.Sends
	case f.Phase == Waiting && kind != External, f.Phase == Open:
		retry.Attempts = 1
	}
	f.Failure, f.Setback = s.log(f, how, detail), nil
	f.Failures++

	spent := f.Failures >= retry.Attempts
	if (spent || how == Refused) && s.MayGiveUp(f) {
		if kind == Amend && how != Refused {
			s.log(f, Abandoned, "")
		}
		s.giveUp(f)
		return
	}
	if spent {
		f.Stuck = true
		s.log(f, GotStuck, detail)
	}
	switch {
	case kind == Wait && f.Phase == Waiting:
		// Stuck, but a signal is still welcome.
	case f.Phase == Answered && (kind != Wait || how != Refused):
		// The answer stands; it is recording it that is tried again.
	default:
		f.Phase, f.Answer, f.Heard, f.SignalID = Ready, nil, time.Time{}, ""
	}
	f.Due = s.Now.Add(retry.Backoff(f.Failures))
}
