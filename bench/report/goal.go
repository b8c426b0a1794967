package report

// Bound says on which side of its target a figure should be.
type Bound string

// The bounds. A goal without one is reported and not judged.
const (
	atLeast    Bound = "at least"
	atMost     Bound = "at most"
	neverAbove Bound = "never above"
)

// Goal is a figure to report: a side's median, or its ratio to another side's.
type Goal struct {
	Metric  Metric  `json:"metric"`
	Side    string  `json:"side"`
	Against string  `json:"against,omitempty"`
	Bound   Bound   `json:"bound,omitempty"`
	Target  float64 `json:"target,omitempty"`
}

// Figure is a side's own median.
func Figure(metric Metric, side string) Goal { return Goal{Metric: metric, Side: side} }

// Ratio is a side's median divided by another's.
func Ratio(metric Metric, side, against string) Goal {
	return Goal{Metric: metric, Side: side, Against: against}
}

// AtLeast sets a floor for the median.
func (g Goal) AtLeast(target float64) Goal { return g.bounded(atLeast, target) }

// AtMost sets a ceiling for the median.
func (g Goal) AtMost(target float64) Goal { return g.bounded(atMost, target) }

// NeverAbove sets a ceiling for every run of a [Figure].
func (g Goal) NeverAbove(target float64) Goal { return g.bounded(neverAbove, target) }

func (g Goal) bounded(bound Bound, target float64) Goal {
	g.Bound, g.Target = bound, target
	return g
}

// outcome is a goal with its measurements.
type outcome struct {
	Goal
	ours, theirs Spread
	value        float64
}

// outcomes leaves out the goals whose sides have not run.
func (r Row) outcomes() []outcome {
	var outcomes []outcome
	for _, goal := range r.Goals {
		ours, ran := r.side(goal.Side).Spread(goal.Metric)
		theirs, theyRan := r.side(goal.Against).Spread(goal.Metric)
		o := outcome{Goal: goal, ours: ours, theirs: theirs, value: ours.Median}
		switch {
		case !ran || goal.Against != "" && !theyRan:
			continue
		case goal.Against != "":
			o.value /= theirs.Median
		case goal.Bound == neverAbove:
			o.value = ours.Max
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

func (o outcome) verdict() string {
	switch {
	case o.Bound == "":
		return ""
	case o.Bound == atLeast && o.value >= o.Target, o.Bound != atLeast && o.value <= o.Target:
		return "met"
	}
	return "missed"
}
