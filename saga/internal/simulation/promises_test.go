package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inorder/inorder/saga/internal/flow"
)

// ledger is what has really come of a saga, kept apart from its progress.
type ledger struct {
	// effects are by address and, in the order that they were reached, in reached. owners has them by key.
	effects, owners map[string]*effect
	reached         []*effect
	signals         []signal
	amended         int // the id of the last amendment
	finals          []flow.Status
	cancelled       bool
	// fellBack means that a later alternative of a Fallback stands.
	fellBack bool
	// awaited is the command that its parent awaits, undoing whether that is an undo, and told the last reply to it.
	awaited string
	undoing bool
	told    flow.Message
	// unchecked means that it has had a turn since the last check.
	unchecked bool
}

type signal struct {
	name string
	to   []string
	// settled means that the history says what became of it.
	settled bool
}

func (s *signal) String() string { return fmt.Sprint("the signal ", s.name, " for ", s.to) }

// effect is what has really come of the step at one address.
type effect struct {
	saga                     *saga
	address                  string
	step                     *flow.Step
	applied, undone, skipped bool
	// byHand means that an operator answers for it.
	byHand bool
	// key is that of its calls or its child, and declined has those whose webhook said no.
	key      string
	declined []string
	// answers are the participant's, by command id, and lastSent is the id that was sent as the last.
	answers  map[string]flow.Event
	lastSent string
	child    *saga
	// signalledFor is the deadline of the last wait that was sent its signal once the faults had stopped.
	signalledFor time.Time
}

func (e *effect) String() string { return e.address + " of " + e.saga.String() }

func (s *saga) effectOf(f *flow.Frame) *effect {
	e := s.effects[f.Address]
	if e == nil {
		e = &effect{saga: s, address: f.Address, step: f.Step}
		s.effects[f.Address], s.reached = e, append(s.reached, e)
	}
	return e
}

// once applies an action or an undo that nothing else keeps from being repeated.
func (e *effect) once(undo bool) {
	if !e.byHand && (e.applied != undo || e.undone) {
		e.saga.Failf("promise 5: %v runs out of turn (undo: %t, applied: %t, undone: %t)", e, undo, e.applied, e.undone)
	}
	e.applied, e.undone = true, undo
}

// stands reports whether the step has an effect that its undo has not taken back.
func (e *effect) stands() bool { return e.applied && !e.undone && !e.byHand && e.step.Undoable }

// noteReport takes the end of a child for the effect of its step.
func (e *effect) noteReport(child *saga) {
	switch {
	case child != e.child:
	case child.flow.Ended == flow.Completed:
		e.applied = true
	default:
		e.undone = e.applied
	}
}

func (s *saga) noteDoneByHand(entry *flow.Entry) {
	switch e := s.effects[entry.Step]; {
	case e.step.Kind == flow.Finally:
		s.finals = append(s.finals, s.flow.Ended)
	case entry.Undo && e.step.Kind == flow.External:
		e.undone = e.applied
	default:
		e.byHand = true
	}
}

// check sees that each saga has ended, is stuck, or has something to wait for that will come.
func (w *world) check() {
	for _, s := range w.sagas {
		if !s.unchecked {
			continue
		}
		s.unchecked = false
		switch idle := s.row.Due.IsZero(); {
		case s.row.Finished() && !idle && len(s.inbox) == 0:
			w.Failf("promise 5: %v is %s, and has more to do", s, s.row.Status)
		case idle && !s.row.Finished() && s.row.Status != string(flow.Stuck) && !s.awaitsChild():
			w.Failf("promise 5: %v is %s, with nothing to do and no deadline", s, s.row.Status)
		}
	}
}

func (s *saga) awaitsChild() bool {
	return slices.ContainsFunc(s.reached, func(e *effect) bool { return e.child != nil && e.child.told.Name != e.child.awaited })
}

func (s *saga) checkMayBegin(f *flow.Frame, e *effect) {
	if cause := s.flow.CauseOf(f); f.Undoing != (cause != nil) || f.Undoing && !f.Step.Undoable || s.flow.Cause != nil && s.flow.Committed {
		s.Failf("promise 5: %v begins (undo: %t) with cause %v and committed %t", e, f.Undoing, cause, s.flow.Committed)
	}
	if s.flow.Aside != nil {
		s.Failf("%v begins ahead of %s", e, s.flow.Aside.Address)
	}
	if isAfar(f.Step.Kind) {
		s.checkKey(f, e)
	}
	s.checkOrder(s.flow.Frames, f)
}

func (s *saga) checkKey(f *flow.Frame, e *effect) {
	key := s.flow.Key(f)
	if owner := s.owners[key]; owner != nil && owner != e {
		s.Failf("%v has the key of %v", e, owner)
	}
	if s.owners[key] = e; f.Step.Kind != flow.External || e.byHand {
		return
	}
	key = cmp.Or(s.flow.Undoes(f), key)
	if e.key = cmp.Or(e.key, key); e.key != key {
		s.Failf("the key of %v changed", e)
	}
	if slices.Contains(e.declined, key) {
		s.Failf("the declined call of %v is repeated or undone", e)
	}
	for _, c := range s.calls {
		if f.Undoing && c.key == key && s.latest.Before(c.until) && !e.applied {
			s.Failf("the undo of %v races call %d", e, c.call)
		}
	}
}

// checkOrder checks that what comes before f is done or, for an undo, that what
// comes after it is undone. It reports whether f is among frames.
func (s *saga) checkOrder(frames []*flow.Frame, f *flow.Frame) bool {
	for i, g := range frames {
		at := slices.IndexFunc(g.Branches, func(b *flow.Branch) bool { return s.checkOrder(b.Frames, f) })
		if at < 0 && g != f {
			continue
		}
		// A late call can put an external effect back; the end shows that it is noticed.
		for j, b := range g.Branches {
			if g.Step.Kind == flow.Fallback && j < at || g.Step.Kind == flow.Repeat && f.Undoing && s.flow.Cause != nil && at >= 0 && j > at && !f.Begun {
				s.checkUndone(b.Frames, flow.External)
			}
		}
		if !f.Undoing {
			s.checkApplied(frames[:i], flow.External)
		} else if s.flow.CauseOf(g) != nil && (g == f || !f.Begun) {
			s.checkUndone(frames[i+1:], flow.External)
		}
		return true
	}
	return false
}

// checkApplied checks that frames took effect, but for the branches that they left behind.
func (s *saga) checkApplied(frames []*flow.Frame, except flow.Kind) {
	for _, f := range frames {
		e := s.effectOf(f)
		if e.byHand || f.Step.Kind == flow.NoReturn {
			continue
		}
		if e.applied == e.skipped || e.undone {
			s.Failf("promise 5: %v should be done or skipped", e)
		}
		standing := 0
		for i, b := range f.Branches {
			if b.Cause != nil {
				s.checkUndone(b.Frames, except)
				continue
			}
			standing++
			if s.checkApplied(b.Frames, except); len(b.Frames) != len(f.Step.Branches[i%len(f.Step.Branches)]) {
				s.Failf("branch %d of %s was cut short", i, f.Address)
			}
		}
		want := len(f.Branches)
		if f.Step.Kind == flow.Fallback || f.Step.Kind == flow.Race {
			want = min(want, 1)
		}
		if standing != want {
			s.Failf("%d branches of %s stand, not %d", standing, f.Address, want)
		}
		if f.Step.Kind == flow.Fallback && len(f.Branches) > 1 {
			s.fellBack = true
		}
	}
}

func (s *saga) checkUndone(frames []*flow.Frame, except flow.Kind) {
	for f := range (&flow.Progress{Frames: frames}).All() {
		if f.Step.Kind != except && s.effectOf(f).stands() {
			s.Failf("promise 5: %v should be undone", s.effectOf(f))
		}
	}
}

// checkRounds checks that a Repeat keeps no round that has no undo.
func (s *saga) checkRounds(f *flow.Frame) {
	last := len(f.Branches) - 1
	for _, b := range f.Branches[:last] {
		if !slices.ContainsFunc(slices.Collect((&flow.Progress{Frames: b.Frames}).All()), func(f *flow.Frame) bool { return f.Step.Undoable }) {
			s.Failf("%s keeps round %d, which has nothing to undo", f.Address, b.Round)
		}
	}
	if f.Branches[last].Round > last {
		s.Saw("%v has dropped a round", s.effectOf(f))
	}
}

// checkAddressee checks that the signal that f has taken was addressed to it,
// and that it would not have fitted the same step in another element's branch.
func (s *saga) checkAddressee(f *flow.Frame) {
	id, _ := strconv.Atoi(f.SignalID)
	path, to := pathTo(f, s.flow.Frames), s.signals[id-1].to
	if !fits(to, path) {
		s.Failf("%v took a signal for %v", path, to)
	}
	for g := range s.flow.All() {
		other := pathTo(g, s.flow.Frames)
		keyed := slices.ContainsFunc(to, func(part string) bool { return strings.HasPrefix(part, "key") })
		if g.Step == f.Step && !keyed && g.Phase == flow.Waiting && !slices.Equal(other, path) {
			s.Failf("%v took a signal for %v, which fits %v too", path, to, other)
		}
	}
}

func fits(to, path []string) bool {
	for _, part := range path {
		if len(to) > 0 && to[0] == part {
			to = to[1:]
		}
	}
	return len(to) == 0
}

func (s *saga) checkAside(f *flow.Frame) {
	if s.effectOf(f); f.Step.Kind == flow.Amend {
		if id, _ := strconv.Atoi(f.SignalID); id <= s.amended || s.flow.Cause != nil || s.flow.Terminated || len(s.finals) > 0 {
			s.Failf("amendment %d of %v follows %d, with cause %v and ends %v", id, s, s.amended, s.flow.Cause, s.finals)
		}
		return
	}
	for g := range s.flow.All() {
		if g != f && g.Phase != flow.Over {
			s.Failf("%s of %v begins while %s is %s", f.Address, s, g.Address, g.Phase)
		}
	}
	if f.Step.Kind == flow.Finally && slices.Contains(s.finals, s.flow.Ended) {
		s.Failf("the Finally of %v runs twice for the end %s", s, s.flow.Ended)
	}
}

func (s *saga) checkEnd() {
	status, steps := flow.Status(s.row.Status), s.definition.builds[0]
	if !s.row.Finished() || s.flow.Terminated != (status == flow.Terminated) {
		s.Failf("promise 5: %v stays %s (terminated: %t)", s, status, s.flow.Terminated)
	}
	for i := range s.signals {
		if !s.signals[i].settled {
			s.Failf("the history of %v does not say what became of %v", s, &s.signals[i])
		}
	}
	if status != flow.Terminated && steps[len(steps)-1].Kind == flow.Finally && (s.finals == nil || s.finals[len(s.finals)-1] != status) {
		s.Failf("%v is %s, and its Finally ran for %v", s, status, s.finals)
	}
	// An operator may terminate a child that a late call has made stuck, after it has told its parent.
	done := s.undoing || status == flow.Completed
	if s.parent != nil && (s.told.Name != s.awaited || status != flow.Terminated && done != (s.told.Outcome == flow.Done)) {
		s.Failf("promise 5: %v is %s, and its parent, which awaits %q, was told %+v", s, status, s.awaited, s.told)
	}
	switch status {
	case flow.Compensated:
		s.Saw("%v has ended compensated", s)
		for _, e := range s.reached { // Not only the frames: a round may have been dropped.
			if e.stands() || e.child != nil && e.step.Undoable && !e.byHand && e.child.row.Status == string(flow.Completed) {
				s.Failf("promise 5: %v should be undone", e)
			}
		}
	case flow.Completed:
		s.Saw("%v has ended completed", s)
		if steps = slices.DeleteFunc(slices.Clone(steps), (*flow.Step).Aside); s.cancelled || len(s.flow.Frames) != len(steps) {
			s.Failf("promise 5: %v completed after %d of %d steps (cancelled: %t)", s, len(s.flow.Frames), len(steps), s.cancelled)
		}
		if s.checkApplied(s.flow.Frames, ""); s.fellBack {
			s.Saw("it had fallen back to another alternative")
		}
	default:
		s.Saw("%v has ended terminated", s)
	}
}
