package saga

import (
	"context"
	"encoding/json"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga/internal/flow"
)

// StepInfo is what is stored of one step of a definition.
type StepInfo struct {
	Name string `json:"name"`
	// Kind is the name of the step's type in lower case, or "no-return".
	Kind string `json:"kind"`
	// Detail is a remote step's participant and command, a child's definition, or the signal that a step takes.
	Detail   string `json:"detail,omitempty"`
	Undoable bool   `json:"undoable,omitempty"`
	// Branches are a group's sequences, or the one that it repeats.
	Branches [][]StepInfo `json:"branches,omitempty"`
}

// Steps returns the steps that a saga was started with.
func (c *Client) Steps(ctx context.Context, id string) ([]StepInfo, error) {
	var steps []*flow.Step
	err := read(id, func() error {
		saga, err := store.GetSagaWithDefinition(ctx, c.db.Pool, c.db.Schema, id)
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(saga.Steps), &steps)
	})
	return stepInfos(steps), err
}

func stepInfos(steps []*flow.Step) (infos []StepInfo) {
	for _, step := range steps {
		info := StepInfo{Name: step.Name, Kind: string(step.Kind), Detail: step.Detail(), Undoable: step.Undoable}
		if step.Signal != "" {
			info.Detail = `signal "` + step.Signal + `"`
		}
		for _, branch := range step.Branches {
			info.Branches = append(info.Branches, stepInfos(branch))
		}
		infos = append(infos, info)
	}
	return infos
}
