package ui

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// listedOfEach is how many items the overview has for each cause, so that a flood of one hides no other.
const listedOfEach = 4

// A section lists one kind of trouble on the overview.
type section struct {
	ID, Title string
	// Link leads to all of them.
	Link string
	listing[item]
}

func (s *section) add(l listing[item]) {
	s.Items, s.More = append(s.Items, l.Items...), s.More || l.More
}

// An item is one aggregate or saga that is stuck.
type item struct {
	Tag, Tone string
	Consumer  string
	Aggregate outbox.Aggregate
	Saga      string
	Since     time.Time
	Findings  []admin.Finding
	Payload   string
}

// readTroubles lists only the causes that the status has counted, since a query that matches nothing reads a whole table.
func (h *handler) readTroubles(ctx context.Context, _ struct{}) ([]section, error) {
	summary := h.summary.get(ctx, struct{}{})
	if !summary.Current() {
		return nil, errors.New("there is no current status")
	}
	status := summary.Value.Status

	held := section{ID: "held", Title: "Held by the relays", Link: "?holds"}
	for _, reason := range troubledReasons {
		if status.HeldBy[reason] > 0 {
			some, err := h.readHolds(ctx, admin.HoldFilter{Reason: reason, Limit: listedOfEach})
			if err != nil {
				return nil, err
			}
			held.add(some)
		}
	}
	parked := section{ID: "parked", Title: "Parked by consumers", Link: "?parked"}
	for _, cause := range causes {
		if slices.ContainsFunc(status.Consumers, func(c admin.Consumer) bool { return c.ByCause()[cause] > 0 }) {
			some, err := h.readParked(ctx, admin.ParkedFilter{Cause: cause, Limit: listedOfEach})
			if err != nil {
				return nil, err
			}
			parked.add(some)
		}
	}
	stuck, err := h.readStuck(ctx)
	return []section{held, parked, stuck}, err
}

func (h *handler) readStuck(ctx context.Context) (section, error) {
	sagas, err := h.readSagas(ctx, saga.Filter{Status: saga.Stuck, Limit: listedOfEach})
	s := section{ID: "stuck", Title: "Stuck sagas", Link: "?sagas=stuck", listing: listing[item]{More: sagas.More}}
	for _, info := range sagas.Items {
		findings := h.admin.ExplainSaga(info)
		findings = findings[:min(len(findings), listedOfEach)] // An Each may have thousands of stuck branches.
		s.Items = append(s.Items, item{Tag: "stuck", Tone: "bad", Saga: info.ID, Since: info.StartedAt, Findings: findings})
	}
	return s, err
}

// linkSagas gives each item that is a saga's command or reply the id of that saga.
func (h *handler) linkSagas(ctx context.Context, items []item) error {
	aggregates := make([]outbox.Aggregate, len(items))
	for i, it := range items {
		aggregates[i] = it.Aggregate
	}
	sagas, err := h.admin.SagasOf(ctx, aggregates...)
	for i, aggregate := range aggregates {
		items[i].Saga = sagas[aggregate]
	}
	return err
}
