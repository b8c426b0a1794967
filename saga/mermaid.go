package saga

import (
	"fmt"
	"strings"

	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
)

// Mermaid returns a flowchart of the definition, in Mermaid's syntax.
func (d *Definition[S]) Mermaid() string {
	c := chart{plan: engine.PlanOf(d)}
	c.WriteString("flowchart TD\n")
	start := c.node(`(["%s"])`, d.Name())
	c.join(c.sequence(c.plan.Steps, []string{start}, ""), c.node(`(["%s"])`, "completed"), "-->")
	for _, step := range c.plan.Steps {
		if step.Kind == flow.Amend {
			c.join([]string{start}, c.node(shapes[step.Kind], label(step)), "-.->|at any point|")
		}
	}
	return c.String()
}

type chart struct {
	strings.Builder
	plan  *engine.Plan
	nodes int
}

var shapes = map[flow.Kind]string{
	flow.Local: `["%s"]`, flow.Amend: `["%s"]`, flow.Finally: `["%s"]`,
	flow.Remote: `[["%s"]]`, flow.Child: `[["%s"]]`, flow.External: `[/"%s"/]`, flow.Wait: `("%s")`, flow.NoReturn: `{{"%s"}}`,
	flow.Parallel: `[/"%s"\]`, flow.Each: `[/"%s"\]`, flow.Race: `[/"%s"\]`, flow.Repeat: `[/"%s"\]`, flow.Fallback: `{"%s"}`,
}

func label(step *flow.Step) string {
	var detail string
	switch {
	case step.Kind == flow.NoReturn:
		return step.Name
	case step.Kind == flow.Remote:
		detail = step.Participant + ": " + step.Command
	case step.Kind == flow.Child:
		detail = "saga: " + step.Saga
	case step.Kind == flow.Finally:
		detail = "at any end"
	case step.Kind == flow.External && step.Signal != "":
		detail = "external, then signal: " + step.Signal
	case step.Signal != "":
		detail = "signal: " + step.Signal
	case step.Kind == flow.Parallel && len(step.Branches) == 1:
		detail = "group"
	default:
		detail = string(step.Kind)
	}
	return step.Base() + "<br>" + detail
}

// node needs no escaping: names hold nothing that means anything between quotes.
func (c *chart) node(shape, label string) (id string) {
	id = fmt.Sprint("n", c.nodes)
	c.nodes++
	fmt.Fprintf(c, "    %s"+shape+"\n", id, label)
	return id
}

func (c *chart) join(from []string, to, arrow string) {
	fmt.Fprintf(c, "    %s %s %s\n", strings.Join(from, " & "), arrow, to)
}

// sequence draws steps after the nodes in last, with note on the first arrow, and
// returns the nodes that end it.
func (c *chart) sequence(steps []*flow.Step, last []string, note string) []string {
	for _, step := range steps {
		if step.Kind == flow.Amend {
			continue
		}
		if c.plan.Code[step.Name].When != nil {
			note = strings.TrimSpace(note + " if")
		}
		id := c.node(shapes[step.Kind], label(step))
		c.join(last, id, strings.TrimSuffix("-->|"+note+"|", "||"))
		if step.Undoable && step.Kind != flow.Child {
			c.join([]string{id}, c.node(`>"%s"]`, strings.TrimSuffix("undo "+step.Base()+"<br>"+step.UndoCommand, "<br>")), "-.-")
		}
		last, note = c.branches(step, id), ""
	}
	return last
}

// branches draws those of the step whose node is id, and returns the nodes that end the step.
func (c *chart) branches(step *flow.Step, id string) (last []string) {
	if step.Branches == nil {
		return []string{id}
	}
	for i, branch := range step.Branches {
		note := ""
		if step.Kind == flow.Fallback {
			note = fmt.Sprint("choice ", i+1)
		}
		last = append(last, c.sequence(branch, []string{id}, note)...)
	}
	if step.Kind == flow.Repeat {
		c.join(last, id, "-.->|again|")
	}
	return last
}
