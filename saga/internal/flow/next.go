package flow

import (
	"encoding/json"
	"slices"
	"time"
)

// Next draws the consequences of all that has been reported, and returns a
// frame that is due, or nil. The caller attempts it if it is Ready, or records
// its answer if it is Answered, and reports how that went.
func (s *Saga) Next() *Frame {
	if s.runGoesOn() {
		s.run = s.run[1:]
		return s.run[0]
	}
	root := sequence{steps: s.steps, frames: &s.Frames}
	for f := range s.All() {
		if (f.Phase == Waiting && !s.takeSignal(f) || f.Phase == Open && f.timed()) && s.due(f) {
			s.timeOut(f)
		}
	}
	if s.Cause == nil {
		s.finished = s.forward(root)
	} else {
		s.finished = s.backward(s.Frames)
	}
	s.run = s.run[:0]
	// Answers in hand go first, so that other branches see them.
	for _, s.runPhase = range []Phase{Answered, Ready} {
		for f := range s.All() {
			if f.Phase == s.runPhase && s.due(f) {
				s.run = append(s.run, f)
			}
		}
		if len(s.run) > 0 {
			return s.run[0]
		}
	}
	return nil
}

// runGoesOn reports whether what became of the last frame leaves the next of
// its run first in line. Looking at every frame each time would cost the square
// of the branches.
func (s *Saga) runGoesOn() bool {
	if len(s.run) < 2 || s.Cause != nil || s.run[1].Phase != s.runPhase || !s.due(s.run[1]) {
		return false
	}
	last := s.run[0]
	if s.runPhase == Answered {
		return last.Phase == Over
	}
	return last.Phase == Waiting && !s.due(last) && (last.Step.Signal == "" || len(s.Signals) == 0)
}

// timed reports whether f has something to do when it is due.
func (f *Frame) timed() bool { return f.Phase != Over && (f.Phase != Open || f.Step.Timeout > 0) }

func (s *Saga) due(f *Frame) bool { return !f.Stuck && !f.Due.After(s.Now) }

// forward reaches the next step of q if the last is over, and reports whether all are.
func (s *Saga) forward(q sequence) bool {
	for i, step := range q.steps {
		if i == len(*q.frames) {
			*q.frames = append(*q.frames, &Frame{Address: step.Name + q.suffix, Phase: Ready, Step: step, Owner: q.owner})
		}
		f := (*q.frames)[i]
		switch {
		case f.Phase == Ready && step.Kind == NoReturn:
			s.Committed = true
			s.Done(f)
		case f.Phase == Open:
			joined := true
			for j := range f.Branches {
				joined = s.forward(q.branch(f, j)) && joined
			}
			if joined {
				f.answer(nil)
			}
		}
		if f.Phase != Over {
			return false
		}
	}
	return true
}

// backward starts the undo of the last frame that needs one, and reports
// whether none is left.
func (s *Saga) backward(frames []*Frame) bool {
	for _, f := range slices.Backward(frames) {
		if !f.Undoing && f.Phase != Over && !f.mustFinish() {
			s.log(f, Abandoned, "")
			f.end()
		}
		if !f.Undoing && f.Phase == Over && f.Effect != None && f.Step.Undoable {
			f.Undoing, f.Phase = true, Ready
			if f.Effect == Maybe {
				f.Due = f.Quiet
			}
		}
		if f.Phase != Over {
			return false
		}
		undone := true
		for _, b := range f.Branches {
			undone = s.backward(b.Frames) && undone
		}
		if !undone {
			return false
		}
	}
	return true
}

// mustFinish reports whether f goes on although the saga has turned back. An
// undo must not race a call, and should see an answer that is already here.
// A command needs no waiting for: its undo follows it in the same stream.
func (f *Frame) mustFinish() bool {
	return f.Phase == Waiting && f.Step.Kind == External || f.Phase == Answered && f.Effect == Certain
}

func (f *Frame) end() {
	*f = Frame{
		Address: f.Address, Undoing: f.Undoing, Effect: f.Effect, Begun: f.Undoing && f.Begun,
		Calls: f.Calls, Quiet: f.Quiet, Branches: f.Branches, Step: f.Step, Owner: f.Owner,
	}
}

func (f *Frame) answer(answer json.RawMessage) {
	f.Phase, f.Answer, f.Due, f.Command, f.Stuck = Answered, answer, time.Time{}, "", false
	if f.Step.Kind == Remote || f.Step.Kind == External {
		f.Failures = 0 // Recording the answer gets attempts of its own.
		if !f.Undoing {
			f.Effect = Certain
		}
	}
}

// takeSignal gives f the oldest signal that it waits for, if that came in time.
func (s *Saga) takeSignal(f *Frame) bool {
	if f.Step.Signal == "" || s.Cause != nil {
		return false
	}
	i := slices.IndexFunc(s.Signals, func(m Message) bool {
		return m.Name == f.Step.Signal && (f.Stuck || !m.At.After(f.Due) || s.Committed && !f.Step.Lapses)
	})
	if i < 0 {
		return false
	}
	f.Deadline = f.Due
	f.answer(s.Signals[i].Body)
	s.Signals = slices.Delete(s.Signals, i, i+1)
	return true
}

// Status returns where the saga stood at the last call of Next.
func (s *Saga) Status() Status {
	for f := range s.All() {
		if f.Stuck {
			return Stuck
		}
	}
	switch {
	case s.Cause == nil && s.finished:
		return Completed
	case s.Cause == nil:
		return Running
	case s.finished:
		return Compensated
	}
	return Compensating
}

// Wake returns when Next will have more to say, even if nothing arrives. A time
// that is not after Now means at once; false means never.
func (s *Saga) Wake() (at time.Time, ok bool) {
	for f := range s.All() {
		if f.timed() && !f.Stuck && (!ok || f.Due.Before(at)) {
			at, ok = f.Due, true
		}
	}
	return at, ok
}

// Stalled reports whether a call is waiting for room.
func (s *Saga) Stalled() bool {
	for f := range s.All() {
		if f.Postponed > 0 {
			return true
		}
	}
	return false
}
