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
	c.join(c.sequence(c.plan.Steps, []string{start}), c.node(`(["%s"])`, "completed"), "-->")
	return c.String()
}

type chart struct {
	strings.Builder
	plan  *engine.Plan
	nodes int
}

var shapes = map[flow.Kind]string{
	flow.Local: `["%s"]`, flow.Remote: `[["%s"]]`, flow.External: `[/"%s"/]`, flow.Wait: `("%s")`,
	flow.Parallel: `[/"%s"\]`, flow.Each: `[/"%s"\]`, flow.NoReturn: `{{"%s"}}`,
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

// sequence draws steps after the nodes in last, and returns the nodes that end it.
func (c *chart) sequence(steps []*flow.Step, last []string) []string {
	for _, step := range steps {
		code := c.plan.Code[step.Name]
		label, arrow := step.Name, "-->"
		switch {
		case step.Kind == flow.Remote:
			label += "<br>" + code.Do.Participant + ": " + code.Do.Command
		case step.Signal != "":
			label += "<br>signal: " + step.Signal
		case step.Kind != flow.NoReturn:
			label += "<br>" + string(step.Kind)
		}
		if code.When != nil {
			arrow = "-->|if|"
		}
		id := c.node(shapes[step.Kind], label)
		c.join(last, id, arrow)
		if step.Undoable {
			c.join([]string{id}, c.node(`>"%s"]`, strings.TrimSuffix("undo "+step.Name+"<br>"+code.Undo.Command, "<br>")), "-.-")
		}
		if last = nil; step.Branches == nil {
			last = []string{id}
		}
		for _, branch := range step.Branches {
			last = append(last, c.sequence(branch, []string{id})...)
		}
	}
	return last
}
