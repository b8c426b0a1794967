package flow_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/inorder/inorder/saga/internal/flow"
)

var signals = []string{"a", "b"}

func drawRetry(t *rapid.T) flow.Retry {
	return flow.Retry{
		Attempts: rapid.IntRange(1, 3).Draw(t, "attempts"),
		Backoff:  func(failures int) time.Duration { return time.Duration(failures) * time.Second },
	}
}

func drawSteps(t *rapid.T, depth int, count *int) (steps []*flow.Step) {
	kinds := []flow.Kind{flow.Local, flow.Remote, flow.External, flow.Wait}
	if depth < 2 {
		kinds = append(kinds, flow.Parallel, flow.Each)
	}
	for range rapid.IntRange(1, 4-depth).Draw(t, "steps") {
		*count++
		step := &flow.Step{
			// The name's length decides how many elements an Each has.
			Name: fmt.Sprint("s", *count, strings.Repeat("_", rapid.IntRange(0, 3).Draw(t, "width"))),
			Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), Timeout: time.Duration(rapid.IntRange(1, 9).Draw(t, "timeout")) * time.Second,
			Retry: drawRetry(t), UndoRetry: drawRetry(t), Sends: rapid.IntRange(1, 2).Draw(t, "sends"),
		}
		switch step.Kind {
		case flow.Parallel:
			step.Branches = append(step.Branches, drawSteps(t, depth+1, count))
			fallthrough
		case flow.Each:
			step.Branches = append(step.Branches, drawSteps(t, depth+1, count))
			step.Timeout *= time.Duration(rapid.IntRange(0, 1).Draw(t, "timed") * 10)
		case flow.Wait:
			step.Signal = rapid.SampledFrom(append([]string{""}, signals...)).Draw(t, "signal")
			step.Lapses = step.Signal == "" || rapid.Bool().Draw(t, "lapses")
		default:
		}
		step.Undoable = rapid.IntRange(0, 3).Draw(t, "undoable") < 3
		steps = append(steps, step)
	}
	return steps
}

// Rapid prints the seed of a failure, and -rapid.seed replays it.
func TestEverySagaEndsWithAllOrNothingWhateverTheOrder(t *testing.T) {
	ends := map[flow.Status]int{}
	for range 20 { // Rapid's hundred cases take a blink.
		rapid.Check(t, func(t *rapid.T) { ends[play(t)]++ })
	}
	if t.Log(ends); ends[flow.Completed] == 0 || ends[flow.Compensated] == 0 {
		t.Errorf("the sagas ended %v: want some of each", ends)
	}
}

func play(t *rapid.T) flow.Status {
	steps := drawSteps(t, 0, new(int))
	if at := rapid.IntRange(0, 2*len(steps)).Draw(t, "point of no return"); at > 0 && at <= len(steps) {
		steps = slices.Insert(steps, at, &flow.Step{Name: "pivot", Kind: flow.NoReturn})
		for step := range flow.Steps(steps[at:]) {
			if step.Branches != nil {
				step.Timeout = 0 // A definition could not have one here.
			}
		}
	}
	w := &world{
		t: t, steps: steps, saga: &flow.Saga{Now: time.Unix(1e9, 0).UTC()}, keys: map[string]string{},
		applied: map[string]bool{}, undone: map[string]bool{}, skipped: map[string]bool{}, answers: map[string]flow.Message{},
	}
	w.work()
	for _, move := range rapid.SliceOfN(rapid.IntRange(0, 1<<20), 30, 200).Draw(t, "moves") {
		switch move = move * 7919 % 61; { // Rapid favours small numbers.
		case move < 26:
			w.work()
		case move < 32:
			w.serve()
		case move < 39:
			w.land()
		case move < 47:
			w.deliver()
		case move < 49:
			w.replyLate()
		case move < 55:
			w.saga.Now = w.saga.Now.Add(time.Duration(1<<(move-49)) * time.Second / 2)
		case move < 57:
			w.signal(signals[move%2])
		case move < 60:
			w.saga.Receive(flow.Message{Subject: flow.Resume})
		case w.saga.Status() != flow.Completed && !w.saga.Committed:
			w.cancelled = true
			w.saga.Receive(flow.Message{Subject: flow.Cancel})
		}
	}
	w.finish()
	w.calls, w.paused = slices.DeleteFunc(w.paused, func(c request) bool { return c.mute }), nil
	w.finish()
	w.checkEnd()
	return w.saga.Status()
}

// finish ends the trouble, and does what an operator would until the saga ends.
func (w *world) finish() {
	w.calm = true
	for range 10_000 {
		if w.work() || w.serve() || w.land() || w.deliver() || w.replyLate() {
			continue
		}
		wake, wakes := w.saga.Wake()
		switch status := w.saga.Status(); {
		case status == flow.Completed || status == flow.Compensated:
			if wakes {
				w.t.Fatalf("a %s saga has more to do", status)
			}
			return
		case status == flow.Stuck:
			w.saga.Receive(flow.Message{Subject: flow.Resume})
		case !wakes || !wake.After(w.saga.Now):
			w.t.Fatalf("a %s saga has nothing to do and no deadline", status)
		default:
			w.signal(signals[0])
			w.signal(signals[1])
			if !w.work() {
				w.saga.Now = wake
			}
		}
	}
	w.t.Fatalf("the saga never ends")
}

func (w *world) checkMayBegin(f *flow.Frame) {
	s := w.saga
	if f.Undoing != (s.Cause != nil) || f.Undoing && (s.Committed || !f.Step.Undoable) {
		w.t.Fatalf("%+v begins with cause %v and committed %t", f, s.Cause, s.Committed)
	}
	if f.Step.Kind == flow.External {
		key := cmp.Or(s.Undoes(f), s.Key(f))
		if w.keys[f.Address] = cmp.Or(w.keys[f.Address], key); w.keys[f.Address] != key {
			w.t.Fatalf("the key of %s changed", f.Address)
		}
	}
	for _, c := range w.calls {
		if f.Undoing && c.address == f.Address && c.undoes == "" && s.Now.Before(c.until) && !w.applied[c.address] {
			w.t.Fatalf("the undo of %s races call %d", f.Address, c.call)
		}
	}
	w.checkOrder(s.Frames, f)
}

// checkOrder checks that what comes before f is done or, for an undo, that what
// comes after it is undone. It reports whether f is among frames.
func (w *world) checkOrder(frames []*flow.Frame, f *flow.Frame) bool {
	i := slices.IndexFunc(frames, func(g *flow.Frame) bool {
		return g == f || slices.ContainsFunc(g.Branches, func(b *flow.Branch) bool { return w.checkOrder(b.Frames, f) })
	})
	switch {
	case i < 0:
	case f.Undoing:
		// A late call can put an external effect back; the end shows that it is noticed.
		w.checkUndone(frames[i+1:], flow.External)
	default:
		w.checkApplied(frames[:i])
	}
	return i >= 0
}

func (w *world) checkApplied(frames []*flow.Frame) {
	for f := range (&flow.Progress{Frames: frames}).All() {
		if f.Step.Kind != flow.NoReturn && w.applied[f.Address] == w.skipped[f.Address] || w.undone[f.Address] {
			w.t.Fatalf("%s should be done or skipped", f.Address)
		}
		for i, b := range f.Branches {
			if len(b.Frames) != len(f.Step.Branches[i%len(f.Step.Branches)]) {
				w.t.Fatalf("branch %d of %s was cut short", i, f.Address)
			}
		}
	}
}

func (w *world) checkUndone(frames []*flow.Frame, except flow.Kind) {
	for f := range (&flow.Progress{Frames: frames}).All() {
		if f.Step.Undoable && f.Step.Kind != except && w.applied[f.Address] && !w.undone[f.Address] {
			w.t.Fatalf("%s should be undone", f.Address)
		}
	}
}

func (w *world) checkEnd() {
	if w.saga.Status() == flow.Compensated {
		w.checkUndone(w.saga.Frames, "")
		return
	}
	if w.cancelled || len(w.saga.Frames) != len(w.steps) {
		w.t.Fatalf("completed after %d of %d steps; cancelled: %t", len(w.saga.Frames), len(w.steps), w.cancelled)
	}
	w.checkApplied(w.saga.Frames)
}
