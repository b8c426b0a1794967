package flow

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"time"
)

// report is the step in which a child tells its parent how it ended. No author's step can have
// its name. It fails only if the database does, so it is retried for ever.
var report = &Step{
	Name: "@parent", Kind: Report, Timeout: DefaultWorkTimeout,
	Retry: Retry{Attempts: math.MaxInt, Backoff: func(int) time.Duration { return 5 * time.Second }},
}

// aside returns the first step outside the sequence that passes test, or nil.
func (s *Saga) aside(test func(*Step) bool) *Step {
	if i := slices.IndexFunc(s.asides, test); i >= 0 {
		return s.asides[i]
	}
	if test(report) {
		return report
	}
	return nil
}

// amend begins the amendment that m asks for.
func (s *Saga) amend(step *Step, m Message) {
	s.Aside = &Frame{Address: step.Name + "[" + strconv.Itoa(s.Amended) + "]", Step: step}
	s.Amended++
	s.Aside.take(m)
}

// awaitsAmendment reports whether a failed amendment is yet to be retried. No step runs
// meanwhile, since the signal's sender counts on later steps seeing the change.
func (s *Saga) awaitsAmendment() bool {
	return s.Aside != nil && s.Aside.Step.Kind == Amend && !s.due(s.Aside)
}

// conclude runs the Finally and then the Report once the sequence has ended, and reports
// whether both are over. end is "" until then. It first abandons an aside that no longer
// applies: an Amend once the saga has stopped going forward, or either of those two if the end has changed.
func (s *Saga) conclude(end Status) bool {
	if f := s.Aside; f != nil {
		switch {
		case f.Phase == Over:
		case f.Step.Kind == Amend && s.goesForward(), f.Step.Kind != Amend && end == s.Ended:
			return false
		case f.Step.Kind == Finally:
			s.Ended = ""
			fallthrough
		default:
			s.Abandon(f)
		}
		s.Aside = nil
	}
	if end == "" {
		return false
	}
	step := s.aside(func(step *Step) bool { return step.Kind == Finally })
	if step == nil || s.Ended == end {
		if !s.Awaited() {
			return true
		}
		step = report
	}
	// A child that its parent undoes ends twice. Refusals is part of the key, so this gives each end its own.
	ends := []Status{Completed, Compensated, Terminated}
	s.Aside, s.Ended = &Frame{Address: step.Name, Phase: Ready, Step: step, Refusals: slices.Index(ends, end)}, end
	return false
}

// goesForward reports whether the saga goes forward, and has steps left.
func (s *Saga) goesForward() bool {
	n := len(s.steps)
	return s.Cause == nil && !s.Terminated && (len(s.Frames) < n || s.Frames[n-1].Phase != Over)
}

// Awaited reports whether the saga has a parent that waits to hear of its end.
func (s *Saga) Awaited() bool { return s.Parent != nil && s.Parent.Command != "" }

// Outcome returns the reply that a Report sends to the parent.
func (s *Saga) Outcome(state json.RawMessage) Message {
	m := Message{Subject: Reply, Name: s.Parent.Command, Outcome: Done}
	switch {
	case s.Parent.Undoing:
	case s.Ended == Completed:
		m.Body = state
	case s.Ended == Terminated:
		m.Outcome, m.Detail = Refused, string(Terminated)
	default:
		m.Outcome, m.Detail = Refused, s.Cause.String()
	}
	return m
}
