package saga

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga/internal/engine"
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
	// Terminated means that an operator ended the saga where it stood.
	Terminated = Status(flow.Terminated)
)

// Statuses returns all statuses.
func Statuses() []Status {
	return []Status{Stuck, Running, Compensating, Completed, Compensated, Terminated}
}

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
	Labels     Labels `json:"labels,omitempty"`
	// Parent is the id of the saga that started this one as its child.
	Parent string `json:"parent,omitempty"`
	// Problem is why the last engine that took the saga could not advance it.
	Problem string `json:"problem,omitempty"`
	// Cause is why the saga turned back. It is zero if it has not.
	Cause Entry `json:"cause,omitzero"`
	// Active lists the steps in progress, and those that are stuck.
	Active []ActiveStep `json:"active,omitempty"`
	// Erased means that its state, history and labels were removed after it ended.
	Erased bool `json:"erased,omitempty"`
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
	// Waiting means that it has no work in hand: it awaits a signal, a reply, a child saga or a time.
	Waiting bool `json:"waiting,omitempty"`
	// Due is the time of its next attempt, or the end of its wait. It is zero if
	// the step is stuck, or due at once.
	Due       time.Time `json:"due,omitzero"`
	Failures  int       `json:"failures,omitempty"`
	LastError string    `json:"last_error,omitempty"`
	// Child is the id of the saga that the step is waiting for.
	Child string `json:"child,omitempty"`
}

// Event is a kind of [Entry].
type Event string

// The events.
const (
	StepStarted     Event = "started" // a command was sent, a call made, a wait or branches begun
	StepDone        Event = "done"
	StepSkipped     Event = "skipped"
	StepRefused     Event = "refused"
	StepFailed      Event = "failed"
	StepTimedOut    Event = "timed out"
	StepAbandoned   Event = "abandoned" // the saga turned back while it was in progress
	StepStuck       Event = "stuck"
	StepResumed     Event = "resumed"
	StepWon         Event = "won"         // its branch was the first of a race to end
	StepInterrupted Event = "interrupted" // a stop cut its call short, which counts as no failure
	StepMarkedDone  Event = "done by hand"
	Signalled       Event = "signalled"
	SignalUnused    Event = "signal unused"
	Cancelled       Event = "cancelled"
	SagaTerminated  Event = "terminated"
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
	// By is who signalled or intervened, if they said, and Signal is a signal's id.
	By     string `json:"by,omitempty"`
	Signal string `json:"signal,omitempty"`
	// Body is the JSON that was sent or answered, if it is at most 4 KiB. Like the
	// state, it may hold customers' data; String leaves it out.
	Body JSON `json:"body,omitempty"`
}

// JSON is the text of a JSON value. It marshals as that value, and unlike json.RawMessage can be compared.
type JSON string

// MarshalJSON returns the text.
func (j JSON) MarshalJSON() ([]byte, error) { return []byte(cmp.Or(j, "null")), nil }

// UnmarshalJSON keeps the text.
func (j *JSON) UnmarshalJSON(text []byte) error {
	*j = JSON(text)
	return nil
}

// String returns the entry as in "pay refused: card declined" or "undo reserve[0] done".
func (e Entry) String() string {
	text := flow.Entry{Step: e.Step, Undo: e.Undo, Event: flow.Event(e.Event), Detail: e.Detail}.String()
	if e.By != "" {
		text += " (by " + e.By + ")"
	}
	return text
}

func entryOf(e *flow.Entry) Entry {
	if e == nil {
		return Entry{}
	}
	return Entry{Step: e.Step, Undo: e.Undo, Event: Event(e.Event), Detail: e.Detail, By: e.By, Signal: e.Signal}
}

func infoOf(stored store.SagaInfo) (Info, error) {
	progress, err := engine.DecodeProgress(stored.Progress, stored.Branches)
	if err != nil && stored.Problem == "" && stored.FinishedAt == nil { // An operator must be able to find a damaged saga, and end it.
		return Info{}, err
	}
	info := Info{
		ID: stored.ID, Definition: stored.Definition, Status: Status(stored.Status), Labels: stored.Labels, Problem: stored.Problem,
		Cause: entryOf(progress.Cause), PastNoReturn: stored.Committed, StartedAt: stored.StartedAt, Erased: stored.Erased,
	}
	if progress.Parent != nil {
		info.Parent = progress.Parent.ID
	}
	if stored.FinishedAt != nil {
		info.FinishedAt = *stored.FinishedAt
		return info, nil
	}
	for f := range progress.All() {
		if f.Phase == flow.Over || f.Phase == flow.Open {
			continue
		}
		step := ActiveStep{Step: f.Address, Undo: f.Undoing, Stuck: f.Stuck, Failures: f.Failures, LastError: entryOf(f.Failure).Detail, Child: f.Child}
		if !f.Stuck {
			step.Due, step.Waiting = f.Due, f.Phase == flow.Waiting && (f.Calls == 0 || f.Confirming)
		}
		info.Active = append(info.Active, step)
	}
	return info, nil
}
