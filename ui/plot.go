package ui

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// A plot is drawn in a box of 100 by 100, which the page stretches.
type plot struct {
	Title string
	// Figure is the latest value, and Note says what it is.
	Figure, Note string
	// Top labels the upper edge, and Span the left one.
	Top, Span string
	// Line and Area are paths of the main series. Second is that of another, if any.
	Line, Area, Second string
	SecondNote         string
}

// plots returns those of backlog, rate and lag. There must be a sample.
func (t *trend) plots(backlogEstimated bool) []plot {
	now := t.samples[len(t.samples)-1]
	backlog := func(s sample) (float64, bool) { return s.backlog, true }
	lag := func(s sample) (float64, bool) { return s.lag, true }
	published := func(s sample) (float64, bool) { return s.published, s.follows }
	appended := func(s sample) (float64, bool) { return s.appended, s.follows }

	b := t.plot("Backlog", 10, number, backlog, nil)
	b.Figure, b.Note = about(backlogEstimated)+number(now.backlog), "events waiting"
	r := t.plot("Rate", 10, number, published, appended)
	r.Figure, r.Note = "–", "published/s"
	if now.follows {
		r.Figure, r.SecondNote = about(now.estimated)+number(now.published), about(now.estimated)+number(now.appended)+" appended/s"
	}
	l := t.plot("Lag", 1, seconds, lag, nil)
	l.Figure, l.Note = about(backlogEstimated)+seconds(now.lag), "oldest waiting event"
	return []plot{b, r, l}
}

// A series picks a value from a sample, if the sample has one.
type series func(sample) (float64, bool)

// plot scales to at least leastTop, so that noise does not look like news.
func (t *trend) plot(title string, leastTop float64, label func(float64) string, main, second series) plot {
	top := leastTop
	for _, s := range t.samples {
		for _, pick := range []series{main, second} {
			if pick != nil {
				value, _ := pick(s)
				top = max(top, value)
			}
		}
	}
	top = roundUp(top)
	span := min(t.samples[len(t.samples)-1].at.Sub(t.samples[0].at).Truncate(time.Minute)+time.Minute, plotSpan)
	p := plot{Title: title, Top: label(top), Span: fmt.Sprintf("%.0f min ago", span.Minutes())}
	p.Line, p.Area = t.paths(main, top, span)
	if second != nil {
		p.Second, _ = t.paths(second, top, span)
	}
	return p
}

// paths leaves a hole wherever there were no samples.
func (t *trend) paths(pick series, top float64, span time.Duration) (line, area string) {
	var lines, areas strings.Builder
	end, drawing := t.samples[len(t.samples)-1].at, false
	for i, s := range t.samples {
		value, ok := pick(s)
		if !ok {
			continue
		}
		x, y := 100-100*end.Sub(s.at).Seconds()/span.Seconds(), 100-100*value/top
		if !drawing {
			fmt.Fprintf(&lines, "M%.2f %.1f", x, y)
			fmt.Fprintf(&areas, "M%.2f 100", x)
		}
		fmt.Fprintf(&lines, "L%.2f %.1f", x, y)
		fmt.Fprintf(&areas, "L%.2f %.1f", x, y)
		if drawing = i+1 < len(t.samples) && t.samples[i+1].follows; !drawing {
			areas.WriteString("V100Z")
		}
	}
	return lines.String(), areas.String()
}

// roundUp returns the next of 1, 2, 5, 10, 20 and so on.
func roundUp(value float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(value)))
	for _, step := range []float64{1, 2, 5} {
		if value <= step*unit {
			return step * unit
		}
	}
	return 10 * unit
}
