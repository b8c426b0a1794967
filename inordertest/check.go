package inordertest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/outbox"
)

// A Report counts events. Any count from Lost on is a broken promise.
type Report struct {
	Committed  int
	Duplicated int // further appearances in the broker, which a crash may cause

	Lost      int // committed, never published
	Phantom   int // published or applied, never committed
	Reordered int // first published after a later version
	Overtaken int // sent before the version below it was confirmed

	MissingEffects   int // committed, not applied by a consumer that should have
	DoubleEffects    int // applied again
	ReorderedEffects int // first applied after a later version
}

// String lists the counts on one line.
func (r Report) String() string {
	return fmt.Sprintf("%d committed, %d duplicated, %d lost, %d phantom, %d reordered, %d overtaken; "+
		"effects: %d missing, %d double, %d reordered", r.Committed, r.Duplicated, r.Lost, r.Phantom, r.Reordered,
		r.Overtaken, r.MissingEffects, r.DoubleEffects, r.ReorderedEffects)
}

// Check judges the history so far. If a promise was broken, the error shows the first few cases as diffs of versions.
func (h *History) Check() (Report, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var c checker
	for _, s := range h.inOrder {
		c.story(s, h.consumers)
	}
	if len(c.cases) > 0 {
		return c.Report, fmt.Errorf("broken promises: %s\n%s", c.Report, strings.Join(c.cases, "\n"))
	}
	return c.Report, nil
}

const (
	maxCases    = 3
	diffContext = 6 // versions on each side of the first difference
)

type checker struct {
	Report
	cases []string
}

// facts are what is known of one version, whenever it was recorded.
type facts struct {
	commit    step
	committed bool
	skipped   bool // a marker was published in its place
}

func (c *checker) story(s *story, consumers []consumer) {
	known := map[int64]facts{}
	var versions []int64
	for _, step := range s.steps {
		f := known[step.version]
		switch {
		case step.stage == committed && !f.committed:
			f.commit, f.committed = step, true
			versions = append(versions, step.version)
		case step.stage == published && step.eventType == outbox.Skipped:
			f.skipped = true
		}
		known[step.version] = f
	}
	slices.Sort(versions)
	c.Committed += len(versions)
	c.handovers(s, known)

	t := s.tally(published, known, versions)
	c.Lost, c.Phantom = c.Lost+t.missing, c.Phantom+t.phantom
	c.Reordered, c.Duplicated = c.Reordered+t.reordered, c.Duplicated+t.repeated
	if t.missing+t.phantom+t.reordered > 0 {
		c.showDiff(s, "first published", versions, t.firsts)
	}

	for i, consumer := range consumers {
		want := slices.DeleteFunc(slices.Clone(versions), func(version int64) bool {
			f := known[version]
			return f.skipped || len(consumer.eventTypes) > 0 && !slices.Contains(consumer.eventTypes, f.commit.eventType)
		})
		t := s.tally(applied+stage(i), known, want)
		c.MissingEffects, c.Phantom = c.MissingEffects+t.missing, c.Phantom+t.phantom
		c.ReorderedEffects, c.DoubleEffects = c.ReorderedEffects+t.reordered, c.DoubleEffects+t.repeated
		if t.missing+t.phantom+t.reordered+t.repeated > 0 {
			c.showDiff(s, fmt.Sprintf("applied by %q", consumer.name), want, t.all)
		}
	}
}

// handovers counts the versions that were sent too early. Numbering may start anywhere, but has no holes.
func (c *checker) handovers(s *story, known map[int64]facts) {
	first := int64(-1)
	for version := range known {
		if first < 0 || version < first {
			first = version
		}
	}
	isConfirmed, wasSent := map[int64]bool{}, map[int64]bool{}
	for _, step := range s.steps {
		v := step.version
		if step.stage == confirmed {
			isConfirmed[v] = true
		}
		if step.stage != sent || wasSent[v] {
			continue
		}
		wasSent[v] = true
		if v > first && !isConfirmed[v-1] {
			c.Overtaken++
			c.show("%q: version %d was sent before %d was confirmed", s.aggregate, v, v-1)
		}
	}
}

type tally struct {
	firsts, all                           []int64 // a phantom shows as its version, negated
	missing, phantom, reordered, repeated int
}

// tally compares the story's steps of one stage with the versions wanted there.
func (s *story) tally(at stage, known map[int64]facts, want []int64) (t tally) {
	seen := map[int64]bool{}
	var highest int64
	for _, step := range s.steps {
		if step.stage != at {
			continue
		}
		v, f := step.version, known[step.version]
		switch {
		case step.eventType != outbox.Skipped && (!f.committed || !f.commit.sameEvent(step)):
			t.phantom++
			v = -v
			t.firsts = append(t.firsts, v)
		case seen[v]:
			t.repeated++
		default:
			if v < highest {
				t.reordered++
			}
			seen[v], highest = true, max(highest, v)
			t.firsts = append(t.firsts, v)
		}
		t.all = append(t.all, v)
	}
	for _, v := range want {
		if !seen[v] {
			t.missing++
		}
	}
	return t
}

func (c *checker) show(format string, args ...any) {
	if len(c.cases) < maxCases {
		c.cases = append(c.cases, fmt.Sprintf(format, args...))
	}
}

func (c *checker) showDiff(s *story, what string, want, got []int64) {
	if len(c.cases) == maxCases {
		return
	}
	same := 0
	for same < min(len(want), len(got)) && want[same] == got[same] {
		same++
	}
	excerpt := func(versions []int64) []string {
		lines := []string{}
		for _, v := range versions[max(0, same-diffContext):min(len(versions), same+diffContext)] {
			if v < 0 {
				lines = append(lines, fmt.Sprintf("v%d, never committed", -v))
			} else {
				lines = append(lines, fmt.Sprintf("v%d", v))
			}
		}
		return lines
	}
	c.show("%q, %s (-want +got):\n%s", s.aggregate, what, cmp.Diff(excerpt(want), excerpt(got)))
}
