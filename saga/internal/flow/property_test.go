package flow_test

import (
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

func drawStep(t *rapid.T, name string, kinds ...flow.Kind) *flow.Step {
	timeout := time.Duration(rapid.IntRange(1, 9).Draw(t, "timeout")) * time.Second
	return &flow.Step{
		Name: name, Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), Timeout: timeout, ConfirmTimeout: timeout,
		Retry: drawRetry(t), UndoRetry: drawRetry(t), Sends: rapid.IntRange(1, 2).Draw(t, "sends"),
	}
}

// drawSteps draws a sequence of a definition. Steps under different parents often share a name.
func drawSteps(t *rapid.T, depth int, prefix string) (steps []*flow.Step) {
	kinds := []flow.Kind{flow.Local, flow.Remote, flow.External, flow.Wait, flow.Child}
	if depth < 3 {
		kinds = append(kinds, flow.Parallel, flow.Each, flow.Fallback, flow.Race, flow.Repeat)
	}
	for i := range rapid.IntRange(1, max(1, 4-2*depth, 3-depth)).Draw(t, "steps") {
		// The name's length decides how many elements an Each has.
		step := drawStep(t, fmt.Sprint(prefix, i, strings.Repeat("_", rapid.IntRange(0, 3).Draw(t, "width"))), kinds...)
		switch step.Kind {
		case flow.Parallel, flow.Fallback, flow.Race:
			step.Branches = append(step.Branches, drawSteps(t, depth+1, fmt.Sprint("l", depth)))
			fallthrough
		case flow.Each, flow.Repeat:
			step.Branches = append(step.Branches, drawSteps(t, depth+1, fmt.Sprint("r", depth)))
			fallthrough
		case flow.Child:
			step.Timeout *= time.Duration(rapid.IntRange(0, 1).Draw(t, "timed") * 10)
		case flow.Wait, flow.External:
			step.Signal = rapid.SampledFrom(append([]string{""}, signals...)).Draw(t, "signal")
			step.Lapses = step.Kind == flow.Wait && (step.Signal == "" || rapid.Bool().Draw(t, "lapses"))
		default:
		}
		step.Undoable = rapid.IntRange(0, 3).Draw(t, "undoable") < 3
		steps = append(steps, step)
	}
	return steps
}

// untime takes away the timeouts that a definition could not have after the point of no return.
func untime(steps []*flow.Step) {
	for _, step := range steps {
		if step.Branches != nil || step.Kind == flow.Child {
			step.Timeout = 0
		}
		for i, branch := range step.Branches {
			if step.Kind != flow.Fallback || i == len(step.Branches)-1 {
				untime(branch)
			}
		}
	}
}

func drawWorld(t *rapid.T, seen map[flow.Event]int) *world {
	w := &world{
		t: t, seen: seen, steps: drawSteps(t, 0, "s"), saga: &flow.Saga{Now: time.Unix(1e9, 0).UTC()},
		applied: map[string]bool{}, undone: map[string]bool{}, skipped: map[string]bool{}, byHand: map[string]bool{},
		reached: map[string]*flow.Step{}, keys: map[string]string{}, owners: map[string]string{}, declined: map[string]bool{},
		settled: map[string]bool{}, answers: map[string]flow.Message{}, lastSent: map[string]bool{},
	}
	if at := rapid.IntRange(0, 2*len(w.steps)).Draw(t, "point of no return"); at > 0 && at <= len(w.steps) {
		w.steps = slices.Insert(w.steps, at, &flow.Step{Name: "pivot", Kind: flow.NoReturn})
		untime(w.steps[at:])
	} else if rapid.Bool().Draw(t, "is a child") {
		w.awaited = "start"
		w.saga.Parent = &flow.Parent{Command: w.awaited}
	}
	if rapid.Bool().Draw(t, "amendable") {
		w.steps = append(w.steps, drawStep(t, "amend", flow.Amend))
		w.steps[len(w.steps)-1].Signal = "change"
	}
	if rapid.Bool().Draw(t, "has a finally") {
		w.steps = append(w.steps, drawStep(t, "finally", flow.Finally))
	}
	flow.Qualify(w.steps)
	return w
}

// Rapid prints the seed of a failure, and -rapid.seed replays it.
func TestEverySagaEndsWithAllOrNothingWhateverTheOrder(t *testing.T) {
	ends, seen := map[flow.Status]int{}, map[flow.Event]int{}
	for range 60 { // Rapid's hundred cases take a blink.
		if rapid.Check(t, func(t *rapid.T) { ends[play(drawWorld(t, seen))]++ }); t.Failed() {
			return
		}
	}
	if t.Log(ends, seen); ends[flow.Completed] == 0 || ends[flow.Compensated] == 0 || ends[flow.Terminated] == 0 {
		t.Errorf("the sagas ended %v: want some of each", ends)
	}
	for _, event := range []flow.Event{
		flow.Won, flow.Unused, flow.Resolved, flow.Resumed, flow.Cancelled, fellBack, droppedRound,
		flow.Event(flow.Amend), flow.Event(flow.Finally), flow.Event(flow.Report),
	} {
		if seen[event] == 0 {
			t.Errorf("no saga showed %q", event)
		}
	}
}

func play(w *world) flow.Status {
	if w.draw("cancel before the first step", flow.Done, flow.Done, flow.Done, flow.Done, flow.Done, flow.Failed) != flow.Done {
		w.cancel()
	}
	w.work()
	for _, move := range rapid.SliceOfN(rapid.IntRange(0, 1<<20), 30, 250).Draw(w.t, "moves") {
		switch move = move * 7919 % 73; { // Rapid favours small numbers.
		case move < 28:
			w.work()
		case move < 34:
			w.serve()
		case move < 41:
			w.land()
		case move < 49:
			w.deliver()
		case move < 51:
			w.replyLate()
		case move < 57:
			w.saga.Now = w.saga.Now.Add(time.Duration(1<<(move-51)) * time.Second / 2)
		case move < 63:
			w.signalSome()
		case move < 66:
			w.signal("change", nil)
		case move < 69:
			w.receive(flow.Message{Subject: flow.Resume})
		case move < 71:
			w.resolve()
		case w.draw("rare", flow.Failed, flow.Failed) == flow.Done:
		case move < 72:
			w.cancel()
		case !w.finished():
			w.receive(flow.Message{Subject: flow.Terminate})
		}
	}
	w.finish()
	w.calls, w.paused = slices.DeleteFunc(w.paused, func(c request) bool { return c.mute }), nil
	w.finish()
	w.checkEnd()
	return w.saga.Status()
}

func (w *world) finished() bool {
	status := w.saga.Status()
	return status == flow.Completed || status == flow.Compensated || status == flow.Terminated
}

// cancel does what a client is allowed to, or what the saga's parent may do at any time.
func (w *world) cancel() {
	switch {
	case w.awaited == "start":
		w.cancelled, w.awaited = true, "undo"
		w.receive(flow.Message{Subject: flow.Undo, Name: w.awaited})
	case !w.finished() && !w.saga.Committed:
		w.cancelled = true
		w.receive(flow.Message{Subject: flow.Cancel})
	}
}

// finish ends the trouble, and does what an operator would until the saga ends.
func (w *world) finish() {
	w.calm = true
	for range 5000 {
		if w.work() || w.serve() || w.land() || w.deliver() || w.replyLate() {
			continue
		}
		wake, wakes := w.saga.Wake()
		switch status := w.saga.Status(); {
		case w.finished():
			if wakes {
				w.t.Fatalf("a %s saga has more to do", status)
			}
			return
		case status == flow.Stuck:
			w.receive(flow.Message{Subject: flow.Resume})
		case !wakes || !wake.After(w.saga.Now):
			w.t.Fatalf("a %s saga has nothing to do and no deadline", status)
		default:
			for _, f := range w.listening() {
				w.signal(f.Step.Signal, pathTo(f, w.saga.Frames))
			}
			if !w.work() {
				w.saga.Now = wake
			}
		}
	}
	w.t.Fatalf("the saga never ends")
}
