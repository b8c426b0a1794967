package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Markdown returns a table of every goal, with medians and spread.
func (rs Results) Markdown() string {
	var b strings.Builder
	b.WriteString("| Row | Measure | Side | Against | Result | Target | |\n|---|---|---|---|--:|---|---|\n")
	for _, row := range rs {
		for _, o := range row.outcomes() {
			var against, times, target string
			if o.Against != "" {
				against, times = o.Against+": "+o.theirs.String(), "×"
			}
			if o.Bound != "" {
				target = fmt.Sprintf("%s %g%s", o.Bound, o.Target, times)
			}
			fmt.Fprintf(&b, "| %s | %s | %s: %s | %s | %s%s | %s | %s |\n", row.label(), o.Metric, o.Side, o.ours,
				against, number(o.value), times, target, strings.Replace(o.verdict(), "missed", "**missed**", 1))
		}
	}
	return b.String()
}

// Legend says what each row measured, and where.
func (rs Results) Legend() string {
	var rows, machines []string
	for _, row := range rs {
		line := fmt.Sprintf("- `%s`: %s.", row.Name, row.Title)
		if row.Scale != 1 {
			line += fmt.Sprintf(" **Sizes and durations were scaled by %g.**", row.Scale)
		}
		if !slices.Contains(rows, line) {
			rows = append(rows, line)
		}
		if !slices.Contains(machines, row.Machine) {
			machines = append(machines, row.Machine)
		}
	}
	return fmt.Sprintf("Each figure is a median, with the lowest and highest run in brackets. Measured on %s.\n\n%s\n",
		strings.Join(machines, "; and on "), strings.Join(rows, "\n"))
}

func (s Spread) String() string {
	return fmt.Sprintf("%s (%s–%s)", number(s.Median), number(s.Min), number(s.Max))
}

func (s Sample) String() string {
	var figures []string
	for _, metric := range slices.Sorted(maps.Keys(s)) {
		figures = append(figures, number(s[metric])+" "+string(metric))
	}
	return strings.Join(figures, "; ")
}

// number keeps three significant digits, which is more than the runs agree on.
func number(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for i := len(text) - 3; math.Abs(rounded) >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
