package admin

import (
	"fmt"
	"strconv"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/shell"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga"
)

// ExplainHold says why an aggregate is held, and what to do.
func (a *Admin) ExplainHold(h Hold) Finding {
	f := a.explainHold(h)
	if h.Reason != cursor.Gap {
		f.Error = h.LastError
	}
	return f
}

func (a *Admin) explainHold(h Hold) Finding {
	code, aggregate := string(h.Reason), h.Aggregate()
	switch h.Reason {
	case cursor.DeadLetter, cursor.Refused:
		advice := []Advice{a.runOn(aggregate, "remove the cause, such as the topic's max.message.bytes, and run", "holds", "retry")}
		if h.CanSkip() == nil {
			advice = append(advice, a.runOn(aggregate, "or give the dead letter up with", "holds", "skip"))
		}
		return NewFinding(code, fmt.Sprintf("the broker refused version %d (%s, %d bytes) %s",
			h.Version, h.EventType, h.Bytes, count(int64(h.Attempts), "time")), advice...)
	case cursor.Unavailable:
		return NewFinding(code, fmt.Sprintf("the broker or topic does not take version %d", h.Version),
			a.run("find the cause with", "doctor"), Advice{Words: "the relay keeps trying by itself"})
	case cursor.Gap:
		query := store.SeedQuery(store.Versioned{Aggregate: aggregate, Version: h.Version + h.Missing - 1})
		advice := []Advice{a.run("if numbering began before inorder, run", "seed", "--query", query)}
		if h.CanSkip() == nil {
			advice = append(advice, a.runOn(aggregate, "if the version will never come, run", "holds", "skip"))
		}
		return NewFinding(code, fmt.Sprintf("later events wait for %s, from %d on, that no producer has committed",
			count(h.Missing, "version"), h.Version), advice...)
	default:
		return a.behind()
	}
}

func (a *Admin) behind() Finding {
	return NewFinding("behind", "its events are waiting for a relay to reach them", a.run("if this lasts, run", "status"))
}

// ExplainParked says why a consumer is stuck on an aggregate, and what to do.
func (a *Admin) ExplainParked(p Parked) Finding {
	repair := func(words, verb string) Advice {
		return a.runOn(p.Aggregate(), words, "parked", verb, "--consumer="+p.Consumer)
	}
	finding := func(what string, advice ...Advice) Finding {
		return NewFinding("parked_"+string(p.Cause), "consumer "+p.Consumer+" "+what, advice...)
	}
	switch p.Cause {
	case cursor.CauseFailed:
		f := finding(fmt.Sprintf("failed on version %d", p.Version),
			repair("fix the handler and run", "retry"), repair("or give the event up with", "skip"))
		f.Error = p.LastError
		return f
	case cursor.CauseFork:
		if p.LeftOver {
			return NewFinding("parked_left_over",
				fmt.Sprintf("consumer %s has a version %d left over: it is older than what was applied, and does not fit it", p.Consumer, p.Version),
				repair("discard it with", "skip"),
				repair("only if the producer was restored with its clock behind, follow it instead with", "resolve-fork"))
		}
		return finding(fmt.Sprintf("met another history at version %d, as after a restore of the producer's database", p.Version),
			Advice{Words: "if the consumer may have missed earlier events of that history, republish the aggregate first"},
			repair("correct what the lost events did, then follow the new history with", "resolve-fork"))
	case cursor.CauseUnhandled:
		ignore := append([]string{"consumers", "ignore"}, shell.Operands(p.Consumer, p.AggregateType, p.EventType)...)
		return finding(fmt.Sprintf("has no handler for version %d (%s)", p.Version, p.EventType),
			a.run("deploy a replica that has one, or give the type up with", ignore...))
	case cursor.CauseConflict:
		return finding(fmt.Sprintf("got a version %d from a second producer, whose aggregate has the same type and id", p.Version),
			Advice{Words: "give one producer's aggregates another type or other ids, and append its event again"},
			repair("then discard this one with", "skip"),
			a.runOn(p.Aggregate(), "or, if the second producer has replaced the first, follow it with", "parked", "resolve-fork", "--consumer="+p.Consumer, "--conflicts"))
	default:
		return finding(fmt.Sprintf("has version %d, and is waiting for %d", p.Version, p.Expected),
			a.runVerify(p.Consumer),
			runElsewhere("or, with the producer's DATABASE_URL and INORDER_SCHEMA, run",
				append([]string{"republish", "--from-version", strconv.FormatInt(p.Expected, 10)}, shell.Operands(p.AggregateType, p.AggregateID)...)...),
			repair("or do without, with", "skip"))
	}
}

// ExplainSetAside says what to do about a record that is not an event.
func (a *Admin) ExplainSetAside(r SetAside) Finding {
	f := NewFinding("set_aside", "consumer "+r.Consumer+" could not read a record of topic "+r.Topic+" as an event",
		a.run("find who writes such records, and delete this one with", "set-aside", "discard", "--consumer="+r.Consumer, strconv.FormatInt(r.ID, 10)))
	f.Error = r.Reason
	return f
}

// ExplainSaga says why a saga cannot go on, and what to do. It returns nothing for one that can.
func (a *Admin) ExplainSaga(info saga.Info) (found []Finding) {
	if info.Problem != "" && info.FinishedAt.IsZero() {
		found = append(found, a.blocked(info))
	}
	for _, step := range info.Active {
		if !step.Stuck {
			continue
		}
		name := step.Step
		if step.Undo {
			name = "undo " + name
		}
		f := NewFinding("saga_stuck", fmt.Sprintf("no attempts are left for %s, in %s", name, info.Definition),
			a.run("remove the cause, and run", append([]string{"sagas", "resume"}, shell.Operands(info.ID)...)...),
			a.run("or do it by hand, and say so with", append([]string{"sagas", "mark-done", "--note=done by hand"}, shell.Operands(info.ID, step.Step)...)...))
		f.Error = step.LastError
		found = append(found, f)
	}
	return found
}

func (a *Admin) blocked(info saga.Info) Finding {
	f := NewFinding("saga_blocked", "the running engines do not know this shape of "+info.Definition+", or cannot read or save the saga",
		a.run("deploy code that can run it, or end it where it stands with",
			append([]string{"sagas", "terminate", "--note=no engine can run it"}, shell.Operands(info.ID)...)...))
	f.Error = info.Problem
	return f
}

func explainWait(id string, wait saga.Awaited) Finding {
	return NewFinding("saga_waits", wait.String(),
		runElsewhere("if this lasts, take the DATABASE_URL and INORDER_SCHEMA of "+wait.Participant+", and run", append([]string{"inspect"}, shell.Operands(id)...)...),
		runElsewhere("if the command has not come there, run", "status"))
}
