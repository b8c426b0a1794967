package saga

import (
	"context"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga/internal/flow"
)

// Awaited is what a step needs from outside its saga: a participant's reply, a signal, or the end of a child saga.
type Awaited struct {
	Step string `json:"step"`
	Undo bool   `json:"undo,omitempty"`
	// Participant has been sent Command, and has not carried it out.
	Participant string `json:"participant,omitempty"`
	Command     string `json:"command,omitempty"`
	Signal      string `json:"signal,omitempty"`
	// Child is the id of a saga.
	Child string `json:"child,omitempty"`
}

// String returns it as in "seat[0] waits for airline to answer HoldSeat".
func (a Awaited) String() string {
	step := a.Step
	if a.Undo {
		step = "undo " + step
	}
	switch {
	case a.Participant != "":
		return step + " waits for " + a.Participant + " to answer " + a.Command
	case a.Child != "":
		return step + " waits for saga " + a.Child
	}
	return step + ` waits for signal "` + a.Signal + `"`
}

// Awaits returns what a saga's steps are waiting for, stuck ones included.
func (c *Client) Awaits(ctx context.Context, id string) (all []Awaited, err error) {
	err = read(id, func() error {
		stored, err := store.GetSagaWithDefinition(ctx, c.db.Pool, c.db.Schema, id)
		if err != nil || stored.FinishedAt != nil || stored.Problem != "" { // A problem may be progress that does not load.
			return err
		}
		saga, _, err := load(stored)
		if err != nil {
			return err
		}
		for f := range saga.All() {
			if awaited, ok := awaitedBy(f); ok {
				all = append(all, awaited)
			}
		}
		return nil
	})
	return all, err
}

func awaitedBy(f *flow.Frame) (Awaited, bool) {
	a := Awaited{Step: f.Address, Undo: f.Undoing}
	// Between two attempts, a step still needs what it asked for.
	asked := f.Phase == flow.Waiting || f.Phase == flow.Ready && f.Begun
	switch f.Kind() {
	case flow.Remote:
		if a.Participant, a.Command = f.Step.Participant, f.Step.Command; f.Undoing {
			a.Command = f.Step.UndoCommand
		}
	case flow.Wait:
		a.Signal = f.Step.Signal
	case flow.Child:
		a.Child = f.Child
	default:
	}
	return a, asked && a.Participant+a.Signal+a.Child != ""
}
