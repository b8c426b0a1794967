package ui

import (
	"fmt"
	"slices"

	"github.com/inorder/inorder/saga"
)

// maxElements is how many branches of one Each are drawn.
const maxElements = 6

// A node is a step of one saga, and how far it has come.
type node struct {
	saga.StepInfo
	// Address is the name, with an index for each Each around it.
	Address string
	progress
	Lanes [][]node
	// Hidden counts the branches that are left out of Lanes.
	Hidden int
}

type progress struct {
	// State is the word for it. Tone is "" for a step not reached, or good, busy, warn, bad or off.
	State, Tone string
	Error       string
}

// diagram joins a saga's steps with what has happened to them.
func diagram(steps []saga.StepInfo, info saga.Info, history []saga.Entry) []node {
	d := drawing{reached: map[string]progress{}, info: info}
	for _, entry := range history {
		if entry.Step != "" {
			d.reached[entry.Step] = progressAfter(entry)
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
	case saga.StepStarted, saga.StepResumed, saga.Signalled:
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
	}
	if step.Undo {
		p.State = "undo " + p.State
	}
	return p
}

type drawing struct {
	reached map[string]progress
	info    saga.Info
}

func (d drawing) sequence(steps []saga.StepInfo, suffix string) []node {
	nodes := make([]node, len(steps))
	for i, step := range steps {
		n := node{StepInfo: step, Address: step.Name + suffix, progress: d.reached[step.Name+suffix]}
		switch step.Kind {
		case "each":
			n.Lanes, n.Hidden = d.elements(step.Branches[0], suffix)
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

// elements draws an Each's branches. Of too many it keeps those that most need a look.
func (d drawing) elements(steps []saga.StepInfo, suffix string) (lanes [][]node, hidden int) {
	for i := 0; ; i++ {
		lane := d.sequence(steps, fmt.Sprintf("%s[%d]", suffix, i))
		if i > 0 && lane[0].State == "" {
			break
		}
		lanes = append(lanes, lane)
	}
	if len(lanes) <= maxElements {
		return lanes, 0
	}
	slices.SortStableFunc(lanes, func(a, b []node) int { return urgency(b) - urgency(a) })
	return lanes[:maxElements], len(lanes) - maxElements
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
