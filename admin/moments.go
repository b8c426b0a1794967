package admin

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga"
)

// MomentKind is a kind of [Moment].
type MomentKind string

// The kinds of moment.
const (
	EventMoment   MomentKind = "event"
	CommandMoment MomentKind = "command" // it was sent from here, or taken here
	ReplyMoment   MomentKind = "reply"
	StepMoment    MomentKind = "step"
	SignalMoment  MomentKind = "signal"
	HeldMoment    MomentKind = "held"
	ParkedMoment  MomentKind = "parked"
	FailureMoment MomentKind = "failure" // a participant failed on a command that it no longer tries
)

// Moment is one line of a [Timeline].
type Moment struct {
	At   time.Time  `json:"at"`
	Kind MomentKind `json:"kind"`
	What string     `json:"what"`
	// State says of an event whether it is published, what holds it, and which consumers have had it.
	State string `json:"state,omitempty"`
	Error string `json:"error,omitempty"`
	// Subject is the aggregate that it belongs to, if any.
	Subject Subject `json:"subject,omitzero"`
	// Event is set if it is the appending of one.
	Event *Event `json:"event,omitempty"`
}

// name is what a timeline calls the aggregate. A stream's id would say nothing to people.
func (in Inspection) name() string {
	if in.Saga != "" {
		switch kindOf(in.Aggregate()) {
		case CommandMoment:
			return "commands to " + strings.TrimSuffix(in.AggregateType, commandsSuffix)
		case ReplyMoment:
			_, participant, _ := strings.Cut(in.AggregateID, "/")
			return "replies from " + participant
		default:
		}
	}
	return in.Aggregate().String()
}

func (in Inspection) moments() (all []Moment) {
	subject, kind := Subject(in.Aggregate()), EventMoment
	if in.Saga != "" {
		kind = kindOf(in.Aggregate())
	}
	for _, e := range in.Events {
		what := fmt.Sprintf("%s appended as version %d of %s", e.Type, e.Version, in.name())
		if e.Erased {
			what = fmt.Sprintf("version %d of %s appended", e.Version, in.name())
		}
		all = append(all, Moment{At: e.CreatedAt, Kind: kind, What: what, State: in.stateOf(e), Subject: subject, Event: &e})
	}
	if h := in.Hold; h != nil && h.Reason != cursor.Behind {
		what := fmt.Sprintf("the relay holds version %d of %s (%s)", h.Version, in.name(), h.Reason)
		all = append(all, Moment{At: h.Since, Kind: HeldMoment, What: what, Error: h.LastError, Subject: subject})
	}
	for _, p := range in.Parked {
		what := fmt.Sprintf("%s parked %s, version %d of %s (%s)", p.Consumer, p.EventType, p.Version, in.name(), p.Cause)
		all = append(all, Moment{At: p.Since, Kind: ParkedMoment, What: what, Error: p.LastError, Subject: subject})
	}
	return all
}

func (in Inspection) stateOf(e Event) string {
	switch h := in.Hold; {
	case e.Published:
	case h == nil || h.Reason == cursor.Behind:
		return "waits for a relay"
	case h.Version == e.Version:
		return "held: " + string(h.Reason)
	default:
		return fmt.Sprintf("held behind version %d: %s", h.Version, h.Reason)
	}
	states := []string{"published within " + roundedUp(e.PublishedBy.Sub(e.CreatedAt)).String()}
	if e.Erased {
		states[0] += ", and since erased"
	} else if e.Skipped {
		states[0] = "skipped; a marker was " + states[0]
	}
	for _, s := range in.Consumers {
		state := "has not had it"
		switch p := in.parkedBy(s.Consumer); {
		case p != nil && p.EventID == e.ID:
			state = "has parked it"
		case e.Version < s.FirstVersion:
			state = "began after it"
		case e.Version < s.NextVersion:
			state = "is past it"
		case p != nil && e.Version > p.Version:
			state = fmt.Sprint("is stuck at version ", min(p.Expected, p.Version))
		}
		states = append(states, s.Consumer+" "+state)
	}
	return strings.Join(states, "; ")
}

func roundedUp(d time.Duration) time.Duration {
	if d > time.Minute {
		return d.Truncate(time.Second) + time.Second
	}
	return d.Truncate(time.Millisecond) + time.Millisecond
}

func sagaMoments(info saga.Info, history []saga.Entry) []Moment {
	all := []Moment{{At: info.StartedAt, Kind: StepMoment, What: "saga " + info.Definition + " started"}}
	for _, entry := range history {
		kind := StepMoment
		if entry.Event == saga.Signalled || entry.Event == saga.SignalUnused {
			kind = SignalMoment
		}
		all = append(all, Moment{At: entry.At, Kind: kind, What: entry.String()})
	}
	if !info.FinishedAt.IsZero() {
		at := info.FinishedAt
		if last := all[len(all)-1].At; last.After(at) {
			at = last
		}
		what := "saga " + string(info.Status)
		if info.Erased {
			what += "; its history has been erased"
		}
		all = append(all, Moment{At: at, Kind: StepMoment, What: what})
	}
	return all
}

func takenMoment(c store.TakenCommand) Moment {
	var reply struct{ Reason string }
	_ = json.Unmarshal([]byte(c.Refusal), &reply) // It is empty unless the command was refused.
	return Moment{
		At: c.ReceivedAt, Kind: CommandMoment, What: fmt.Sprintf("%s took %s", c.Participant, c.Name), State: c.Status, Error: reply.Reason,
		Subject: Subject{c.Participant + commandsSuffix, c.Instance},
	}
}

// failureMoments leaves out the commands that are still parked, which their streams tell of.
func failureMoments(failures []saga.CommandFailure) (all []Moment) {
	for _, f := range failures {
		if !f.Retrying {
			what := fmt.Sprintf("%s failed %s on %s", f.Participant, count(int64(f.Attempts), "time"), f.Command)
			all = append(all, Moment{At: f.Since, Kind: FailureMoment, What: what, State: "since done, expired or skipped", Error: f.LastError})
		}
	}
	return all
}
