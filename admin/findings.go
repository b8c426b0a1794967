package admin

import (
	"fmt"
	"time"

	"github.com/inorder/inorder/cursor"
)

// stuckAfter is how long an event may wait before that alone is a problem.
const stuckAfter = 30 * time.Second

func (a *Admin) problems(s *Status) []Finding {
	found := checkSlots(s.Slots)
	if !s.OnlyConsumes || len(s.Relays) > 0 {
		found = append(a.checkRelays(s.Relays), found...)
	}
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
	for _, c := range s.Consumers {
		found = append(found, a.ConsumerProblems(c)...)
	}
	return append(found, a.sagaFindings(s)...)
}
