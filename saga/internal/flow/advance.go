package flow

import (
	"slices"
	"time"
)

// advance moves every sequence as far as it can go without the caller.
func (s *Saga) advance() {
	var end Status
	switch {
	case s.Terminated:
		end = Terminated
	case s.Cause != nil:
		if s.backward(s.Frames) {
			end = Compensated
		}
	case s.forward(s.root()):
		end = Completed
	}
	// A late call can reopen an undo in a branch that was left behind.
	if end != "" && !s.idle() {
		end = ""
	}
	if s.end = ""; s.conclude(end) {
		s.end = end
	}
}

// idle reports whether no step of the sequence is in progress.
func (s *Saga) idle() bool { return walk(s.Frames, func(f *Frame) bool { return f.Phase == Over }) }

// forward reaches the next step of q if the last is over, and reports whether all are.
func (s *Saga) forward(q sequence) bool {
	for i, step := range q.steps {
		if i == len(*q.frames) {
			*q.frames = append(*q.frames, &Frame{Address: step.Name + q.suffix, Phase: Ready, Step: step, Owner: q.owner, in: q.in})
		}
		f := (*q.frames)[i]
		switch {
		case f.Phase == Ready && step.Kind == NoReturn:
			s.Committed = true
			s.Done(f)
		case f.Phase == Open && s.join(q, f):
			f.answer(nil, time.Time{})
		}
		if f.Phase != Over {
			return false
		}
	}
	return true
}

// join advances the branches of f, and reports whether each has ended or been undone.
func (s *Saga) join(q sequence, f *Frame) bool {
	first, last := 0, len(f.Branches)-1
	switch f.Step.Kind {
	case Fallback:
		if b := f.Branches[last]; b.Cause != nil && s.backward(b.Frames) {
			f.Branches = append(f.Branches, &Branch{})
		}
		first = len(f.Branches) - 1
	case Repeat:
		first = last
	case Race:
		s.pickWinner(q, f)
	default:
	}
	joined := true
	for i := first; i < len(f.Branches); i++ {
		if b := f.Branches[i]; b.Cause != nil {
			joined = s.backward(b.Frames) && joined
		} else {
			joined = s.forward(q.branch(f, i)) && joined
		}
	}
	return joined
}

// pickWinner turns back the other branches of a Race once one has ended.
func (s *Saga) pickWinner(q sequence, f *Frame) {
	for i, winner := range f.Branches {
		if winner.Cause != nil || !s.forward(q.branch(f, i)) {
			continue
		}
		var won *Entry
		for _, b := range f.Branches {
			if b != winner && b.Cause == nil {
				if won == nil {
					won = s.log(f, Won, "by "+winner.Frames[len(winner.Frames)-1].Address)
				}
				b.Cause = won
			}
		}
		f.Due = time.Time{} // Undoing the others does not count against its Timeout.
	}
}

// backward starts the undo of the last frame that needs one, and reports
// whether none is left.
func (s *Saga) backward(frames []*Frame) bool {
	for _, f := range slices.Backward(frames) {
		if !f.Undoing && f.Phase != Over && !f.mustFinish() {
			s.Abandon(f)
		}
		if !f.Undoing && f.Phase == Over && f.Effect != None && f.Step.Undoable {
			f.Undoing, f.Phase = true, Ready
			if f.Effect == Maybe {
				f.Due = f.Quiet
			}
		}
		if f.Phase != Over || !s.backwardBranches(f) {
			return false
		}
	}
	return true
}

// backwardBranches undoes branches side by side, but rounds last first.
func (s *Saga) backwardBranches(f *Frame) bool {
	if f.Step.Kind == Repeat {
		for _, b := range slices.Backward(f.Branches) {
			if !s.backward(b.Frames) {
				return false
			}
		}
		return true
	}
	undone := true
	for _, b := range f.Branches {
		undone = s.backward(b.Frames) && undone
	}
	return undone
}

// mustFinish reports whether f goes on although it has been turned back. An
// undo must not overtake a call under way, and should see an answer that is already here.
// A command needs no waiting for: its undo follows it in the same stream.
func (f *Frame) mustFinish() bool {
	return f.Phase == Waiting && f.Kind() == External || f.Phase == Answered && f.Effect == Certain
}

// CauseOf returns why f has been turned back, with its branch or with the saga, or nil.
func (s *Saga) CauseOf(f *Frame) *Entry {
	for b := range f.around {
		if b.Cause != nil {
			return b.Cause
		}
	}
	return s.Cause
}

// scope returns the Cause field of what would turn back if f failed: the nearest
// branch of a Fallback that has another after it, or else the saga. It returns nil
// if neither can, past the point of no return.
func (s *Saga) scope(f *Frame) **Entry {
	for b := range f.around {
		if group := b.of; group.Step.Kind == Fallback && slices.Index(group.Branches, b) < len(group.Step.Branches)-1 {
			return &b.Cause
		}
	}
	if s.Committed {
		return nil
	}
	return &s.Cause
}

// MayGiveUp reports whether a failure can end f. If not, f is retried, and then stuck.
func (s *Saga) MayGiveUp(f *Frame) bool {
	switch {
	case s.Terminated || f.Step.Kind == Amend:
		return true
	case f.Undoing || f.Step.Aside():
		return false
	}
	return s.CauseOf(f) != nil || s.scope(f) != nil
}

// giveUp ends f, and turns back what depends on it.
func (s *Saga) giveUp(f *Frame) {
	if !s.Terminated && !f.Step.Aside() && s.CauseOf(f) == nil {
		*s.scope(f) = f.Failure
	}
	f.end()
}
