package admin

import (
	"context"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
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
	// Limit, if positive, is the most holds to select.
	Limit int
}

// statement selects columns of the holds, in the order of their aggregates.
func (f HoldFilter) statement(columns string) pg.Statement {
	s := pg.Exec(`SELECT ` + columns + ` FROM inorder.held_aggregates WHERE true`)
	match(&s, "aggregate_type", f.AggregateType)
	match(&s, "aggregate_id", f.AggregateID)
	match(&s, "event_type", f.EventType)
	match(&s, "reason", string(f.Reason))
	if f.Reason != cursor.Behind {
		match(&s, "stored_reason", string(f.Reason))
	}
	limit(&s, "aggregate_type, aggregate_id", f.Limit)
	return s
}

// Holds lists holds, in the order of their aggregates.
func (a *Admin) Holds(ctx context.Context, filter HoldFilter) ([]Hold, error) {
	var holds []Hold
	err := a.db.Run(ctx, collect(&holds, filter.statement(
		`aggregate_type, aggregate_id, reason, version, through, missing, event_type, bytes, attempts, last_error, since`)))
	return holds, err
}

// wakeSQL gives the holds of the aggregates in $1 and $2 a fresh start. It
// locks them in the order that relays do.
const wakeSQL = `
	UPDATE inorder.holds SET reason = 'behind', attempts = 0, outages = 0, next_try = now()
	FROM (SELECT h.* FROM (SELECT * FROM unnest($1::text[], $2::text[]) a(type, id) ORDER BY type COLLATE "C", id COLLATE "C") a,
	      LATERAL (SELECT aggregate_type AS type, aggregate_id AS id FROM inorder.holds
	               WHERE aggregate_type = a.type AND aggregate_id = a.id FOR UPDATE) h) locked
	WHERE aggregate_type = locked.type AND aggregate_id = locked.id`

func wake(aggregates ...outbox.Aggregate) pg.Statement {
	return pg.Exec(wakeSQL,
		column(aggregates, func(a outbox.Aggregate) string { return a.Type }),
		column(aggregates, func(a outbox.Aggregate) string { return a.ID }))
}

// batchRows keeps the transactions of bulk work short, since relays or producers may wait for them.
const batchRows = 2000

// Retry gives the selected holds a fresh set of attempts, and returns their
// number. A relay takes them up within about a second.
func (a *Admin) Retry(ctx context.Context, filter HoldFilter) (int, error) {
	var aggregates []outbox.Aggregate
	if err := a.db.Run(ctx, collect(&aggregates, filter.statement(`aggregate_type, aggregate_id`))); err != nil {
		return 0, err
	}
	for done := 0; done < len(aggregates); done += batchRows {
		if err := a.db.Run(ctx, wake(aggregates[done:min(done+batchRows, len(aggregates))]...)); err != nil {
			return done, err
		}
	}
	return len(aggregates), nil
}
