package admin

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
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

func (a *Admin) problems(s *Status) []Finding {
	found := []Finding{}
	if len(s.Relays) == 0 {
		found = append(found, Finding{"no_relay", "no relay is alive, so nothing is published", a.command("relay")})
	}
	for _, relay := range s.Relays {
		if relay.Stalled {
			found = append(found, Finding{"relay_stalled", "the broker confirms nothing to relay " + relay.ID, a.command("doctor")})
		}
	}
	found = append(found, a.checkMappings(s.Relays)...)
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
func (a *Admin) command(words ...string) string {
	line := "inorder"
	if name := a.db.Schema.Name(); name != pg.DefaultSchema {
		line += " --schema=" + shellQuote(name)
	}
	return line + " " + strings.Join(column(words, shellQuote), " ")
}

var plainWord = regexp.MustCompile(`^[a-zA-Z0-9_.,:/@+-][a-zA-Z0-9_.,:/@+=-]*$`)

func shellQuote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
