package report

import (
	"strings"
	"testing"
)

func side(name string, values ...float64) Side {
	s := Side{Name: name}
	for _, value := range values {
		s.Runs = append(s.Runs, Sample{"m": value})
	}
	return s
}

func TestGoalsAreJudged(t *testing.T) {
	for want, goal := range map[string]Goal{
		"| 2× | at least 2× | met |":          Ratio("m", "a", "b").AtLeast(2),
		"| 2× | at least 2.1× | **missed** |": Ratio("m", "a", "b").AtLeast(2.1),
		"| 2,000 | at most 2500 | met |":      Figure("m", "a").AtMost(2500),
		"| 9,000 | never above 2500 | **miss": Figure("m", "a").NeverAbove(2500),
	} {
		row := Row{Sides: []Side{side("a", 9000, 1000, 2000), side("b", 500, 1500)}, Goals: []Goal{goal}}
		if got := (Results{row}).Markdown(); !strings.Contains(got, want) {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}

func TestMergeKeepsOnlyComparableRuns(t *testing.T) {
	results := Results{{Name: "r", Scale: 1, Sides: []Side{side("a", 1), side("b", 2)}}}
	if row := results.Merge(Row{Name: "r", Scale: 1, Sides: []Side{side("a", 3), side("b")}}); len(row.side("b").Runs) != 1 {
		t.Errorf("a side that did not run lost its figures: %v", row)
	}
	if row := results.Merge(Row{Name: "r", Scale: 0.1, Sides: []Side{side("a", 3), side("b")}}); len(row.side("b").Runs) != 0 {
		t.Errorf("figures of two scales were mixed: %v", row)
	}
	if len(results) != 1 {
		t.Errorf("got %d rows, want 1", len(results))
	}
}
