package ui

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/saga"
)

const (
	listedSagas = 50
	// listedEntries is how much of a history is shown, from its end.
	listedEntries = 200
)

func sagaFilter(query url.Values) (saga.Filter, error) {
	f := saga.Filter{
		Status:     saga.Status(strings.ToLower(strings.TrimSpace(query.Get("sagas")))),
		Definition: query.Get("definition"), Prefix: query.Get("prefix"), After: query.Get("after"), Limit: listedSagas,
	}
	if f.Status != "" && !slices.Contains(saga.Statuses(), f.Status) {
		return f, fmt.Errorf("sagas is %.40q; it must be empty or one of %v", f.Status, saga.Statuses())
	}
	for _, name := range []string{"saga", "definition", "prefix", "after"} {
		if value := query.Get(name); len(value) > 1024 || !pg.IsText(value) {
			return f, fmt.Errorf("%s must be text of at most 1024 bytes", name)
		}
	}
	return f, nil
}

// NextAfter returns the id after which the list goes on, if it may.
func (v view) NextAfter() string {
	if sagas := v.List.Value; len(sagas) == listedSagas {
		return sagas[len(sagas)-1].ID
	}
	return ""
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

// A story is one saga, in full.
type story struct {
	saga.Info
	Diagram []node
	History []saga.Entry
	// Earlier counts the entries that are left out of History.
	Earlier int
	// State is empty unless payloads are shown, and Resume unless the saga is stuck.
	State  string
	Resume []admin.Advice
}

// readStory returns nil if there is no such saga.
func (h *handler) readStory(ctx context.Context, id string) (*story, error) {
	found, err := h.admin.Sagas().Get(ctx, id)
	var steps []saga.StepInfo
	var history []saga.Entry
	if err == nil {
		steps, err = h.admin.Sagas().Steps(ctx, id)
	}
	if err == nil {
		history, err = h.admin.Sagas().History(ctx, id)
	}
	if errors.Is(err, saga.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s := &story{Info: found.Info, Diagram: diagram(steps, found.Info, history), State: h.payload(found.State)}
	s.Earlier = max(len(history)-listedEntries, 0)
	s.History = slices.Clone(history[s.Earlier:])
	for i, entry := range s.History {
		s.History[i].Body = saga.JSON(h.payload([]byte(entry.Body)))
	}
	if found.Status == saga.Stuck {
		s.Resume = h.resume(id)
	}
	return s, nil
}

// payload returns users' data as text, or "" unless the operator asked for it.
func (h *handler) payload(data []byte) string {
	if !h.config.ShowPayloads {
		return ""
	}
	var indented bytes.Buffer
	if len(data) <= maxText && json.Indent(&indented, data, "", "  ") == nil {
		data = indented.Bytes()
	}
	return text(string(data))
}
