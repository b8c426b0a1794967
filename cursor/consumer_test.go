package cursor_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/outbox"
)

// arrive reads a line such as "b3 after a2 at 9 failed": version 3 of history b, whose
// predecessor is a2, created at second 9. By default it follows its own history, at its version's second.
func arrive(line string) cursor.Arrival {
	words := strings.Fields(line)
	e := &outbox.Event{ID: words[0]}
	history := words[0][:1]
	_, _ = fmt.Sscan(words[0][1:], &e.Version)
	second := e.Version
	if e.Version > 1 {
		e.PreviousID = fmt.Sprint(history, e.Version-1)
	}
	in := cursor.Arrival{Event: e, Live: true, Handled: true}
	for i, word := range words {
		switch word {
		case "after":
			e.PreviousID = strings.Trim(words[i+1], "?")
		case "at":
			_, _ = fmt.Sscan(words[i+1], &second)
		case "from":
			e.Outbox = words[i+1]
		case "marker":
			e.Type, in.Handled, in.Owed = outbox.Skipped, false, true
		case "unhandled":
			in.Handled = false
		case "owed":
			in.Owed = true
		case "failed":
			in.Failed = true
		case "claimed":
			in.Live, in.Claimed = false, true
		case "parked":
			in.Parked = true
		case "shelved":
			in.Parked, in.Shelved = true, true
		case "adopted":
			in.Parked, in.Adopted = true, true
		case "disputed":
			in.Parked, in.Disputed = true, true
		case "retried":
			in.Attempts = 1
		}
	}
	e.CreatedAt = time.Unix(second, 0)
	return in
}

func TestWhatAConsumerDoesWithEachEvent(t *testing.T) {
	for name, story := range map[string]struct {
		start cursor.Start
		lines []string
	}{
		"in order, once each": {lines: []string{"a1: apply", "a1: drop", "a3: gap", "a2: apply", "a3 claimed parked: apply", "a1: drop"}},
		"a failure waits for its retry": {lines: []string{
			"a1 failed: failed", "a1 parked retried: leave", "a1 claimed parked retried: apply", "a1 claimed: drop",
		}},
		"only what nobody is owed passes": {lines: []string{
			"a1 unhandled: pass", "a2 marker: pass", "a3 unhandled owed: unhandled", "a3 claimed parked unhandled: pass",
		}},
		"a restored producer forks": {lines: []string{
			"a1: apply", "a2: apply", "a3: apply", "b2 after a1 at 9: fork", "b3 at 2: fork", "b4: fork", "a4: apply",
		}},
		"after a fork is resolved, the old history is a duplicate": {lines: []string{
			"a1: apply", "a2: apply", "a3: apply", "resolve from 2", "a2: drop", "b2 after a1 at 9: apply", "a2: drop", "a3: drop", "b3 at 10: apply",
		}},
		"the new history is applied even if its clock is behind": {lines: []string{
			"a1: apply", "a2 at 9: apply", "resolve from 2", "b2 after a1 claimed adopted: apply", "b3: apply",
		}},
		"a parked event is not thrown away for its age alone": {lines: []string{
			"a1 at 9 from x: apply", "resolve from 1", "b1 from y claimed adopted: apply", "b2 after ? from y claimed shelved: fork",
			"resolve from 2", "b2 after ? from y claimed adopted: apply",
		}},
		"a copy without its previous id does not settle a fork": {lines: []string{
			"a1: apply", "b2 after b1: fork", "b2 after ? disputed: fork",
		}},
		"a late marker is no fork": {lines: []string{"a1: apply", "a2: apply", "b1 marker at 9: drop", "b1 at 9: fork"}},
		"a shelved event may be a duplicate, and a parked one may not": {lines: []string{
			"a1: apply", "a2: apply", "a1 claimed shelved: drop", "b1 claimed parked: fork",
		}},
		"two outboxes never pass for one": {lines: []string{
			"a1 from x: apply", "a2 from x: apply", "b1 from y: conflict", "b3 from y: conflict", "a1: drop",
		}},
		"a producer may move":                         {lines: []string{"a1 from x: apply", "b2 after ? from y: apply", "a1 from x: drop", "a2 from x: conflict"}},
		"from the first seen":                         {cursor.Start{FirstSeen: true}, []string{"a5: apply", "a4: drop", "a7: gap"}},
		"a claim is not the first seen":               {cursor.Start{FirstSeen: true}, []string{"a5 claimed shelved: gap"}},
		"from a time":                                 {cursor.Start{At: time.Unix(6, 0)}, []string{"a5 unhandled owed: pass", "a6: apply", "a4: drop"}},
		"from a time, an overtaken event is not lost": {cursor.Start{At: time.Unix(2, 0)}, []string{"a4: apply", "a2: fork", "a1: drop"}},
	} {
		var at cursor.Applied
		var told []string
		for _, line := range story.lines {
			if _, err := fmt.Sscanf(line, "resolve from %d", &at.Next); err == nil {
				at.LastID, at.AbandonedAt, told = "", at.LatestAt, append(told, line)
				continue
			}
			arrival, _, _ := strings.Cut(line, ":")
			judgement, cause := at.Take(arrive(arrival), story.start)
			words := map[cursor.Judgement]string{
				cursor.Apply: "apply", cursor.Pass: "pass", cursor.Drop: "drop", cursor.Leave: "leave", cursor.Park: string(cause),
			}
			told = append(told, arrival+": "+words[judgement])
		}
		if diff := cmp.Diff(story.lines, told); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestACursorRemembersWhereAForkCouldNotShow(t *testing.T) {
	for story, want := range map[string]int64{
		"a1 from x, a2 from x":                    0,
		"a1 from x, b2 after ? from x, b3 from x": 1,
		"a1 from x, a2 from x, b3 after ? from y": 2,
		"a1 from x, a2 after ? from x failed":     0,
		"a1 from x, b3 after ? from x":            0,
		"a1, a2 after ?":                          0,
	} {
		var at cursor.Applied
		for line := range strings.SplitSeq(story, ", ") {
			at.Take(arrive(line), cursor.Start{})
		}
		if at.Uncompared != want {
			t.Errorf("after %s, version %d is uncompared, and not %d", story, at.Uncompared, want)
		}
	}
}
