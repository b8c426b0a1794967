package admin

import (
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/shell"
	"github.com/inorder/inorder/internal/store"
)

// ConsumerProblems returns those of the status's problems that are one consumer's.
func (a *Admin) ConsumerProblems(c Consumer) []Finding {
	found := []Finding{}
	// Only a migration registers a consumer with no type.
	if len(c.Topics)+len(c.Types) == 0 {
		found = append(found, NewFinding("consumer_absent", "consumer "+c.Name+" has not run since the schema was upgraded",
			a.runFor(c.Name, "start it or, if it is retired, run", "delete")))
	}
	for _, r := range c.Topics {
		found = append(found, a.checkReading(c, r)...)
	}
	for _, loss := range c.Losses {
		found = append(found, a.explainLoss(c.Name, loss))
	}
	found = append(found, a.checkTypes(c)...)
	parked := c.ByCause()
	for _, kind := range []struct {
		cause cursor.Cause
		what  string
	}{
		{cursor.CauseFailed, "on which consumer %s fails"},
		{cursor.CauseFork, "of a forked history at consumer %s"},
		{cursor.CauseConflict, "that a second producer wrote under an aggregate's name, at consumer %s"},
		{cursor.CauseUnhandled, "for which consumer %s has no handler"},
		{cursor.CauseGap, "waiting for an earlier one at consumer %s"},
	} {
		if n := parked[kind.cause]; n > 0 {
			found = append(found, NewFinding("parked_"+string(kind.cause), count(n, "event")+" "+fmt.Sprintf(kind.what, c.Name),
				a.run("", "parked", "list", "--consumer="+c.Name, "--cause="+string(kind.cause))))
		}
	}
	if c.SetAside > 0 {
		found = append(found, NewFinding("set_aside", count(c.SetAside, "record")+" that consumer "+c.Name+" could not read as an event",
			a.run("", "set-aside", "list", "--consumer="+c.Name)))
	}
	return found
}

// runFor advises one of the consumers command's verbs, with its flags.
func (a *Admin) runFor(name, words, verb string, flags ...string) Advice {
	return a.run(words, append(append([]string{"consumers", verb}, flags...), shell.Operands(name)...)...)
}

func (a *Admin) checkReading(c Consumer, r Reading) (found []Finding) {
	report := func(code, what string, advice ...Advice) {
		found = append(found, NewFinding("consumer_"+code, "consumer "+c.Name+" "+what, advice...))
	}
	behind := seconds(r.BehindSeconds)
	switch {
	case r.Replicas == 0:
		retire := a.runFor(c.Name, "start it or, if it is retired, run", "delete")
		if len(c.Topics) > 1 {
			retire = a.runFor(c.Name, "start it or, if it is done with that topic, run", "delete", "--topic="+r.Topic)
		}
		report("absent", fmt.Sprintf("has had no replica on topic %s since %s", r.Topic, r.SeenAt.UTC().Format(time.RFC3339)), retire)
	case r.StalledSeconds > 0:
		report("stalled", fmt.Sprintf("has a replica that has finished no event of topic %s for %v: slow handlers hold all its transactions", r.Topic, seconds(r.StalledSeconds)),
			Advice{Words: "find what its handlers wait for, in its log; a larger pool or a shorter timeout lets the other aggregates go on"})
	case behind > store.BehindAfter && r.Lag == 0:
		report("behind", fmt.Sprintf("is %v behind on topic %s, and has found nothing to read: the topic may not exist, or be out of reach", behind, r.Topic),
			Advice{Words: "its log has the broker's answer; create the topic, or correct the name of the topic or of the handler's aggregate type"})
	case behind > store.BehindAfter:
		report("behind", fmt.Sprintf("is %v behind on topic %s, with %s known to be unread", behind, r.Topic, count(r.Lag, "record")),
			a.runFor(c.Name, "see which partitions move, with", "show"),
			Advice{Words: "if none does, read its log; if all do, add replicas"},
			Advice{Words: "if only some do, see whether a service with another database reads in group " + r.Group + " too, and give it a group of its own"})
	}
	if r.RetentionSeconds > 0 && r.BehindSeconds > r.RetentionSeconds/2 {
		report("retention", fmt.Sprintf("may miss records: it is %v behind on topic %s, which keeps them for %v", behind, r.Topic, seconds(r.RetentionSeconds)),
			Advice{"let it catch up, or keep them for longer with", alterTopic(r.Topic, fmt.Sprint("retention.ms=", (4*behind).Milliseconds()))})
	}
	return found
}

// checkTypes finds the events that were passed over while a handler of their aggregate
// type waited in vain. Only its author can tell a wrong name from a rare event.
func (a *Admin) checkTypes(c Consumer) (found []Finding) {
	for _, passed := range c.Types {
		allIgnored := slices.ContainsFunc(c.Types, func(t ConsumerType) bool {
			return t.AggregateType == passed.AggregateType && t.EventType == "" && t.State == "ignored"
		})
		// A handler that has come since may be the wrong name, corrected. Its earlier events are still missing.
		i := slices.IndexFunc(c.Types, func(t ConsumerType) bool {
			related := t.AggregateType == passed.AggregateType || t.AggregateType == "" && !t.Gone
			return related && t.EventType != "" && t.State == "handled" && !t.Met && t.Gone == (passed.State == "handled")
		})
		if passed.Passed == 0 || passed.State == "ignored" || allIgnored && passed.State == "passed" || i < 0 {
			continue
		}
		unmet, unwanted := c.Types[i], passed
		mend := fmt.Sprintf("if %q is a wrong name, correct it and read those events again: see", unmet.EventType)
		giveUp := fmt.Sprintf("if it is only rare, call Ignore(%q, \"\") in the consumer's code, or run", passed.AggregateType)
		if unmet.Gone {
			mend, giveUp, unwanted = "to read those events again, see", "or, if they are not needed, say so with", unmet
		}
		found = append(found, NewFinding("consumer_passed_over",
			fmt.Sprintf("consumer %s has passed over %s of type %q, and its handler for %q has never had one",
				c.Name, count(passed.Passed, passed.AggregateType+" event"), passed.EventType, unmet.EventType),
			a.runFor(c.Name, mend, "reset", "--dry-run"),
			a.run(giveUp, append([]string{"consumers", "ignore"}, shell.Operands(c.Name, unwanted.AggregateType, unwanted.EventType)...)...)))
	}
	return found
}

func (a *Admin) explainLoss(name string, l Loss) Finding {
	what := map[string]string{
		"expired":         "missed " + count(l.Records, "record") + " that topic " + l.Topic + " deleted before it had read them",
		"truncated":       "may have missed records that topic " + l.Topic + " lost",
		"recreated":       "may have missed records when topic " + l.Topic + " was deleted and made again",
		store.LossByReset: "was reset, and cannot read the earlier records of topic " + l.Topic + " again",
	}[l.Cause]
	return NewFinding("consumer_missed", fmt.Sprintf("consumer %s %s (noticed at %s)", name, what, l.At.UTC().Format(time.RFC3339)),
		a.runVerify(name), a.runFor(name, "or do without them, with", "ignore", "--losses"))
}

// runVerify advises a repair from the outbox. No consumer's database knows where that is.
func (a *Admin) runVerify(name string) Advice {
	return a.run("set INORDER_PRODUCER_URL, and INORDER_PRODUCER_SCHEMA if need be, and fetch what is missing with", "verify", "--consumer="+name, "--repair")
}
