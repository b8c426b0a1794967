package flow_test

import (
	"encoding/json"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/inorder/inorder/saga/internal/flow"
)

// world is everything around one saga: its engine, a participant, an external
// service, and a network that delays, reorders and repeats what it can.
type world struct {
	t     *rapid.T
	steps []*flow.Step
	saga  *flow.Saga
	// calm ends all trouble, so that the saga can be seen to finish.
	calm      bool
	cancelled bool

	// applied and undone say what really happened, by address.
	applied, undone, skipped map[string]bool
	keys                     map[string]string // of external calls

	commands []request               // in the order sent
	answers  map[string]flow.Message // the participant's, by command id
	deferred []request
	calls    []request // in flight
	paused   []request // in flight until after the saga has ended
	mail     []flow.Message
}

// request is a command or a call.
type request struct {
	address, key, undoes string
	call                 int
	// until is a command's expiry, or when the saga may take a call to have ended.
	until time.Time
	// mute means that the caller has had an error, and will hear no more.
	mute bool
}

func (w *world) draw(label string, outcomes ...flow.Event) flow.Event {
	if w.calm {
		return flow.Done
	}
	// Mostly success, or few sagas would get far.
	return rapid.SampledFrom(append([]flow.Event{flow.Done, flow.Done, flow.Done, flow.Done}, outcomes...)).Draw(w.t, label)
}

func take[T any](w *world, from *[]T) (item T, ok bool) {
	if len(*from) == 0 {
		return item, false
	}
	i := 0
	if !w.calm {
		i = rapid.IntRange(0, len(*from)-1).Draw(w.t, "which")
	}
	item = (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return item, true
}

// work is one move of the engine, from the stored form and back.
func (w *world) work() bool {
	stored, err := json.Marshal(w.saga.Progress)
	var progress flow.Progress
	if err == nil {
		err = json.Unmarshal(stored, &progress)
	}
	if err == nil {
		w.saga, err = flow.Load(w.steps, progress, "instance", w.saga.Now)
	}
	if err != nil {
		w.t.Fatalf("%v in %s", err, stored)
	}
	f := w.saga.Next()
	if f != nil {
		w.perform(f)
		w.saga.Next()
	}
	for _, entry := range w.saga.Log {
		w.t.Logf("%+v", entry)
	}
	return f != nil
}

func (w *world) perform(f *flow.Frame) {
	s, kind := w.saga, f.Step.Kind
	if f.Phase == flow.Ready {
		w.checkMayBegin(f)
	}
	outcomes := []flow.Event{flow.Failed}
	local := f.Phase == flow.Ready && (kind == flow.Local || f.Undoing && kind != flow.Remote && kind != flow.External)
	if local || f.Phase == flow.Answered && kind == flow.Wait {
		outcomes = append(outcomes, flow.Refused, flow.TimedOut)
	}
	if f.Phase == flow.Ready && !f.Undoing && !f.Begun {
		outcomes = append(outcomes, flow.Skipped)
	}
	r := request{address: f.Address, key: s.Key(f), undoes: s.Undoes(f)}

	switch outcome := w.draw(f.Address, outcomes...); {
	case outcome == flow.Skipped:
		w.skipped[f.Address] = true
		s.Skip(f)
	case outcome == flow.TimedOut && f.Answer != nil:
		s.Reject(f, "malformed")
	case outcome != flow.Done:
		s.Fail(f, outcome, "")
	case local || f.Phase == flow.Answered && kind != flow.Remote && kind != flow.External:
		w.once(r)
		s.Done(f)
	case f.Phase == flow.Answered:
		s.Done(f)
	case kind == flow.Remote:
		if s.Send(f); !f.Undoing && !s.Committed {
			r.until = f.Due
		}
		w.commands = append(w.commands, r)
	case kind == flow.External:
		s.Call(f)
		r.call, r.until = f.Calls, f.Due
		w.calls = append(w.calls, r)
	case kind == flow.Wait:
		s.Await(f, s.Now.Add(f.Step.Timeout))
	default:
		s.Fork(f, slices.Repeat([]json.RawMessage{[]byte("1")}, len(f.Address)%4))
	}
}

// once applies an action or an undo that nothing else keeps from being repeated.
func (w *world) once(r request) {
	undo := r.undoes != ""
	if w.applied[r.address] != undo || w.undone[r.address] {
		w.t.Fatalf("%+v: applied %t, undone %t", r, w.applied[r.address], w.undone[r.address])
	}
	w.applied[r.address], w.undone[r.address] = true, undo
}

// serve is one move of a participant that keeps to the documented rules.
func (w *world) serve() bool {
	if len(w.commands) == 0 {
		return false
	}
	c := w.commands[0]
	w.commands = w.commands[1:]
	reply, seen := w.answers[c.key]
	if !seen {
		reply = flow.Message{Subject: flow.Reply, Name: c.key}
		action, taken := w.answers[c.undoes]
		switch {
		case !c.until.IsZero() && w.saga.Now.After(c.until):
			return true
		case c.undoes != "" && (!taken || action.Outcome == flow.Refused):
			reply.Outcome = flow.Skipped
		default:
			if reply.Outcome = w.draw("command "+c.address, flow.Refused, ""); reply.Outcome != flow.Refused {
				w.once(c)
			}
		}
		if w.answers[c.key] = reply; reply.Outcome == "" {
			w.deferred = append(w.deferred, c)
		}
	}
	if reply.Outcome != "" {
		w.mail = append(w.mail, reply)
	}
	return true
}

func (w *world) replyLate() bool {
	c, ok := take(w, &w.deferred)
	if ok && (c.undoes != "" || !w.undone[c.address]) {
		w.answers[c.key] = flow.Message{Subject: flow.Reply, Name: c.key, Outcome: flow.Done}
		w.mail = append(w.mail, w.answers[c.key])
	}
	return ok
}

// land is one move of a service that honours idempotency keys, and whose undo
// leaves no trace where it finds nothing.
func (w *world) land() bool {
	c, ok := take(w, &w.calls)
	if !ok {
		return false
	}
	result := flow.Message{Subject: flow.Result, Name: c.address, Call: c.call, Undo: c.undoes != ""}
	result.Outcome = w.draw("call "+c.address, flow.Refused, flow.Failed, flow.TimedOut, flow.Skipped)
	late := !w.saga.Now.Before(c.until)
	switch {
	case c.mute && late: // Nothing can be done about a request that lingers unseen for ever.
	case result.Outcome == flow.Skipped:
		w.paused = append(w.paused, c)
		return true
	case result.Outcome == flow.TimedOut && !c.mute:
		c.mute = true
		w.calls, w.mail = append(w.calls, c), append(w.mail, result)
	case result.Outcome != flow.Done && (result.Undo || !w.applied[c.address]):
	case result.Undo:
		w.undone[c.address] = w.applied[c.address]
	default:
		w.applied[c.address], result.Outcome = true, flow.Done
	}
	// The caller may crash before it reports, unless it is the pause that made it late.
	if !c.mute && (late || w.draw("report", flow.Failed) == flow.Done) {
		w.mail = append(w.mail, result)
	}
	return true
}

func (w *world) deliver() bool {
	m, ok := take(w, &w.mail)
	if ok {
		w.saga.Receive(m)
		if m.Subject == flow.Reply && w.draw("repeat", flow.Failed) != flow.Done {
			w.mail = append(w.mail, m)
		}
	}
	return ok
}

func (w *world) signal(name string) {
	w.saga.Receive(flow.Message{Subject: flow.Signal, Name: name, Body: []byte("1"), At: w.saga.Now})
}
