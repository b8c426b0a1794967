package admin

import (
	"fmt"
	"time"

	"github.com/inorder/inorder/cursor"
)

// stuckAfter is how long an event may wait before that alone is a problem.
const stuckAfter = 30 * time.Second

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
			found = append(found, NewFinding(string(held.reason), fmt.Sprintf("%s held by %s", count(n, "aggregate"), held.by),
				a.run("", "holds", "list", "--cause", string(held.reason))))
		}
	}
	if waited := seconds(s.OldestSeconds); waited > stuckAfter {
		found = append(found, NewFinding("lag", fmt.Sprintf("the oldest event has waited %v", waited), a.run("", "doctor")))
	}
	report := func(n int64, code, noun, what string, command ...string) {
		if n > 0 {
			found = append(found, NewFinding(code, count(n, noun)+" "+what, a.run("", command...)))
		}
	}
	for _, c := range s.Consumers {
		who := "--consumer=" + c.Name
		report(c.Failed, "parked_failed", "event", "on which consumer "+c.Name+" fails", "parked", "list", who)
		report(c.Forks, "parked_fork", "event", "of a forked history at consumer "+c.Name, "parked", "list", who)
		report(c.Gaps, "parked_gap", "event", "waiting for an earlier one at consumer "+c.Name, "parked", "list", who)
		report(c.SetAside, "set_aside", "record", "that consumer "+c.Name+" could not read as an event", "set-aside", "list", who)
	}
	return append(found, a.sagaFindings(s)...)
}
