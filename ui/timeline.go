package ui

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/saga"
)

// These bound what is shown of a saga: its last messages, and the first of its waits.
const (
	listedBodies = 200
	listedWaits  = 10
)

// A timeline is all that happened to one aggregate or saga.
type timeline struct {
	admin.Timeline
	Days []day
	// Diagram is empty unless the saga is in this database, and has not been erased.
	Diagram []node
	// State and Bodies are empty unless payloads are shown.
	State  string
	Bodies []saga.Entry
}

// A day is the moments of one date, in UTC.
type day struct {
	Date    string
	Moments []moment
}

type moment struct {
	admin.Moment
	Tone string
	// Pause is the time since the moment before, if that was a second or more.
	Pause time.Duration
}

// readTimeline returns nil if nothing is known of the subject.
func (h *handler) readTimeline(ctx context.Context, subject admin.Subject) (*timeline, error) {
	found, err := h.admin.Timeline(ctx, subject)
	t := &timeline{Timeline: found}
	var history []saga.Entry
	if err == nil && found.Saga != nil && !found.Saga.Erased { // Its diagram would say that no step was reached.
		history, err = h.readSaga(ctx, t)
	}
	if errors.Is(err, admin.ErrUnknownAggregate) || errors.Is(err, saga.ErrNotFound) {
		return nil, nil
	}
	t.Days = byDay(found.Moments, history)
	// A wait for another service is left out here, since the findings show it, with where to look next.
	t.Waits = slices.DeleteFunc(t.Waits, func(w saga.Awaited) bool { return w.Participant != "" })
	t.Waits = t.Waits[:min(len(t.Waits), listedWaits)]
	return t, err
}

func (h *handler) readSaga(ctx context.Context, t *timeline) (history []saga.Entry, err error) {
	sagas, id := h.admin.Sagas(), t.Saga.ID
	steps, err := sagas.Steps(ctx, id)
	if err == nil {
		history, err = sagas.History(ctx, id)
	}
	t.Diagram = diagram(steps, *t.Saga, history)
	if err != nil || !h.config.ShowPayloads {
		return history, err
	}
	for _, entry := range history {
		if entry.Body != "" {
			entry.Body = saga.JSON(payload([]byte(entry.Body)))
			t.Bodies = append(t.Bodies, entry)
		}
	}
	t.Bodies = t.Bodies[max(len(t.Bodies)-listedBodies, 0):]
	whole, err := sagas.Get(ctx, id)
	t.State = payload(whole.State)
	return history, err
}

var kindTones = map[admin.MomentKind]string{admin.HeldMoment: "bad", admin.ParkedMoment: "bad", admin.FailureMoment: "warn"}

// byDay groups moments, and gives those of a saga's history the tones of its diagram.
func byDay(moments []admin.Moment, history []saga.Entry) (days []day) {
	tones := map[string]string{}
	for _, entry := range history {
		tones[entry.String()] = progressAfter(entry).Tone
	}
	for i, m := range moments {
		if date := m.At.UTC().Format(time.DateOnly); i == 0 || date != days[len(days)-1].Date {
			days = append(days, day{Date: date})
		}
		today, pause := &days[len(days)-1], m.At.Sub(moments[max(i-1, 0)].At)
		today.Moments = append(today.Moments, moment{m, cmp.Or(kindTones[m.Kind], tones[m.What], "busy"), pause.Truncate(time.Second)})
	}
	return days
}
