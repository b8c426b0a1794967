package saga

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// StepInfo is what a saga keeps of one step of its definition.
type StepInfo struct {
	Name string `json:"name"`
	// Kind is local, remote, external, wait, parallel, each or no-return.
	Kind string `json:"kind"`
	// Detail is a remote step's participant and command, or the signal that a wait is for.
	Detail   string `json:"detail,omitempty"`
	Undoable bool   `json:"undoable,omitempty"`
	// Branches are a [Parallel]'s sequences, or the one that an [Each] repeats.
	Branches [][]StepInfo `json:"branches,omitempty"`
}

// Steps returns the steps that a saga was started with.
func (c *Client) Steps(ctx context.Context, id string) (steps []StepInfo, err error) {
	err = c.readOne(ctx, id, `SELECT outline FROM inorder.sagas WHERE id = $1::text`, func(rows pgx.Rows) error {
		var outline string
		if err := rows.Scan(&outline); err != nil {
			return err
		}
		var rest []string
		if steps, rest = parseOutline(strings.Split(outline, "\n"), ""); len(rest) > 0 {
			return fmt.Errorf("the outline of saga %.80q has a malformed line: %.80q", id, rest[0])
		}
		return nil
	})
	return steps, err
}

// outlineLine matches a step's path, name, kind, detail and undo.
var outlineLine = regexp.MustCompile(`^(.*/)?([^/:]+): ([a-z-]+) ?(.*?)(, undo.*)?$`)

// parseOutline takes from lines the sequence of steps at path.
func parseOutline(lines []string, path string) (steps []StepInfo, rest []string) {
	for len(lines) > 0 {
		m := outlineLine.FindStringSubmatch(lines[0])
		if m == nil || m[1] != path {
			break
		}
		step := StepInfo{Name: m[2], Kind: m[3], Detail: m[4], Undoable: m[5] != ""}
		lines = lines[1:]
		for {
			var branch []StepInfo
			branch, lines = parseOutline(lines, path+step.Name+"/"+strconv.Itoa(len(step.Branches)+1)+"/")
			if branch == nil {
				break
			}
			step.Branches = append(step.Branches, branch)
		}
		steps = append(steps, step)
	}
	return steps, lines
}
