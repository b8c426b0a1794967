package admin

import (
	"fmt"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/shell"
)

// Finding is something that is amiss, and what to do about it.
type Finding struct {
	// Code names the kind of trouble, for programs.
	Code string `json:"code"`
	What string `json:"what"`
	Do   string `json:"do"`
}

// stuckAfter is how long an event may wait before that alone is a problem.
const stuckAfter = 30 * time.Second

func (a *Admin) noRelay() Finding {
	return Finding{"no_relay", "no relay is alive, so nothing is published", a.command("relay")}
}

func (a *Admin) checkRelays(relays []Relay) []Finding {
	found := []Finding{}
	if len(relays) == 0 {
		found = append(found, a.noRelay())
	}
	for _, relay := range relays {
		if relay.Stalled {
			found = append(found, Finding{
				"relay_stalled", "the broker confirms nothing to relay " + relay.ID, "read that relay's log, and run " + a.command("doctor") + " with its settings",
			})
		}
	}
	return append(found, a.checkMappings(relays)...)
}

func (a *Admin) problems(s *Status) []Finding {
	found := append(a.checkRelays(s.Relays), checkSlots(s.Slots)...)
	for _, held := range []struct {
		reason cursor.Reason
		by     string
	}{
		{cursor.DeadLetter, "a dead letter"},
		{cursor.Refused, "an event that the broker refuses"},
		{cursor.Unavailable, "a broker or topic that is unavailable"},
		{cursor.Gap, "a version that has not been committed"},
	} {
		if n := s.HeldBy[held.reason]; n > 0 {
			found = append(found, Finding{
				string(held.reason), fmt.Sprintf("%s held by %s", count(n, "aggregate"), held.by),
				a.command("holds", "list", "--cause", string(held.reason)),
			})
		}
	}
	if waited := seconds(s.OldestSeconds); waited > stuckAfter {
		found = append(found, Finding{"lag", fmt.Sprintf("the oldest event has waited %v", waited), a.command("doctor")})
	}
	report := func(n int64, code, noun, what string, command ...string) {
		if n > 0 {
			found = append(found, Finding{code, count(n, noun) + " " + what, a.command(command...)})
		}
	}
	for _, c := range s.Consumers {
		who := "--consumer=" + c.Name
		report(c.Failed, "parked_failed", "event", "on which consumer "+c.Name+" fails", "parked", "list", who)
		report(c.Forks, "parked_fork", "event", "of a forked history at consumer "+c.Name, "parked", "list", who)
		report(c.Gaps, "parked_gap", "event", "waiting for an earlier one at consumer "+c.Name, "parked", "list", who)
		report(c.SetAside, "set_aside", "record", "that consumer "+c.Name+" could not read as an event", "set-aside", "list", who)
	}
	for _, c := range s.Sagas {
		which := "--definition=" + c.Definition
		report(int64(c.Stuck), "saga_stuck", "saga", "of "+c.Definition+" stuck", "sagas", "list", "--status", "stuck", which)
		report(int64(c.Overdue), "saga_overdue", "saga", "of "+c.Definition+" that no engine is advancing", "sagas", "list", which)
	}
	return found
}

func seconds(s float64) time.Duration { return time.Duration(s) * time.Second }

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// command returns a command line that is safe to paste into a shell.
func (a *Admin) command(words ...string) string { return shell.Command(a.db.Schema, words...) }
