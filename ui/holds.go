package ui

import (
	"context"
	"slices"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/outbox"
)

// troubledReasons are those of holds that something is wrong with, the gravest first.
var troubledReasons = []cursor.Reason{cursor.DeadLetter, cursor.Refused, cursor.Unavailable, cursor.Gap}

func reasonTone(reason cursor.Reason) string {
	switch reason {
	case cursor.DeadLetter:
		return "bad"
	case cursor.Behind:
		return "busy"
	default:
		return "warn"
	}
}

func (h *handler) showHolds(ctx context.Context, v *view) error {
	at := v.Address
	reason, err := choose(v, "holds", "cause", append(slices.Clone(troubledReasons), cursor.Behind))
	if err != nil {
		return err
	}
	after := outbox.Aggregate{Type: at.Get("after-type"), ID: at.Get("after")}
	list := body(ctx, v, &h.holds, admin.HoldFilter{Reason: reason, After: after, Limit: pageSize})
	if v.Items = list.Items; list.More {
		last := list.last().Aggregate
		v.Next = at.with("after-type", last.Type, "after", last.ID)
	}
	return nil
}

func (h *handler) readHolds(ctx context.Context, f admin.HoldFilter) (listing[item], error) {
	f.Limit++
	holds, err := h.admin.Holds(ctx, f)
	if err != nil {
		return listing[item]{}, err
	}
	items := make([]item, len(holds))
	for i, hold := range holds {
		items[i] = item{
			Tag: spaced(hold.Reason), Tone: reasonTone(hold.Reason), Aggregate: hold.Aggregate(),
			Since: hold.Since, Findings: []admin.Finding{h.admin.ExplainHold(hold)},
		}
	}
	err = h.linkSagas(ctx, items)
	return pageOf(items, f.Limit), err
}
