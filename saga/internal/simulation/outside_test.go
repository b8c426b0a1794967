package simulation

import (
	"slices"
	"time"

	"github.com/inorder/inorder/internal/testharness/schedule"
	"github.com/inorder/inorder/saga/internal/flow"
)

// outside is a participant, an external service, and the way to them and back. Relays and consumers
// give each stream of commands in order, however late. All else may be reordered.
type outside struct {
	commands, deferred []*request
	// calls are in flight, and paused ones stay so until every saga has ended.
	calls, paused []*request
	mail          []letter
}

// request is a command or a call.
type request struct {
	*effect
	key, undoes string
	stream      string
	call        int
	// until is a command's expiry, or when the saga may take a call to have ended.
	until  time.Time
	engine *engine
	// mute means that the caller will hear no more of it.
	mute bool
}

type letter struct {
	to *saga
	flow.Message
}

func (c *request) result(outcome flow.Event) letter {
	return letter{c.saga, flow.Message{Subject: flow.Result, Name: c.address, Call: c.call, Undo: c.undoes != "", Outcome: outcome}}
}

func (c *request) reply(outcome flow.Event) letter {
	return letter{c.saga, flow.Message{Subject: flow.Reply, Name: c.key, Outcome: outcome}}
}

// putOff is the answer of a participant that will reply later.
const putOff flow.Event = "deferred"

// serve is one move of saga.Participant.
func (w *world) serve() bool {
	some := schedule.Pick(w.Run, w.commands)
	if some == nil {
		return false
	}
	i := slices.IndexFunc(w.commands, func(c *request) bool { return c.saga == some.saga && c.stream == some.stream })
	c := w.commands[i]
	w.commands = slices.Delete(w.commands, i, i+1)
	if c.answers == nil {
		c.answers = map[string]flow.Event{}
	}
	answer := c.answers[c.key]
	switch {
	case answer != "":
		w.Saw("the participant has had the command of %v before", c.effect)
	case !c.until.IsZero() && w.now.After(c.until):
		w.Saw("the command of %v has expired", c.effect)
		return true
	case c.undoes != "" && (c.answers[c.undoes] == "" || c.answers[c.undoes] == flow.Refused):
		w.Saw("the participant has nothing to undo for %v", c.effect)
		answer = flow.Skipped
	default:
		if answer = w.draw(flow.Refused, putOff); answer == flow.Refused {
			w.Saw("the participant refuses the command of %v", c.effect)
			break
		}
		w.Saw("the participant carries out the command of %v", c.effect)
		if c.once(c.undoes != ""); answer == putOff {
			w.deferred = append(w.deferred, c)
		}
	}
	if c.answers[c.key] = answer; answer != putOff {
		w.mail = append(w.mail, c.reply(answer))
	}
	return true
}

func (w *world) replyLate() bool {
	c, ok := schedule.Take(w.Run, &w.deferred)
	if ok && (c.undoes != "" || !c.undone) {
		w.Saw("the participant gives the reply to %v that it had put off", c.effect)
		c.answers[c.key], w.mail = flow.Done, append(w.mail, c.reply(flow.Done))
	}
	return ok
}

// land is one move of a service that honours idempotency keys, and whose undo leaves no trace where it finds nothing.
func (w *world) land() bool {
	c, ok := schedule.Take(w.Run, &w.calls)
	if !ok {
		return false
	}
	outcome, undo := w.draw(flow.Refused, flow.Failed, flow.TimedOut, putOff), c.undoes != ""
	switch {
	case c.mute && !w.latest.Before(c.until): // Nothing can be done about a request that lingers unseen for ever.
		return true
	case outcome == putOff:
		w.Saw("a call of %v is paused", c.effect)
		w.paused = append(w.paused, c)
		return true
	case outcome == flow.TimedOut && !c.mute:
		w.Saw("a call of %v times out, and is still on its way", c.effect)
		c.mute, w.calls, w.mail = true, append(w.calls, c), append(w.mail, c.result(outcome))
		return true
	case slices.Contains(c.declined, c.key): // The service repeats its answer, and does nothing.
	case outcome != flow.Done && (undo || !c.applied):
		w.Saw("the service turns down a call of %v", c.effect)
	case undo:
		w.Saw("the service undoes %v", c.effect)
		c.undone = c.applied
	default:
		w.Saw("the service carries out %v", c.effect)
		c.applied, outcome = true, flow.Done
	}
	if !c.mute {
		w.mail = append(w.mail, c.result(outcome))
	}
	return true
}

func (w *world) deliver() bool {
	l, ok := schedule.Take(w.Run, &w.mail)
	if !ok {
		return false
	}
	if l.to.post(l.Message) {
		w.Saw("%v is posted %v", l.to, (*message)(&l.to.inbox[len(l.to.inbox)-1]))
	} else {
		w.Saw("%v has ended, and takes no answer", l.to)
	}
	if l.Subject == flow.Reply && w.unlucky() {
		w.Saw("the reply will come again")
		w.mail = append(w.mail, l)
	}
	return true
}

// message prints a reply or a result.
type message flow.Message

func (m *message) String() string {
	return "the " + string(m.Subject) + " " + string(m.Outcome) + " to " + m.Name
}
