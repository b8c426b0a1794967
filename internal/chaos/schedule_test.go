package main

import (
	"fmt"
	"testing"
	"time"
)

func TestScheduleFollowsFromTheSeed(t *testing.T) {
	t.Parallel()
	plan := func(seed uint64) (text string) {
		faults, _ := schedule(seed, 50)
		for _, f := range faults {
			text += fmt.Sprintln(f, f.at, f.pick)
		}
		return text
	}
	if first, again, other := plan(1), plan(1), plan(2); first != again || first == other {
		t.Errorf("seed 1:\n%s\nseed 1 again:\n%s\nseed 2:\n%s", first, again, other)
	}
}

func TestShortSchedulesHaveEveryFamilyAndLongOnesEveryKind(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		short, _ := schedule(seed, 24)
		long, _ := schedule(seed, 200)
		families, names, busyUntil := map[string]bool{}, map[string]bool{}, map[target]time.Duration{}
		for _, f := range short {
			families[f.kind.family] = true
		}
		for _, f := range long {
			if f.at < busyUntil[f.target] {
				t.Fatalf("seed %d: %s hits a busy target", seed, f)
			}
			names[f.kind.name], busyUntil[f.target] = true, f.end()
		}
		for _, k := range kinds() {
			if !families[k.family] || !names[k.name] {
				t.Fatalf("seed %d: %s is left out", seed, k.name)
			}
		}
	}
}
