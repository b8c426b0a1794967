package simulation

import (
	"slices"
	"strconv"
	"strings"

	"github.com/inorder/inorder/internal/testharness/schedule"
	"github.com/inorder/inorder/saga/internal/flow"
)

// signal sends one whose id is its place among the saga's signals, from 1.
func (s *saga) signal(name string, to []string) {
	if s.post(flow.Message{Subject: flow.Signal, Name: name, ID: strconv.Itoa(len(s.signals) + 1), To: to, Body: body}) {
		s.signals = append(s.signals, signal{name: name, to: to})
		s.Saw("%v is sent %v", s, &s.signals[len(s.signals)-1])
	}
}

// listening returns the frames that have yet to take their signal.
func (s *saga) listening() (frames []*flow.Frame) {
	for f := range s.flow.All() {
		if f.Step.Signal != "" && f.Phase == flow.Waiting && !f.Undoing && !f.Step.Aside() {
			frames = append(frames, f)
		}
	}
	return frames
}

// pathTo returns the names and keys that lead to f, or nil if it is not among frames.
func pathTo(f *flow.Frame, frames []*flow.Frame) []string {
	for _, g := range frames {
		if g == f {
			return []string{f.Step.Base()}
		}
		for _, b := range g.Branches {
			if rest := pathTo(f, b.Frames); rest != nil {
				return slices.Concat([]string{g.Step.Base()}, strings.Fields(b.Key), rest)
			}
		}
	}
	return nil
}

// signalSome sends a signal with all of an address, or some, or none.
func (s *saga) signalSome() {
	switch f := schedule.Pick(s.Run, s.listening()); {
	case f != nil && !s.OneIn(5):
		s.signal(f.Step.Signal, slices.DeleteFunc(pathTo(f, s.flow.Frames), func(string) bool { return s.OneIn(5) }))
	case s.OneIn(3):
		s.signal(schedule.Pick(s.Run, signals[1:]), nil)
	}
}

func (s *saga) resume() {
	if s.post(flow.Message{Subject: flow.Resume}) {
		s.Saw("the operator resumes %v", s)
	}
}

// unstick resumes a stuck saga. It marks a child's step as done if there is no child to undo, or if many have
// failed: a drawn definition may be unable to complete, as when it sleeps for longer than its own timeout.
func (s *saga) unstick() {
	for f := range s.flow.All() {
		if f.Stuck && f.Step.Kind == flow.Child && (f.Undoing && f.Child == "" || f.Refusals > 8) {
			s.post(flow.Message{Subject: flow.Resolve, Name: f.Address})
		}
	}
	s.resume()
}

func (s *saga) cancel() {
	switch {
	case !s.OneIn(3):
	case s.post(flow.Message{Subject: flow.Cancel}):
		s.Saw("the operator cancels %v", s)
		s.cancelled = true
	default:
		s.Saw("%v cannot be cancelled", s)
	}
}

func (s *saga) terminate() {
	if s.OneIn(6) && s.post(flow.Message{Subject: flow.Terminate}) {
		s.Saw("the operator terminates %v", s)
	}
}

// markDone does a stuck step or undo by hand, and may give the answer that a step waits for.
func (s *saga) markDone() {
	if s.row.Status != string(flow.Stuck) {
		return
	}
	f := schedule.Pick(s.Run, slices.DeleteFunc(slices.Collect(s.flow.All()), func(f *flow.Frame) bool { return !f.Stuck }))
	m := flow.Message{Subject: flow.Resolve, Name: f.Address}
	if !f.Undoing && (isAfar(f.Kind()) || f.Kind() == flow.Wait && f.Step.Signal != "") && !s.OneIn(4) {
		s.Saw("the operator has an answer for %v", s.effectOf(f))
		m.Body = body
	}
	if s.post(m) {
		s.Saw("the operator marks %v as done", s.effectOf(f))
	}
	if id, _ := strconv.Atoi(f.SignalID); id > 0 {
		s.signals[id-1].settled = true
	}
}
