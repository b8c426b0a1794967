package flow_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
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
	seen  map[flow.Event]int
	// calm ends all trouble, so that the saga can be seen to finish.
	calm      bool
	cancelled bool

	// applied and undone say what really happened, by address.
	applied, undone, skipped map[string]bool
	// byHand holds the steps for which an operator answers, and reached all that were attempted.
	byHand  map[string]bool
	reached map[string]*flow.Step
	keys    map[string]string // of external calls, by address
	owners  map[string]string // the address that each key was given to
	// declined holds the keys of calls whose webhook said no.
	declined map[string]bool
	// lastSent holds the ids of commands that were sent as the last.
	lastSent map[string]bool

	// sent holds the path of each signal's addressee, by id, and settled those that the history accounts for.
	sent    [][]string
	settled map[string]bool
	amended int // the id of the last amendment
	finals  []flow.Status
	// awaited is the command that the saga's own parent awaits, and told the last reply to it.
	awaited string
	told    flow.Message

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
	w.readLog()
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
	found := f != nil
	for more := true; f != nil && more; more = w.draw("go on", flow.Failed, flow.Failed) != flow.Done {
		w.perform(f)
		f = w.saga.Next()
	}
	w.readLog()
	return found
}

func (w *world) readLog() {
	for _, entry := range w.saga.Log {
		w.t.Logf("%v", entry)
		w.seen[entry.Event]++
		w.settled[entry.Signal] = w.settled[entry.Signal] || entry.Event != flow.Signalled
	}
	w.saga.Log = nil
}

func (w *world) perform(f *flow.Frame) {
	s, kind := w.saga, f.Kind()
	if f.Step.Aside() {
		w.performAside(f)
		return
	}
	if s.Terminated {
		if kind != flow.Child {
			w.t.Fatalf("%s goes on in a terminated saga", f.Address)
		}
		s.Abandon(f)
		return
	}
	if w.reached[f.Address] = f.Step; f.Phase == flow.Ready {
		w.checkMayBegin(f)
	} else if f.SignalID != "" {
		w.checkAddressee(f)
	}
	outcomes := []flow.Event{flow.Failed}
	afar := kind == flow.Remote || kind == flow.External || kind == flow.Child
	local := f.Phase == flow.Ready && (kind == flow.Local || f.Undoing && !afar)
	if local || f.Phase == flow.Answered && kind == flow.Wait {
		outcomes = append(outcomes, flow.Refused, flow.TimedOut)
	}
	if f.Phase == flow.Ready && !f.Undoing && !f.Begun {
		outcomes = append(outcomes, flow.Skipped)
	}
	if f.Phase == flow.Answered && kind == flow.Repeat {
		outcomes = append(outcomes, flow.Started, flow.Started, flow.Started, flow.Started, flow.Started)
	}
	r := request{address: f.Address, key: s.Key(f), undoes: s.Undoes(f)}

	switch outcome := w.draw(f.Address, outcomes...); {
	case outcome == flow.Skipped:
		w.skipped[f.Address] = true
		s.Skip(f)
	case outcome == flow.Started:
		s.Again(f)
		w.checkRounds(f)
	case outcome == flow.TimedOut && f.Answer != nil:
		s.Reject(f, "malformed")
	case outcome == flow.Refused && f.Confirming:
		w.declined[r.key], w.applied[f.Address], w.keys[f.Address] = true, false, ""
		s.Fail(f, outcome, "")
	case outcome != flow.Done:
		s.Fail(f, outcome, "")
	case local || f.Phase == flow.Answered && !afar && !f.Confirming:
		w.once(r)
		s.Done(f)
	case f.Phase == flow.Answered:
		s.Done(f)
	case kind == flow.Remote || kind == flow.Child: // A child takes its orders in turn, as a participant does.
		if s.Send(f); s.MayGiveUp(f) {
			r.until = f.Due
		}
		if w.lastSent[f.Command] {
			w.t.Fatalf("%s is sent again after its last send", f.Address)
		}
		w.lastSent[f.Command] = f.Last
		w.commands = append(w.commands, r)
	case kind == flow.External:
		s.Call(f)
		r.call, r.until = f.Calls, f.Due
		w.calls = append(w.calls, r)
	case kind == flow.Wait:
		s.Await(f, s.Now.Add(f.Timeout()))
	default:
		var branches []*flow.Branch
		for i := range len(f.Address) % 4 {
			branches = append(branches, &flow.Branch{Item: []byte("1"), Key: fmt.Sprint("key", i)})
		}
		s.Fork(f, branches)
	}
}

func (w *world) performAside(f *flow.Frame) {
	s := w.saga
	w.checkAside(f)
	switch outcome := w.draw(f.Address, flow.Failed, flow.Refused); {
	case outcome != flow.Done:
		s.Fail(f, outcome, "")
		return
	case f.Step.Kind == flow.Amend:
		w.amended, _ = strconv.Atoi(f.SignalID)
	case f.Step.Kind == flow.Finally:
		w.finals = append(w.finals, s.Ended)
	default:
		w.told = s.Outcome([]byte("1"))
	}
	w.seen[flow.Event(f.Step.Kind)]++
	s.Done(f)
}

// once applies an action or an undo that nothing else keeps from being repeated.
func (w *world) once(r request) {
	undo := r.undoes != ""
	if !w.byHand[r.address] && (w.applied[r.address] != undo || w.undone[r.address]) {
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
	case w.declined[c.key]: // The service repeats its answer, and does nothing.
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
		w.receive(m)
		if m.Subject == flow.Reply && w.draw("repeat", flow.Failed) != flow.Done {
			w.mail = append(w.mail, m)
		}
	}
	return ok
}

func (w *world) receive(m flow.Message) {
	m.At = w.saga.Now
	w.saga.Receive(m)
}

// signal sends a signal whose id is its place in w.sent, from 1.
func (w *world) signal(name string, to []string) {
	w.sent = append(w.sent, to)
	w.receive(flow.Message{Subject: flow.Signal, Name: name, ID: strconv.Itoa(len(w.sent)), To: to, Body: []byte("1")})
}

// listening returns the frames that have yet to take their signal.
func (w *world) listening() (frames []*flow.Frame) {
	for f := range w.saga.All() {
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
func (w *world) signalSome() {
	listening := w.listening()
	f, ok := take(w, &listening)
	if !ok || w.draw("addressed", flow.Failed) != flow.Done {
		w.signal(rapid.SampledFrom(signals).Draw(w.t, "signal"), nil)
		return
	}
	w.signal(f.Step.Signal, slices.DeleteFunc(pathTo(f, w.saga.Frames), func(string) bool { return w.draw("part", flow.Failed) != flow.Done }))
}

// resolve has an operator do a stuck step or undo by hand.
func (w *world) resolve() {
	stuck := slices.DeleteFunc(slices.Collect(w.saga.All()), func(f *flow.Frame) bool { return !f.Stuck })
	f, ok := take(w, &stuck)
	if !ok {
		return
	}
	switch {
	case f.Step.Kind == flow.Finally:
		w.finals = append(w.finals, w.saga.Ended)
	case f.Undoing && f.Step.Kind == flow.External:
		w.undone[f.Address] = w.applied[f.Address]
	default:
		w.byHand[f.Address] = true
	}
	w.settled[f.SignalID] = true
	if w.receive(flow.Message{Subject: flow.Resolve, Name: f.Address}); f.Stuck {
		w.t.Fatalf("%s is still stuck", f.Address)
	}
}
