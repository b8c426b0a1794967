package ui

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/inorder/inorder/saga"
)

// These say how many branches of an Each, and how many rounds of a Repeat, are drawn.
const (
	maxElements = 6
	maxRounds   = 1
)

// A node is a step of one saga, and how far it has come.
type node struct {
	saga.StepInfo
	// Address is the name, with an index for each Each and Repeat around it.
	Address string
	progress
	// Lanes are the branches that are drawn, side by side.
	Lanes [][]node
	// Hidden counts the branches that are left out of Lanes.
	Hidden int
	// Child is the id of the saga that the step started.
	Child string
}

// Rule says what a step does, where its place in the diagram does not.
func (n node) Rule() string {
	return map[string]string{
		"fallback": "the first that succeeds", "race": "the first to end wins", "amend": "at any time", "finally": "however it ends",
	}[n.Kind]
}

// Joint is the word between two lanes.
func (n node) Joint() string {
	return cmp.Or(map[string]string{"fallback": "else", "race": "or"}[n.Kind], "and")
}

type progress struct {
	// State is the word shown, such as "done". Tone is the CSS class that colours it:
	// "" for a step not reached, or good, busy, warn, bad or off.
	State, Tone string
	Error       string
}

// diagram joins a saga's steps with what has happened to them.
func diagram(steps []saga.StepInfo, info saga.Info, history []saga.Entry) []node {
	d := drawing{reached: map[string]progress{}, started: map[string]string{}, info: info}
	for _, entry := range history {
		if entry.Step != "" {
			d.reached[entry.Step] = progressAfter(entry)
		}
		if entry.Event == saga.StepStarted {
			d.started[entry.Step] = entry.Detail
		}
	}
	for _, step := range info.Active {
		d.reached[step.Step] = progressOf(step)
	}
	return d.sequence(steps, "")
}

func progressAfter(e saga.Entry) progress {
	switch e.Event {
	case saga.StepDone:
		if e.Undo {
			return progress{State: "undone", Tone: "off"}
		}
		return progress{State: "done", Tone: "good"}
	case saga.StepMarkedDone:
		if e.Undo {
			return progress{State: "undone by hand", Tone: "off"}
		}
		return progress{State: "done by hand", Tone: "good"}
	case saga.StepStarted, saga.StepResumed, saga.StepWon, saga.StepInterrupted, saga.Signalled:
		return progress{State: "running", Tone: "busy"}
	case saga.StepSkipped, saga.StepAbandoned:
		return progress{State: string(e.Event), Tone: "off"}
	case saga.StepStuck:
		return progress{State: "stuck", Tone: "bad", Error: e.Detail}
	default:
		return progress{State: string(e.Event), Tone: "warn", Error: e.Detail}
	}
}

func progressOf(step saga.ActiveStep) progress {
	p := progress{State: "running", Tone: "busy", Error: step.LastError}
	switch {
	case step.Stuck:
		p.State, p.Tone = "stuck", "bad"
	case step.Failures > 0:
		p.State, p.Tone = "retrying", "warn"
	case step.Waiting:
		p.State = "waiting"
	}
	if step.Undo {
		p.State = "undo " + p.State
	}
	return p
}

type drawing struct {
	reached map[string]progress
	// started holds the detail with which each step last started.
	started map[string]string
	info    saga.Info
}

func (d drawing) sequence(steps []saga.StepInfo, suffix string) []node {
	nodes := make([]node, len(steps))
	for i, step := range steps {
		n := node{StepInfo: step, Address: step.Name + suffix, progress: d.reached[step.Name+suffix]}
		switch step.Kind {
		case "each":
			n.Lanes, n.Hidden = mostUrgent(d.repetitions(step.Branches[0], suffix), maxElements)
		case "repeat":
			rounds := d.repetitions(step.Branches[0], suffix)
			slices.Reverse(rounds)
			n.Lanes, n.Hidden = mostUrgent(rounds, maxRounds)
		case "amend":
			amendments := d.repetitions([]saga.StepInfo{{Name: step.Name}}, "")
			n.Hidden = len(amendments) - 1
			if last := amendments[n.Hidden][0]; last.State != "" {
				n.Address, n.progress = last.Address, last.progress
			}
		case "child":
			n.Child = d.started[n.Address]
		case "no-return":
			if d.info.PastNoReturn {
				n.progress = progress{State: "passed", Tone: "good"}
			}
		default:
			for _, branch := range step.Branches {
				n.Lanes = append(n.Lanes, d.sequence(branch, suffix))
			}
		}
		if n.Lanes != nil && n.Tone == "good" && d.info.Cause.Event != "" {
			n.Tone = "off" // Its branches say how far the undoing has come.
		}
		nodes[i] = n
	}
	return nodes
}

// repetitions draws the branches of an Each, or the rounds of a Repeat: those that were reached, or else one.
func (d drawing) repetitions(steps []saga.StepInfo, suffix string) (lanes [][]node) {
	for i := 0; ; i++ {
		lane := d.sequence(steps, fmt.Sprintf("%s[%d]", suffix, i))
		if i > 0 && lane[0].State == "" {
			return lanes
		}
		lanes = append(lanes, lane)
	}
}

// mostUrgent keeps, of too many lanes, those that most need a look.
func mostUrgent(lanes [][]node, most int) (kept [][]node, hidden int) {
	if len(lanes) <= most {
		return lanes, 0
	}
	slices.SortStableFunc(lanes, func(a, b []node) int { return urgency(b) - urgency(a) })
	return lanes[:most], len(lanes) - most
}

func urgency(lane []node) (most int) {
	for _, n := range lane {
		most = max(most, 1+slices.Index([]string{"busy", "warn", "bad"}, n.Tone))
		for _, inner := range n.Lanes {
			most = max(most, urgency(inner))
		}
	}
	return most
}
