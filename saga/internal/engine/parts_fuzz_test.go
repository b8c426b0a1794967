package engine

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness/fuzztest"
	"github.com/inorder/inorder/saga/internal/flow"
)

func FuzzStoredProgress(f *testing.F) {
	steps := []*flow.Step{
		{Name: "each", Kind: flow.Each, Branches: [][]*flow.Step{{{Name: "a", Kind: flow.Remote}}}},
		{Name: "both", Kind: flow.Parallel, Branches: [][]*flow.Step{{{Name: "b", Kind: flow.Local}}, {{Name: "c", Kind: flow.Wait}}}},
		{Name: "amend", Kind: flow.Amend},
	}
	const open, branch = `{"steps":[{"step":"each","phase":"open"}]}`, `{"steps":[{"step":"a[0]","phase":"waiting","due":"2030-01-01T00:00:00Z"}]}`
	f.Add(open, branch, `{"n": 9007199254740993}`, `["{}"]`)
	f.Add(`{"steps":[{"step":"each","branches":[`+strings.Repeat(`{"item":1},`, maxInlineBranches)+`{}]},{"step":"both","branches":[{},{}]}]}`, "", "", "")
	f.Add(`{"aside":{"step":"amend[0]","answer":1},"signals":[{"subject":"signal","body":[]}],"cause":{"event":"failed"}}`, "", "", "")
	f.Add(`{"steps":[null]}`, "", "", "")
	f.Add(`{"steps":[{"step":"each","branches":[null]}]}`, "", "", "")
	f.Add(`{"aside":{"step":"amend[0]","branches":[null]}}`, "", "", "")
	f.Add(open, `{"steps":[null]}`, "", "")
	f.Add(open, open, "", "") // A branch that holds itself.
	f.Add(open, branch, "{", "7")
	f.Fuzz(func(t *testing.T, inRow, branch, item, inbox string) {
		parts := map[string]string{}
		for name, body := range map[string]string{store.BranchPart + "each 0": branch, itemPart + "each 0": item, store.InboxPart + "1": inbox} {
			if body != "" {
				parts[name] = body
			}
		}
		var stored *storedProgress
		var err error
		fuzztest.Bounded(t, len(inRow+branch+item+inbox), func() {
			if damaged, err := DecodeProgress(inRow, parts); err != nil && slices.Contains(slices.Collect(damaged.All()), nil) {
				t.Fatal("what is left of damaged progress cannot be walked")
			}
			if stored, _, err = decodeProgress(inRow, parts); err == nil {
				_, err = flow.Load(steps, *stored.Progress, "instance", time.Time{})
			}
		})
		if err != nil || item != "" && !json.Valid([]byte(item)) { // An element is checked against its type, later.
			return
		}
		want, err := json.Marshal(stored.Progress)
		if err != nil && strings.Contains(err.Error(), "Time.MarshalJSON") {
			return // Go reads a few times that it will not write. Saving fails, and says so.
		}

		var update store.SagaUpdate
		changed, errEncode := stored.encode(&update)
		if err != nil || errEncode != nil {
			t.Fatalf("what was read cannot be saved: %v, %v", err, errEncode)
		}
		saved := maps.Clone(parts)
		for i, name := range changed.names {
			if delete(saved, name); changed.bodies[i] != nil {
				saved[name] = *changed.bodies[i]
			}
		}
		again, err := DecodeProgress(update.Progress, saved)
		if got, _ := json.Marshal(again); err != nil || string(got) != string(want) {
			t.Fatalf("%s came back as %s, %v", want, got, err)
		}
	})
}
