package flow_test

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/inorder/inorder/saga/internal/flow"
)

// These are counted like events, to show that the generated sagas get that far.
const (
	fellBack     flow.Event = "fell back"
	droppedRound flow.Event = "dropped a round"
)

func (w *world) checkMayBegin(f *flow.Frame) {
	s := w.saga
	if f.Undoing != (s.CauseOf(f) != nil) || f.Undoing && !f.Step.Undoable || s.Cause != nil && s.Committed {
		w.t.Fatalf("%+v begins with cause %v and committed %t", f, s.CauseOf(f), s.Committed)
	}
	if key := s.Key(f); cmp.Or(w.owners[key], f.Address) != f.Address {
		w.t.Fatalf("%s has the key of %s", f.Address, w.owners[key])
	}
	w.owners[s.Key(f)] = f.Address
	if f.Step.Kind == flow.External && !w.byHand[f.Address] {
		key := cmp.Or(s.Undoes(f), s.Key(f))
		if w.keys[f.Address] = cmp.Or(w.keys[f.Address], key); w.keys[f.Address] != key {
			w.t.Fatalf("the key of %s changed", f.Address)
		}
		if w.declined[key] {
			w.t.Fatalf("the declined call of %s is repeated or undone", f.Address)
		}
	}
	for _, c := range w.calls {
		if f.Undoing && c.key == s.Undoes(f) && s.Now.Before(c.until) && !w.applied[c.address] && !w.byHand[c.address] {
			w.t.Fatalf("the undo of %s races call %d", f.Address, c.call)
		}
	}
	if s.Aside != nil {
		w.t.Fatalf("%s begins ahead of %s", f.Address, s.Aside.Address)
	}
	w.checkOrder(s.Frames, f)
}

// checkOrder checks that what comes before f is done or, for an undo, that what
// comes after it is undone. It reports whether f is among frames.
func (w *world) checkOrder(frames []*flow.Frame, f *flow.Frame) bool {
	for i, g := range frames {
		at := slices.IndexFunc(g.Branches, func(b *flow.Branch) bool { return w.checkOrder(b.Frames, f) })
		if at < 0 && g != f {
			continue
		}
		// A late call can put an external effect back; the end shows that it is noticed.
		for j, b := range g.Branches {
			if g.Step.Kind == flow.Fallback && j < at || g.Step.Kind == flow.Repeat && f.Undoing && w.saga.Cause != nil && at >= 0 && j > at && !f.Begun {
				w.checkUndone(b.Frames, flow.External)
			}
		}
		if !f.Undoing {
			w.checkApplied(frames[:i], flow.External)
		} else if w.saga.CauseOf(g) != nil && (g == f || !f.Begun) {
			w.checkUndone(frames[i+1:], flow.External)
		}
		return true
	}
	return false
}

// checkApplied checks that frames took effect, but for the branches that they left behind.
func (w *world) checkApplied(frames []*flow.Frame, except flow.Kind) {
	for _, f := range frames {
		if w.byHand[f.Address] || f.Step.Kind == flow.NoReturn {
			continue
		}
		if w.applied[f.Address] == w.skipped[f.Address] || w.undone[f.Address] {
			w.t.Fatalf("%s should be done or skipped", f.Address)
		}
		standing := 0
		for i, b := range f.Branches {
			if b.Cause != nil {
				w.checkUndone(b.Frames, except)
				continue
			}
			standing++
			if w.checkApplied(b.Frames, except); len(b.Frames) != len(f.Step.Branches[i%len(f.Step.Branches)]) {
				w.t.Fatalf("branch %d of %s was cut short", i, f.Address)
			}
		}
		want := len(f.Branches)
		if f.Step.Kind == flow.Fallback || f.Step.Kind == flow.Race {
			want = min(want, 1)
		}
		if standing != want {
			w.t.Fatalf("%d branches of %s stand, not %d", standing, f.Address, want)
		}
		if f.Step.Kind == flow.Fallback && len(f.Branches) > 1 {
			w.seen[fellBack]++
		}
	}
}

func (w *world) checkUndone(frames []*flow.Frame, except flow.Kind) {
	for f := range (&flow.Progress{Frames: frames}).All() {
		if f.Step.Kind != except && w.stands(f.Address) {
			w.t.Fatalf("%s should be undone", f.Address)
		}
	}
}

// stands reports whether a step has an effect that its undo has not taken back.
func (w *world) stands(address string) bool {
	return w.applied[address] && !w.undone[address] && !w.byHand[address] && w.reached[address].Undoable
}

// checkRounds checks that a Repeat keeps no round that has no undo.
func (w *world) checkRounds(f *flow.Frame) {
	last := len(f.Branches) - 1
	for _, b := range f.Branches[:last] {
		if !slices.ContainsFunc(slices.Collect((&flow.Progress{Frames: b.Frames}).All()), func(f *flow.Frame) bool { return f.Step.Undoable }) {
			w.t.Fatalf("%s keeps round %d, which has nothing to undo", f.Address, b.Round)
		}
	}
	if f.Branches[last].Round > last {
		w.seen[droppedRound]++
	}
}

// checkAddressee checks that the signal that f has taken was addressed to it,
// and that it would not have fitted the same step in another element's branch.
func (w *world) checkAddressee(f *flow.Frame) {
	id, _ := strconv.Atoi(f.SignalID)
	path, to := pathTo(f, w.saga.Frames), w.sent[id-1]
	if !fits(to, path) {
		w.t.Fatalf("%v took a signal for %v", path, to)
	}
	for g := range w.saga.All() {
		other := pathTo(g, w.saga.Frames)
		keyed := slices.ContainsFunc(to, func(part string) bool { return strings.HasPrefix(part, "key") })
		if g.Step == f.Step && !keyed && g.Phase == flow.Waiting && !slices.Equal(other, path) {
			w.t.Fatalf("%v took a signal for %v, which fits %v too", path, to, other)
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

func (w *world) checkAside(f *flow.Frame) {
	s := w.saga
	if f.Step.Kind == flow.Amend {
		if id, _ := strconv.Atoi(f.SignalID); id <= w.amended || s.Cause != nil || s.Terminated || len(w.finals) > 0 {
			w.t.Fatalf("amendment %d follows %d, with cause %v and ends %v", id, w.amended, s.Cause, w.finals)
		}
		return
	}
	for g := range s.All() {
		if g != f && g.Phase != flow.Over {
			w.t.Fatalf("%s begins while %s is %s", f.Address, g.Address, g.Phase)
		}
	}
	if f.Step.Kind == flow.Finally && slices.Contains(w.finals, s.Ended) {
		w.t.Fatalf("the Finally runs twice for a saga that is %s", s.Ended)
	}
}

func (w *world) checkEnd() {
	s, status := w.saga, w.saga.Status()
	for i := range w.sent {
		if !w.settled[strconv.Itoa(i+1)] {
			w.t.Fatalf("the history does not say what became of signal %d", i+1)
		}
	}
	if status != flow.Terminated && w.steps[len(w.steps)-1].Kind == flow.Finally && (w.finals == nil || w.finals[len(w.finals)-1] != status) {
		w.t.Fatalf("the saga is %s, and its Finally ran for %v", status, w.finals)
	}
	if done := w.awaited == "undo" || status == flow.Completed; w.awaited != "" && (w.told.Name != w.awaited || done != (w.told.Outcome == flow.Done)) {
		w.t.Fatalf("the saga is %s, and its parent, which awaits %q, was told %+v", status, w.awaited, w.told)
	}
	switch {
	case s.Terminated != (status == flow.Terminated):
		w.t.Fatalf("the saga is %s; terminated: %t", status, s.Terminated)
	case status == flow.Compensated:
		for address := range w.applied { // Not only the frames: a round may have been dropped.
			if w.stands(address) {
				w.t.Fatalf("%s should be undone", address)
			}
		}
	case status == flow.Completed:
		if steps := slices.DeleteFunc(slices.Clone(w.steps), (*flow.Step).Aside); w.cancelled || len(s.Frames) != len(steps) {
			w.t.Fatalf("completed after %d of %d steps; cancelled: %t", len(s.Frames), len(steps), w.cancelled)
		}
		w.checkApplied(s.Frames, "")
	}
}
