package admin

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Hold is an aggregate whose events the relay has seen and not published.
type Hold struct {
	AggregateType string        `json:"aggregate_type"`
	AggregateID   string        `json:"aggregate_id"`
	Reason        cursor.Reason `json:"reason"`
	// Version is the one whose turn it is, and Through is the highest that is owed.
	Version int64 `json:"version"`
	Through int64 `json:"through"`
	// Missing counts the versions, from Version on, that have no event.
	Missing int64 `json:"missing"`
	// EventType and Bytes describe the event at Version, if there is one.
	EventType string    `json:"event_type"`
	Bytes     int       `json:"bytes"`
	Attempts  int       `json:"attempts"`
	LastError string    `json:"last_error"`
	Since     time.Time `json:"since"`
}

// Aggregate returns the aggregate that is held.
func (h Hold) Aggregate() outbox.Aggregate {
	return outbox.Aggregate{Type: h.AggregateType, ID: h.AggregateID}
}

// HoldFilter selects holds. An empty field matches all.
type HoldFilter struct {
	Reason        cursor.Reason
	AggregateType string
	AggregateID   string
	// EventType is that of the event whose turn it is.
	EventType string
	// After is the last aggregate of the page before.
	After outbox.Aggregate
	// Limit, if positive, is the most holds to select.
	Limit int
}

// Holds lists holds, in the order of their aggregates.
func (a *Admin) Holds(ctx context.Context, filter HoldFilter) ([]Hold, error) {
	return list[Hold](ctx, a, store.HoldFilter(filter).Holds())
}

// batchRows keeps the transactions of bulk work short, since relays or producers may wait for them.
const batchRows = 2000

// Retry gives the selected holds a fresh set of attempts, and returns their
// number. A relay takes them up within about a second.
func (a *Admin) Retry(ctx context.Context, filter HoldFilter) (retried int, err error) {
	holds, err := a.Holds(ctx, filter)
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(column(holds, Hold.Aggregate), batchRows) {
		a.progress(Progress{"retried", retried, len(holds)})
		subject := batch[0].String()
		if len(batch) > 1 {
			subject += " to " + batch[len(batch)-1].String()
		}
		entry := a.entry("retry holds", subject, count(int64(len(batch)), "aggregate"), "")
		if err := a.db.Run(ctx, store.RestartHolds(batch...), store.Audit(entry)); err != nil {
			return retried, err
		}
		retried += len(batch)
	}
	return retried, nil
}
