package saga

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/inorder/inorder/saga/internal/flow"
)

// Status is where a saga stands. Its text is its name in lower case.
type Status string

// The statuses.
const (
	// Running means going forward, or waiting to.
	Running = Status(flow.Running)
	// Compensating means that the saga has turned back, and is undoing its steps.
	Compensating = Status(flow.Compensating)
	// Completed means that every step is done.
	Completed = Status(flow.Completed)
	// Compensated means that everything that may have taken effect is undone.
	Compensated = Status(flow.Compensated)
	// Stuck means that an undo, or a step after the point of no return, has spent
	// its attempts. [Client.Resume] moves it on, and so does a late reply or signal.
	Stuck = Status(flow.Stuck)
)

// Saga is one saga, with its state.
type Saga[S any] struct {
	Info
	State S `json:"state"`
}

// RawSaga is a saga of any definition.
type RawSaga = Saga[json.RawMessage]

// Info is where one saga stands.
type Info struct {
	ID         string `json:"id"`
	Definition string `json:"definition"`
	Status     Status `json:"status"`
	// Cause is why the saga turned back. It is zero if it has not.
	Cause Entry `json:"cause,omitzero"`
	// Active lists the steps in progress, and those that are stuck.
	Active []ActiveStep `json:"active,omitempty"`
	// PastNoReturn means that the saga can only go forward.
	PastNoReturn bool      `json:"past_no_return"`
	StartedAt    time.Time `json:"started_at"`
	FinishedAt   time.Time `json:"finished_at,omitzero"`
}

// ActiveStep is a step, or an undo, that has begun and not ended.
type ActiveStep struct {
	Step  string `json:"step"`
	Undo  bool   `json:"undo,omitempty"`
	Stuck bool   `json:"stuck,omitempty"`
	// Due is the time of its next attempt, or the end of its wait. It is zero if
	// the step is stuck, or due at once.
	Due       time.Time `json:"due,omitzero"`
	Failures  int       `json:"failures,omitempty"`
	LastError string    `json:"last_error,omitempty"`
}

// Event is a kind of [Entry].
type Event string

// The events.
const (
	StepStarted   Event = "started" // a command was sent, a call made, a wait or branches begun
	StepDone      Event = "done"
	StepSkipped   Event = "skipped"
	StepRefused   Event = "refused"
	StepFailed    Event = "failed"
	StepTimedOut  Event = "timed out"
	StepAbandoned Event = "abandoned" // the saga turned back while it was in progress
	StepStuck     Event = "stuck"
	StepResumed   Event = "resumed"
	Signalled     Event = "signalled"
	Cancelled     Event = "cancelled"
)

// Entry is one thing that happened to a saga.
type Entry struct {
	// At is set in a history.
	At time.Time `json:"at,omitzero"`
	// Step is empty for a signal or a cancellation.
	Step  string `json:"step,omitempty"`
	Undo  bool   `json:"undo,omitempty"`
	Event Event  `json:"event"`
	// Detail is a reason, an error's text or a signal's name.
	Detail string `json:"detail,omitempty"`
}

// String returns the entry as in "pay refused: card declined" or "undo reserve[0] done".
func (e Entry) String() string {
	text := strings.TrimSpace(e.Step + " " + string(e.Event))
	if e.Undo {
		text = "undo " + text
	}
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	return text
}

func entryOf(e *flow.Entry) Entry {
	if e == nil {
		return Entry{}
	}
	return Entry{Step: e.Step, Undo: e.Undo, Event: Event(e.Event), Detail: e.Detail}
}

func (i *Info) setProgress(stored string) error {
	var progress flow.Progress
	if err := json.Unmarshal([]byte(stored), &progress); err != nil {
		return err
	}
	i.Cause = entryOf(progress.Cause)
	for f := range progress.All() {
		if f.Phase == flow.Over || f.Phase == flow.Open {
			continue
		}
		step := ActiveStep{Step: f.Address, Undo: f.Undoing, Stuck: f.Stuck, Failures: f.Failures, LastError: entryOf(f.Failure).Detail}
		if !f.Stuck {
			step.Due = f.Due
		}
		i.Active = append(i.Active, step)
	}
	return nil
}
