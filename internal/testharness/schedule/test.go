package schedule

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var seeds = flag.String("seeds", "", "the seeds to simulate, as FIRST-LAST; or one, to print its story")

const (
	// usualSeeds are played unless others are asked for.
	usualSeeds = 20_000
	// The race detector makes a run ten times as dear, and has nothing to find on one thread.
	seedsUnderRace = 1000
	// Work that never ends has a long story, which is told whole only if its seed is asked for.
	maxLines    = 100
	maxFailures = 100
)

// Test plays its share of the seeds, and tells the story of the first failure of each kind. With
// the usual seeds it also checks that every line that a story can have has occurred.
func (s *Simulation[W]) Test(t *testing.T) {
	t.Helper()
	first, last, r := uint64(0), uint64(usualSeeds-1), &Run{}
	switch {
	case *seeds != "":
		first, last = parseSeeds(t)
	case underRace():
		last = seedsUnderRace - 1
	case !s.Partial:
		r.counts = map[string]int{}
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // The heap is tiny, so the default collects all the time.

	played, failures, told, began := 0, 0, map[string]bool{}, time.Now()
	for seed := first; seed <= last && failures < maxFailures; seed++ {
		if !s.has(seed) {
			continue
		}
		played++
		if _, failed := s.play(r, seed, nil); failed != nil {
			if failures++; !told[failed.kind] {
				told[failed.kind] = true
				story, _ := s.Story(seed)
				if first < last && len(story) > maxLines {
					story = slices.Replace(story, maxLines/2, len(story)-maxLines/2, "…")
				}
				t.Errorf("seed %d fails; -seeds %[1]d replays it. Its shortest story:\n%s", seed, strings.Join(story, "\n"))
			}
		} else if first == last {
			story, _ := s.Story(seed)
			t.Logf("the story of seed %d:\n%s", seed, strings.Join(story, "\n"))
		}
	}
	t.Logf("%d schedules in %v, of which %d failed", played, time.Since(began).Round(time.Millisecond), failures)
	if r.counts != nil && failures == 0 {
		for _, line := range slices.Concat(linesInSource(t), s.Expected) {
			if t.Logf("%9d  %s", r.counts[line], line); r.counts[line] == 0 {
				t.Errorf("no schedule had %q", line)
			}
		}
	}
}

func parseSeeds(t *testing.T) (first, last uint64) {
	t.Helper()
	from, to, isRange := strings.Cut(*seeds, "-")
	if !isRange {
		to = from
	}
	const seedBits = 44 // The rest of a word numbers the steps.
	first, errFirst := strconv.ParseUint(strings.TrimSpace(from), 10, seedBits)
	last, errLast := strconv.ParseUint(strings.TrimSpace(to), 10, seedBits)
	if errFirst != nil || errLast != nil || last < first {
		t.Fatalf("-seeds is %q; it must be a number or a rising range, as in 0-999999", *seeds)
	}
	return first, last
}

func underRace() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var sawCall = regexp.MustCompile(`\.Saw\("([^"]+)"`)

// linesInSource finds the formats in the package under test, so that no list of them can fall behind.
func linesInSource(t *testing.T) (lines []string) {
	t.Helper()
	files, _ := filepath.Glob("*.go") // The pattern is well formed.
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, call := range sawCall.FindAllSubmatch(source, -1) {
			lines = append(lines, string(call[1]))
		}
	}
	if len(lines) == 0 {
		t.Fatal("the simulation's source is not in the working directory")
	}
	return lines
}

// TestReplay checks that a seed always tells the same story. Go varies the order of maps from
// one walk to the next, so a decision that followed it would show here.
func (s *Simulation[W]) TestReplay(t *testing.T) {
	t.Helper()
	for seed, played := uint64(0), 0; played < 200; seed++ {
		if !s.has(seed) {
			continue
		}
		played++
		silent, once, again := &Run{}, &Run{story: []string{}}, &Run{story: []string{}}
		for _, r := range []*Run{silent, once, again} {
			_, _ = s.play(r, seed, nil) // Test reports failures.
		}
		if len(once.story) == 0 || !slices.Equal(once.story, again.story) || silent.state != once.state {
			t.Fatalf("seed %d does not replay:\n%s\n\nand then:\n%s", seed, strings.Join(once.story, "\n"), strings.Join(again.story, "\n"))
		}
	}
}
