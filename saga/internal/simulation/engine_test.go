package simulation

import (
	"cmp"
	"encoding/json"

	"strconv"
	"time"

	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/internal/testharness/schedule"
	"github.com/inorder/inorder/saga/internal/flow"
)

// engine is a process of engine.Engine. A restart makes a new one.
type engine struct{ number, build int }

func (w *world) restart() (was *engine) {
	i := w.Below(len(w.engines))
	was, w.engines[i] = w.engines[i], new(*w.engines[i])
	return was
}

// crash leaves the engine's calls to land unheard.
func (w *world) crash() {
	e := w.restart()
	w.Saw("engine %d crashes", e.number)
	for _, c := range w.calls {
		c.mute = c.mute || c.engine == e
	}
}

// stop cuts the engine's calls short, though they may still land.
func (w *world) stop() *engine {
	e := w.restart()
	w.Saw("engine %d stops", e.number)
	for _, c := range w.calls {
		if c.engine == e && !c.mute {
			c.mute, w.mail = true, append(w.mail, c.result(flow.Interrupted))
		}
	}
	return w.engines[e.number]
}

func (w *world) deploy() {
	e := w.stop()
	e.build = 1 - e.build
	w.Saw("a deploy gives engine %d other timeouts and retries", e.number)
}

// work gives a saga that is due a turn, and reports whether there is one.
func (w *world) work() bool {
	first := w.Below(len(w.sagas))
	for i := range w.sagas {
		if s := w.sagas[(first+i)%len(w.sagas)]; !s.row.Due.IsZero() && !s.row.Due.After(w.now) {
			e := s.recalled
			if e == nil || w.engines[e.number] != e || !w.calm && w.OneIn(6) {
				e = schedule.Pick(w.Run, w.engines)
			}
			t := turn{saga: s, engine: e}
			t.take()
			return true
		}
	}
	return false
}

// turn is one transaction on one saga, as in package engine. One that rolls back leaves no trace, so each commits.
type turn struct {
	*saga
	engine   *engine
	ranLocal bool
	pending  []*request
}

func (t *turn) take() {
	t.load()
	for _, m := range t.inbox {
		t.flow.Receive(m)
		t.readLog()
	}
	t.inbox = t.inbox[:0]
	for f := t.flow.Next(); f != nil && !t.ranLocal && !t.runsOutOfTime(); f = t.flow.Next() {
		t.readLog()
		t.perform(f)
	}
	t.readLog()

	t.row = model.Saga{Status: string(t.flow.Status()), Committed: t.flow.Committed, GoesForward: t.flow.Cause == nil}
	if due, wakes := t.flow.Wake(); wakes && due.After(t.now) {
		t.row.Due = due
	} else if wakes {
		t.row.Due = t.now
	}
	t.recalled, t.unchecked = t.engine, true
	if len(t.pending) > 0 && t.unlucky() && t.OneIn(2) {
		t.Saw("engine %d does not hear that it has committed, and makes no call", t.engine.number)
		t.recalled = nil
		return
	}
	t.calls = append(t.calls, t.pending...)
}

func (t *turn) runsOutOfTime() bool { return !t.calm && t.OneIn(8) }

func (t *turn) load() {
	progress := t.flow.Progress
	if t.recalled != t.engine && len(progress.Frames) > 0 {
		t.Saw("engine %d reads %v from its row", t.engine.number, t.saga)
		stored, err := json.Marshal(&t.flow.Progress)
		if progress = (flow.Progress{}); err == nil {
			err = json.Unmarshal(stored, &progress)
		}
		if err != nil {
			t.Failf("%v cannot be stored and read: %v", t.saga, err)
		}
	}
	loaded, err := flow.Load(t.build(t.definition, t.engine.build), progress, t.id, t.now)
	if err != nil {
		t.Failf("%v cannot be loaded: %v", t.saga, err)
	}
	loaded.Log = t.flow.Log[:0]
	t.flow = loaded
}

func isAfar(kind flow.Kind) bool {
	return kind == flow.Remote || kind == flow.External || kind == flow.Child
}

func (t *turn) perform(f *flow.Frame) {
	switch {
	case f.Step.Aside():
		t.performAside(f)
	case t.flow.Terminated && f.Step.Kind != flow.Child:
		t.Failf("%s goes on in %v, which is terminated", f.Address, t.saga)
	case t.flow.Terminated:
		t.stopChild(f, t.effectOf(f))
	case f.Phase == flow.Answered:
		t.record(f, t.effectOf(f))
	default:
		t.begin(f, t.effectOf(f))
	}
}

func (t *turn) begin(f *flow.Frame, e *effect) {
	s, kind := t.flow, f.Kind()
	t.checkMayBegin(f, e)
	local := kind == flow.Local || f.Undoing && !isAfar(kind)
	outcome := t.draw(flow.Failed, flow.Skipped, flow.Refused, flow.TimedOut)
	switch {
	case outcome == flow.Skipped && !f.Undoing && !f.Begun:
		e.skipped = true
		s.Skip(f)
	case outcome == flow.Failed, local && outcome != flow.Done && outcome != flow.Skipped:
		t.ranLocal = local
		s.Fail(f, outcome, "")
	case local:
		t.ranLocal = true
		e.once(f.Undoing)
		s.Done(f)
	case kind == flow.Remote:
		t.send(f, e)
	case kind == flow.External && outcome == flow.TimedOut:
		t.Saw("%v finds no room for a call", e)
		s.Postpone(f, time.Second)
	case kind == flow.External:
		s.Call(f)
		t.pending = append(t.pending, &request{effect: e, key: s.Key(f), undoes: s.Undoes(f), call: f.Calls, until: f.Due, engine: t.engine})
	case kind == flow.Child && f.Undoing:
		t.stopChild(f, e)
	case kind == flow.Child:
		t.startChild(f, e)
	case kind == flow.Wait:
		s.Await(f, s.Now.Add(f.Timeout()))
	default:
		var branches []*flow.Branch
		for i := range len(f.Step.Name) % 4 {
			branches = append(branches, &flow.Branch{Item: body, Key: "key" + strconv.Itoa(i)})
		}
		s.Fork(f, branches)
	}
}

var body = json.RawMessage("1")

func (t *turn) record(f *flow.Frame, e *effect) {
	s, kind := t.flow, f.Kind()
	if f.SignalID != "" {
		t.checkAddressee(f)
	}
	switch outcome := t.draw(flow.Failed, flow.Refused, flow.TimedOut); {
	case outcome == flow.Failed:
		s.Fail(f, outcome, "")
	case kind == flow.Wait && outcome == flow.TimedOut && f.Answer != nil:
		t.Saw("%v cannot decode its signal", e)
		s.Reject(f, "malformed")
	case kind == flow.Wait && outcome == flow.Refused:
		if f.Confirming {
			t.Saw("the webhook of %v declines its call", e)
			e.declined, e.applied, e.key = append(e.declined, s.Key(f)), false, ""
		}
		s.Fail(f, outcome, "")
	case kind == flow.Repeat && !t.calm && t.OneIn(2):
		t.Saw("%v goes round again", e)
		s.Again(f)
		t.checkRounds(f)
	case !isAfar(kind) && !f.Confirming:
		e.once(f.Undoing)
		fallthrough
	default:
		s.Done(f)
	}
}

func (t *turn) send(f *flow.Frame, e *effect) {
	s := t.flow
	s.Send(f)
	c := &request{effect: e, key: f.Command, undoes: s.Undoes(f), stream: s.BranchOf(f)}
	if s.MayGiveUp(f) {
		c.until = s.Now.Add(f.Step.Timeout * 3 / 4)
	}
	if e.lastSent == f.Command {
		t.Failf("%v is sent again after its last send", e)
	}
	if f.Last {
		e.lastSent = f.Command
	}
	t.commands = append(t.commands, c)
}

func (t *turn) startChild(f *flow.Frame, e *effect) {
	key := t.flow.Key(f)
	if e.key == key {
		t.Failf("promise 5: %v starts its child again, whose id is taken", e)
	}
	e.key, e.child = key, t.start(t.childOf(f.Step), e)
	e.child.depth, e.child.flow.Parent, e.child.awaited = t.depth+1, &flow.Parent{ID: t.id, Command: key}, key
	f.Child, t.ranLocal = e.child.id, true
	t.flow.Send(f)
}

// lockOrPostpone tries the lock of a parent or a child.
func (t *turn) lockOrPostpone(f *flow.Frame) (locked bool) {
	if locked = !t.unlucky(); !locked {
		t.Saw("%v finds its parent or its child locked", t.saga)
		t.flow.Postpone(f, time.Second)
	}
	return locked
}

func (t *turn) stopChild(f *flow.Frame, e *effect) {
	if !t.lockOrPostpone(f) {
		return
	}
	switch t.ranLocal = true; {
	case e.child == nil && !e.byHand:
		t.Failf("%v stops a child that it never started", e)
	case e.child == nil && t.flow.Terminated:
		t.flow.Abandon(f)
		return
	case e.child == nil: // What an operator did in its place, only an operator can undo.
		t.flow.Fail(f, flow.Failed, "not found")
		return
	case t.flow.Terminated:
		t.Saw("%v passes its termination on to %v", t.saga, e.child)
		e.child.post(flow.Message{Subject: flow.Terminate})
		t.flow.Abandon(f)
		return
	}
	t.Saw("%v asks %v to turn back", t.saga, e.child)
	t.flow.Send(f)
	e.child.awaited, e.child.cancelled, e.child.undoing = f.Command, true, true
	if !e.child.post(flow.Message{Subject: flow.Undo, Name: f.Command}) {
		t.Failf("promise 5: %v takes no undo from its parent", e.child)
	}
}

func (t *turn) performAside(f *flow.Frame) {
	s := t.flow
	t.checkAside(f)
	tellsParent := f.Step.Kind == flow.Report || f.Step.Kind == flow.Finally && s.Awaited()
	if tellsParent && !t.lockOrPostpone(f) {
		return
	}
	t.ranLocal = true
	if f.Step.Kind != flow.Report {
		switch outcome := t.draw(flow.Failed, flow.Refused, flow.TimedOut); {
		case outcome == flow.TimedOut && f.Step.Kind == flow.Amend:
			s.Reject(f, "malformed")
			return
		case outcome != flow.Done:
			s.Fail(f, outcome, "")
			return
		case f.Step.Kind == flow.Amend:
			t.Saw("%v is amended", t.saga)
			t.amended, _ = strconv.Atoi(f.SignalID)
		default:
			t.Saw("%v runs its Finally", t.saga)
			t.finals = append(t.finals, s.Ended)
		}
		if s.Done(f); !tellsParent {
			return
		}
		if f = s.Next(); f == nil || f.Step.Kind != flow.Report {
			t.Failf("the Finally of %v is not followed by its report", t.saga)
		}
	}
	t.Saw("%v tells its parent how it ended", t.saga)
	t.told = s.Outcome(body)
	t.parent.noteReport(t.saga)
	t.parent.saga.post(t.told)
	s.Done(f)
}

// historyLines has a line of the story for each kind of entry in a saga's history.
var historyLines = func() map[flow.Event]string {
	lines := map[flow.Event]string{}
	for _, event := range []flow.Event{
		flow.Started, flow.Done, flow.Skipped, flow.Refused, flow.Failed, flow.TimedOut, flow.Abandoned, flow.Interrupted,
		flow.Won, flow.GotStuck, flow.Signalled, flow.Unused, flow.Cancelled, flow.Resumed, flow.Resolved, flow.Stopped,
	} {
		lines[event] = "%v:%v " + string(event)
	}
	return lines
}()

// subject prints the step that an entry is about.
type subject flow.Entry

func (e *subject) String() string {
	switch {
	case e.Undo:
		return " undo " + e.Step
	case e.Step != "":
		return " " + e.Step
	}
	return ""
}

func (t *turn) readLog() {
	for i := range t.flow.Log {
		entry := &t.flow.Log[i]
		t.Saw(historyLines[entry.Event], t.saga, (*subject)(entry))
		if id, err := strconv.Atoi(cmp.Or(entry.Signal, "0")); err == nil && id > 0 && entry.Event != flow.Signalled {
			t.signals[id-1].settled = true
		}
		if entry.Event == flow.Resolved {
			t.noteDoneByHand(entry)
		}
	}
	t.flow.Log = t.flow.Log[:0]
}
