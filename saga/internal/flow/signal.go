package flow

import (
	"errors"
	"slices"
	"strconv"
)

// Why a signal is of no use.
var (
	ErrNoAddressee = errors.New("no step at that address waits for the signal")
	ErrAmbiguous   = errors.New("several branches wait for the signal; say which one it is for")
	ErrPast        = errors.New("the step that waited for the signal is past")
)

// CheckSignal returns why no step could take m, now or later, or else nil.
func (s *Saga) CheckSignal(m Message) error { return s.route(m).err() }

// deliver gives each signal to the step that is waiting for it, and drops those
// that none will take.
func (s *Saga) deliver() {
	s.Signals = slices.DeleteFunc(s.Signals, func(m Message) bool {
		to := s.route(m)
		switch f := to.frame; {
		case to.err() != nil:
			s.Log = append(s.Log, Entry{Event: Unused, Detail: m.Name + ": " + to.err().Error(), Signal: m.ID})
		case to.amend != nil && s.Aside == nil:
			s.amend(to.amend, m)
		case f != nil && f.Phase == Waiting && f.Kind() == Wait && (!m.At.After(f.Due) || !f.Step.Lapses && !s.MayGiveUp(f)):
			f.take(m)
		default:
			return false
		}
		return true
	})
}

func (f *Frame) take(m Message) {
	f.answer(m.Body, m.At)
	f.SignalID = m.ID
}

// addressee is what a signal finds in a part of a saga.
type addressee struct {
	// named means that a step there has the signal's name and address, and open that it is not past.
	named, open bool
	// several means that the signal could be for more than one branch.
	several bool
	// exact means that the address is a call's key, which no other step can answer to.
	exact bool
	// frame is that of the open step, if it has been reached.
	frame *Frame
	amend *Step
}

func (a addressee) err() error {
	switch {
	case !a.named:
		return ErrNoAddressee
	case !a.open:
		return ErrPast
	case a.several:
		return ErrAmbiguous
	}
	return nil
}

// merge adds what was found in a sibling branch. A branch that is past counts too, or
// a duplicate of its signal would go to its sibling.
func (a *addressee) merge(b addressee) {
	if b.exact {
		*a = b
	}
	if a.exact {
		return
	}
	a.several = a.several || b.several || a.named && b.named
	a.named = a.named || b.named
	if b.open {
		a.open, a.frame = true, b.frame
	}
}

// route finds the step that a signal is for. Once the saga has stopped going forward, all are past.
func (s *Saga) route(m Message) addressee {
	if !s.goesForward() {
		return addressee{named: true}
	}
	if step := s.aside(func(step *Step) bool { return step.Signal == m.Name }); step != nil {
		a := s.seekIn(step, nil, m.Name, m.To)
		a.amend = step
		return a
	}
	return s.seek(s.steps, s.Frames, m.Name, m.To)
}

// seek finds the first open step of a sequence. Each part of the address to
// picks, on the way down, a step by its name or a branch of an Each by its key.
func (s *Saga) seek(steps []*Step, frames []*Frame, signal string, to []string) (past addressee) {
	for i, step := range steps {
		var f *Frame
		if i < len(frames) {
			f = frames[i]
		}
		a := s.seekIn(step, f, signal, to)
		if a.open || a.exact {
			return a
		}
		past.named = past.named || a.named
	}
	return past
}

// seekIn is seek for one step, whose frame is nil until it is reached.
func (s *Saga) seekIn(step *Step, f *Frame, signal string, to []string) (a addressee) {
	if !step.has(func(step *Step) bool { return step.Signal == signal }) {
		return a
	}
	if len(to) > 0 && step.called(to[0]) {
		to = to[1:]
	}
	var branches []*Branch
	if f != nil {
		branches = f.Branches
	}
	switch step.Kind {
	case Each:
		a = s.seekInEach(step, f, signal, to)
	case Repeat:
		if len(branches) > 0 {
			a = s.seek(step.Branches[0], branches[len(branches)-1].Frames, signal, to)
		}
		if next := s.seek(step.Branches[0], nil, signal, to); !a.open && !a.exact && next.open {
			a = next
		}
	case Parallel, Fallback, Race:
		for i, steps := range step.Branches {
			b := &Branch{}
			if i < len(branches) {
				b = branches[i]
			}
			inner := s.seek(steps, b.Frames, signal, to)
			inner.open = inner.open && b.Cause == nil
			a.merge(inner)
		}
	default:
		a = addressee{named: len(to) == 0, open: len(to) == 0, frame: f}
		// A webhook knows its call by the idempotency key. Calls that were refused are past.
		if len(to) == 1 && f != nil && step.Kind == External {
			for refusals := range max(f.Refusals, f.Redone) + 1 {
				a.open = to[0] == s.key(f, false, refusals)
				a.named = a.named || a.open
			}
			a.exact = a.named
		}
	}
	a.open = a.open && (f == nil || f.Phase != Over && !f.Undoing)
	return a
}

func (s *Saga) seekInEach(step *Step, f *Frame, signal string, to []string) (a addressee) {
	if f == nil || f.Phase == Ready && !f.Undoing {
		// The Each has not begun, so its keys are unknown. A part of the address that names no step may be a key.
		if len(to) > 0 && !contains(s.steps, func(step *Step) bool { return step.called(to[0]) }) {
			return s.seek(step.Branches[0], nil, signal, to[1:])
		}
		a = s.seek(step.Branches[0], nil, signal, to)
		a.several = a.named
		return a
	}
	branches := f.Branches
	a.named = len(branches) == 0 && len(to) == 0
	if len(to) > 0 {
		if keyed := f.branchesOf(to[0]); keyed != nil {
			branches, to = keyed, to[1:]
		}
	}
	for _, b := range branches {
		a.merge(s.seek(step.Branches[0], b.Frames, signal, to))
	}
	return a
}

func (f *Frame) branchesOf(key string) []*Branch {
	if f.keyed == nil {
		f.keyed = map[string][]*Branch{}
		// An index never stands in for an empty key: it could be another branch's key.
		indexed := !slices.ContainsFunc(f.Branches, func(b *Branch) bool { return b.Key != "" })
		for i, b := range f.Branches {
			key := b.Key
			if indexed {
				key = strconv.Itoa(i)
			}
			f.keyed[key] = append(f.keyed[key], b)
		}
	}
	return f.keyed[key]
}
