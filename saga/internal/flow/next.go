package flow

import (
	"slices"
	"time"
)

// Next advances the saga by all that it has been told, and returns a
// frame that is due, or nil. The caller attempts it if it is Ready, or records
// its answer if it is Answered, and reports how that went.
//
// Answers, amendments and timeouts take effect in the order of their times, so
// an engine that comes late decides as one that was there would have.
func (s *Saga) Next() *Frame {
	if s.queueHolds() {
		s.queue = s.queue[1:]
		return s.queue[0]
	}
	s.queue = s.queue[:0]
	var first *Frame
	for again := true; again; first, again = s.expire() {
		s.advance()
		s.deliver()
	}
	if s.awaitsAmendment() {
		return nil
	}
	if first != nil && first.Phase == Ready {
		return first
	}
	// Answers in hand go first, so that other branches see them.
	for _, s.queuePhase = range []Phase{Answered, Ready} {
		for f := range s.All() {
			if f.Phase == s.queuePhase && s.due(f) {
				s.queue = append(s.queue, f)
			}
		}
		if s.queuePhase == Answered {
			slices.SortStableFunc(s.queue, func(a, b *Frame) int { return a.Heard.Compare(b.Heard) })
		} else if len(s.queue) > 1 && s.queue[0].rounds() > 0 { // Rounds that never wait must not starve other branches.
			slices.SortStableFunc(s.queue, func(a, b *Frame) int { return a.rounds() - b.rounds() })
		}
		if len(s.queue) > 0 {
			return s.queue[0]
		}
	}
	return nil
}

// queueHolds reports whether the queue's next frame is still the one to return, after
// what became of the last. It saves Next from looking at every frame each time, which
// would be quadratic in the number of branches.
func (s *Saga) queueHolds() bool {
	if len(s.queue) < 2 || s.CauseOf(s.queue[1]) != nil || s.queue[1].Phase != s.queuePhase || !s.due(s.queue[1]) {
		return false
	}
	last := s.queue[0]
	if s.queuePhase == Answered {
		// The end of a racing branch may stop the next, and an amendment may be followed by another.
		return last.Phase == Over && !last.racing() && !s.queue[1].racing() && last.Step.Kind != Amend
	}
	return last.Phase == Waiting && !s.due(last) && (last.Step.Signal == "" || len(s.Signals) == 0)
}

// timed reports whether f has something to do when it is due.
func (f *Frame) timed() bool {
	if f.Phase == Open || f.Phase == Waiting && f.Step.Kind == Child {
		return f.Step.Timeout > 0 && !f.Due.IsZero()
	}
	return f.Phase != Over
}

func (s *Saga) due(f *Frame) bool { return !f.Stuck && !f.Due.After(s.Now) }

// overdue reports whether f has waited beyond its time.
func (f *Frame) overdue(now time.Time) bool {
	return (f.Phase == Waiting || f.Phase == Open) && f.timed() && !f.Stuck && !f.Due.After(now)
}

// expire ends the waits whose time is up, and reports whether it failed a step, which may
// turn the saga back. first is the frame with the earliest answer still to be recorded. Timeouts
// and setbacks that came after that answer are left for a later call.
func (s *Saga) expire() (first *Frame, failed bool) {
	if s.awaitsAmendment() {
		return nil, false
	}
	var late []*Frame
	var earliest time.Time
	for f := range s.All() {
		overdue := f.overdue(s.Now)
		if overdue && f.Step.Lapses {
			f.answer(nil, f.Due)
		} else if overdue || f.Setback != nil {
			late = append(late, f)
		}
		// No step begins ahead of an amendment.
		if at, ok := f.heard(); ok && s.due(f) && (f.Phase == Answered || s.Aside == nil) && (first == nil || at.Before(earliest)) {
			first, earliest = f, at
		}
	}
	slices.SortStableFunc(late, func(a, b *Frame) int { return a.failsAt().Compare(b.failsAt()) })
	for _, f := range late {
		switch {
		case first != nil && !earliest.After(f.failsAt()):
			return first, failed
		case f.Setback != nil:
			s.Fail(f, f.Setback.Outcome, f.Setback.Detail)
		case f.Phase == Open:
			s.Fail(f, TimedOut, "its branches took longer than "+f.Timeout().String())
		case f.Kind() == Wait:
			s.Fail(f, TimedOut, noSignal(f))
		default:
			s.Fail(f, TimedOut, NoAnswer(f.Timeout()))
		}
		failed = true
	}
	return first, failed
}

// failsAt returns the time of the setback or the deadline that is to fail f.
func (f *Frame) failsAt() time.Time {
	if f.Setback != nil {
		return f.Setback.At
	}
	return f.Due
}

func noSignal(f *Frame) string {
	return "no signal " + f.Step.Signal + " within " + f.Timeout().String()
}

// Status returns where the saga stood at the last call of Next.
func (s *Saga) Status() Status {
	for f := range s.All() {
		if f.Stuck {
			return Stuck
		}
	}
	switch {
	case s.end != "":
		return s.end
	case s.Cause == nil:
		return Running
	}
	return Compensating
}

// Wake returns when Next will have more to say, even if nothing arrives. A time
// that is not after Now means at once; false means never.
func (s *Saga) Wake() (at time.Time, ok bool) {
	if s.awaitsAmendment() {
		return s.Aside.Due, true
	}
	for f := range s.All() {
		if f.timed() && !f.Stuck && (!ok || f.Due.Before(at)) {
			at, ok = f.Due, true
		}
	}
	return at, ok
}

// Stalled reports whether a step has been postponed, and has not begun since.
func (s *Saga) Stalled() bool {
	for f := range s.All() {
		if f.Postponed > 0 {
			return true
		}
	}
	return false
}
