package ui

import (
	"context"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/outbox"
)

// causes are those for which a consumer parks, the gravest first.
var causes = []cursor.Cause{cursor.CauseFork, cursor.CauseConflict, cursor.CauseFailed, cursor.CauseUnhandled, cursor.CauseGap}

func causeTone(cause cursor.Cause) string {
	if cause == cursor.CauseGap {
		return "warn"
	}
	return "bad"
}

func (h *handler) showParked(ctx context.Context, v *view) error {
	at := v.Address
	cause, err := choose(v, "parked", "cause", causes, "consumer")
	if err != nil {
		return err
	}
	list := body(ctx, v, &h.parked, admin.ParkedFilter{
		Cause: cause, Consumer: at.trimmed("consumer"), Limit: pageSize,
		AfterConsumer: at.Get("after-consumer"), After: outbox.Aggregate{Type: at.Get("after-type"), ID: at.Get("after")},
	})
	if v.Items = list.Items; list.More {
		last := list.last()
		v.Next = at.with("after-consumer", last.Consumer, "after-type", last.Aggregate.Type, "after", last.Aggregate.ID)
	}
	return nil
}

func (h *handler) readParked(ctx context.Context, f admin.ParkedFilter) (listing[item], error) {
	f.Limit++
	parked, err := h.admin.Parked(ctx, f)
	if err != nil {
		return listing[item]{}, err
	}
	items := make([]item, len(parked))
	for i, p := range parked {
		items[i] = item{
			Tag: string(p.Cause), Tone: causeTone(p.Cause), Consumer: p.Consumer, Aggregate: p.Aggregate(),
			Since: p.Since, Findings: []admin.Finding{h.admin.ExplainParked(p)},
		}
		if items[i].Payload, err = h.parkedPayload(ctx, p); err != nil {
			return listing[item]{}, err
		}
	}
	err = h.linkSagas(ctx, items)
	return pageOf(items, f.Limit), err
}

func (h *handler) parkedPayload(ctx context.Context, p admin.Parked) (string, error) {
	if !h.config.ShowPayloads {
		return "", nil
	}
	operator := consumer.Operator{Pool: h.db.Pool, Schema: h.config.Schema}
	events, err := operator.Parked(ctx, consumer.ParkedQuery{Consumer: p.Consumer, Aggregate: p.Aggregate(), Limit: 1})
	if len(events) == 0 {
		return "", err
	}
	return payload(events[0].Event.Payload), err
}
