package ui

import (
	"context"
	"fmt"
	"strings"

	"github.com/inorder/inorder/saga"
)

// Sagas are listed by their status, or by these.
const overdue, blocked = "overdue", "blocked"

func (h *handler) showSagas(ctx context.Context, v *view) error {
	at := v.Address
	var choices []string
	for _, status := range saga.Statuses() {
		choices = append(choices, string(status))
	}
	chosen, err := choose(v, "sagas", "status", append(choices, overdue, blocked), "definition", "prefix", "label")
	if err != nil {
		return err
	}
	f := saga.Filter{
		Overdue: chosen == overdue, Blocked: chosen == blocked, After: at.Get("after"), Limit: pageSize,
		Definition: at.trimmed("definition"), Prefix: at.trimmed("prefix"), Label: at.trimmed("label"),
	}
	if !f.Overdue && !f.Blocked {
		f.Status = saga.Status(chosen)
	}
	if f.Label != "" && !strings.Contains(f.Label, "=") {
		return fmt.Errorf("the label %.40q is not name=value", f.Label)
	}
	list := body(ctx, v, &h.sagas, f)
	if v.Sagas = list.Items; list.More {
		v.Next = at.with("after", list.last().ID)
	}
	return nil
}

func (h *handler) readSagas(ctx context.Context, f saga.Filter) (listing[saga.Info], error) {
	f.Limit++
	sagas, err := h.admin.Sagas().List(ctx, f)
	return pageOf(sagas, f.Limit), err
}

// failing returns the steps that are stuck or have failed, the stuck ones first.
func failing(steps []saga.ActiveStep) []saga.ActiveStep {
	var stuck, retrying []saga.ActiveStep
	for _, step := range steps {
		if step.Stuck {
			stuck = append(stuck, step)
		} else if step.LastError != "" {
			retrying = append(retrying, step)
		}
	}
	return append(stuck, retrying...)
}

// active names the steps that a saga is at.
func active(steps []saga.ActiveStep) string {
	const named = 3
	var names []string
	for _, step := range steps[:min(len(steps), named)] {
		if step.Undo {
			step.Step = "undo " + step.Step
		}
		names = append(names, step.Step)
	}
	if len(steps) > named {
		names = append(names, fmt.Sprintf("%d more", len(steps)-named))
	}
	return strings.Join(names, ", ")
}
