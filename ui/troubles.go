package ui

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// listedOfEach is how many items are shown for each cause, so that a flood of one hides no other.
const listedOfEach = 4

// A section lists one kind of trouble.
type section struct {
	ID, Title string
	Items     []item
	// More is the command that lists them all, if some are left out.
	More string
}

// An item is one aggregate or saga that is stuck.
type item struct {
	Tag, Tone string
	Aggregate outbox.Aggregate
	Saga      string
	Since     time.Time
	admin.Finding
	Payload string
}

// readTroubles looks only for what the status has counted, since a search for nothing reads a whole table.
func (h *handler) readTroubles(ctx context.Context, _ struct{}) (sections []section, err error) {
	summary := h.summary.get(ctx, struct{}{})
	if !summary.Current() {
		return nil, errors.New("there is no current status")
	}
	for _, read := range []func(context.Context, admin.Status) (section, error){h.readHolds, h.readParked, h.readStuck} {
		s, err := read(ctx, summary.Value.Status)
		if err != nil {
			return nil, err
		} else if len(s.Items) > 0 {
			sections = append(sections, s)
		}
	}
	return sections, nil
}

// first returns the items to show of a list that was read with a limit of one more.
func first[T any](s *section, list []T, more string) []T {
	if len(list) > listedOfEach {
		s.More = more
	}
	return list[:min(len(list), listedOfEach)]
}

func (h *handler) readHolds(ctx context.Context, status admin.Status) (section, error) {
	s := section{ID: "held", Title: "Held by the relays"}
	for _, reason := range []cursor.Reason{cursor.DeadLetter, cursor.Refused, cursor.Unavailable, cursor.Gap} {
		if status.HeldBy[reason] == 0 {
			continue
		}
		holds, err := h.admin.Holds(ctx, admin.HoldFilter{Reason: reason, Limit: listedOfEach + 1})
		if err != nil {
			return s, err
		}
		for _, hold := range first(&s, holds, h.command("holds", "list")) {
			it := item{Tag: strings.ReplaceAll(string(reason), "_", " "), Aggregate: hold.Aggregate(), Since: hold.Since, Finding: h.admin.ExplainHold(hold)}
			s.add(it, reason == cursor.DeadLetter)
		}
	}
	return s, nil
}

func (h *handler) readParked(ctx context.Context, status admin.Status) (section, error) {
	s := section{ID: "parked", Title: "Parked by consumers"}
	counts := map[consumer.Cause]int64{}
	for _, c := range status.Consumers {
		for cause, n := range c.ByCause() {
			counts[cause] += n
		}
	}
	for _, cause := range []cursor.Cause{cursor.CauseFork, cursor.CauseConflict, cursor.CauseFailed, cursor.CauseUnhandled, cursor.CauseGap} {
		if counts[cause] == 0 {
			continue
		}
		parked, err := h.admin.Parked(ctx, admin.ParkedFilter{Cause: cause, Limit: listedOfEach + 1})
		if err != nil {
			return s, err
		}
		for _, p := range first(&s, parked, h.command("parked", "list")) {
			it := item{Tag: string(cause), Aggregate: p.Aggregate(), Since: p.Since, Finding: h.admin.ExplainParked(p)}
			if h.config.ShowPayloads {
				if it.Payload, err = h.parkedPayload(ctx, p); err != nil {
					return s, err
				}
			}
			s.add(it, cause != consumer.Gap)
		}
	}
	return s, nil
}

func (s *section) add(it item, grave bool) {
	if it.Tone = "warn"; grave {
		it.Tone = "bad"
	}
	s.Items = append(s.Items, it)
}

func (h *handler) parkedPayload(ctx context.Context, p admin.Parked) (string, error) {
	operator := consumer.Operator{Pool: h.db.Pool, Schema: h.config.Schema}
	events, err := operator.Parked(ctx, consumer.ParkedQuery{Consumer: p.Consumer, Aggregate: p.Aggregate(), Limit: 1})
	if len(events) == 0 {
		return "", err
	}
	return h.payload(events[0].Event.Payload), err
}

func (h *handler) readStuck(ctx context.Context, _ admin.Status) (section, error) {
	s := section{ID: "stuck", Title: "Stuck sagas"}
	sagas, err := h.admin.Sagas().List(ctx, saga.Filter{Status: saga.Stuck, Limit: listedOfEach + 1})
	for _, info := range first(&s, sagas, h.command("sagas", "list", "--status", "stuck")) {
		it := item{Tag: "stuck", Saga: info.ID, Since: info.StartedAt, Finding: admin.Finding{What: info.Definition + " cannot go on", Advice: h.resume(info.ID)}}
		if stuck := slices.DeleteFunc(info.Active, func(step saga.ActiveStep) bool { return !step.Stuck }); len(stuck) > 0 {
			it.What, it.Error = fmt.Sprintf("no attempts are left for %s, in %s", active(stuck), info.Definition), stuck[0].LastError
		}
		s.add(it, true)
	}
	return s, err
}
