package engine

import (
	"time"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/saga/internal/flow"
)

func (t *turn) prepareCall(f *flow.Frame, action Action) {
	slot := t.slots[f.Step]
	select {
	case slot <- struct{}{}:
	default:
		t.saga.Postpone(f, retry.Delay(f.Postponed+1, 50*time.Millisecond, 10*time.Second))
		return
	}
	t.saga.Call(f)
	t.pending = append(t.pending, call{
		run: action.Call, attempt: t.attempt(f), state: *t.stateOf(f), slot: slot, probe: t.probe(f),
		instance: t.row.instance, deadline: t.row.asked.Add(f.Step.Timeout), timeout: f.Step.Timeout,
		result: flow.Message{Subject: flow.Result, Name: f.Address, Call: f.Calls, Undo: f.Undoing},
	})
}
