package main

import (
	"regexp"
	"strings"
	"testing"
)

// It runs alone. Beside the demos' processes it can starve the broker that they all share.
func TestLabMeasuresWhatEachDesignLoses(t *testing.T) {
	opts := options{orders: 100, runs: 4, seed: 1}
	s := openStage(t)
	benches, err := setUpBenches(t.Context(), s, 2)
	must(t, err)
	for _, design := range designs {
		trials, err := measure(t.Context(), s, benches, design, opts)
		must(t, err)
		for run, got := range trials {
			var writerCrashes, fatalEvents int
			for _, p := range inventPurchases(opts, run) {
				if p.crashesWriter {
					writerCrashes++
				}
				if p.crashesRelay {
					fatalEvents++
				}
			}
			ok := got.Committed == opts.orders && got.Phantom == 0 && got.writerCrashes == writerCrashes && writerCrashes > 0
			if design.relay == nil {
				ok = ok && got.Lost == writerCrashes // It may have duplicates too: it sends again what a slow broker has not confirmed.
			} else {
				ok = ok && got.Lost == 0 && got.relayCrashes == fatalEvents && got.Duplicated >= fatalEvents && fatalEvents > 0
			}
			if !ok || design.ordered && got.Reordered > 0 {
				t.Errorf("%s, run %d, with %d writer crashes and %d fatal events planned, %d and %d seen: %v",
					design.name, run, writerCrashes, fatalEvents, got.writerCrashes, got.relayCrashes, got.Report)
			}
		}
	}
}

func TestLabPrintsARowForEachDesign(t *testing.T) {
	t.Parallel()
	opts := options{orders: 50, runs: 1, seed: 2}
	s := openStage(t)
	var out strings.Builder
	s.Out = &out
	must(t, runLab(t.Context(), s, opts))
	rows := regexp.MustCompile(`(?m)^dual write +[1-9].*\nSKIP LOCKED outbox +0 \(0\) .*\ninorder +0 \(0\) +\d+ \(\d+\) +0 \(0\) `)
	if !rows.MatchString(out.String()) {
		t.Errorf("output does not match %s:\n%s", rows, &out)
	}
}

func TestMedianOfAnEvenNumberOfRunsIsBetweenTheMiddleTwo(t *testing.T) {
	t.Parallel()
	trials := []trial{{relayCrashes: 40}, {relayCrashes: 1}, {relayCrashes: 5}, {relayCrashes: 2}}
	if median, worst := summarize(trials, func(t trial) int { return t.relayCrashes }); median != 3.5 || worst != 40 {
		t.Errorf("median %v and worst %d, want 3.5 and 40", median, worst)
	}
}
