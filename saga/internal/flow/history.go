package flow

import (
	"encoding/json"
	"strings"
)

// Event is a kind of entry in a saga's history.
type Event string

// The events.
const (
	Started     Event = "started"
	Done        Event = "done"
	Skipped     Event = "skipped"
	Refused     Event = "refused"
	Failed      Event = "failed"
	TimedOut    Event = "timed out"
	Abandoned   Event = "abandoned"
	Interrupted Event = "interrupted"
	Won         Event = "won"
	GotStuck    Event = "stuck"
	Signalled   Event = "signalled"
	Unused      Event = "signal unused"
	Cancelled   Event = "cancelled"
	Resumed     Event = "resumed"
	Resolved    Event = "done by hand"
	Stopped     Event = "terminated"
)

// Entry is one thing that happened to a step, or to the saga if Step is empty.
type Entry struct {
	Step   string `json:"step,omitempty"`
	Undo   bool   `json:"undo,omitempty"`
	Event  Event  `json:"event"`
	Detail string `json:"detail,omitempty"`
	// By is who sent the message that the entry is about.
	By string `json:"by,omitempty"`
	// Signal is the id of the signal that the entry is about, if it has one.
	Signal string `json:"signal,omitempty"`
	// Body is what was sent or answered.
	Body json.RawMessage `json:"body,omitempty"`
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

func (s *Saga) log(f *Frame, event Event, detail string) *Entry {
	return s.note(f, event, Message{Detail: detail, ID: f.SignalID})
}

// note logs what m did to f, or to the saga if f is nil.
func (s *Saga) note(f *Frame, event Event, m Message) *Entry {
	entry := Entry{Event: event, Detail: m.Detail, By: m.By, Signal: m.ID, Body: m.Body}
	if f != nil {
		entry.Step, entry.Undo = f.Address, f.Undoing
	}
	s.Log = append(s.Log, entry)
	return &entry
}
