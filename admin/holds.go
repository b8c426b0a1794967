package admin

import (
	"context"
	"fmt"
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

const holdDetails = `(
	SELECT h.aggregate_type, h.aggregate_id, CASE WHEN current THEN h.reason ELSE 'behind' END AS reason, c.next AS version, h.through,
	       coalesce(e.version, h.through + 1) - c.next AS missing,
	       CASE WHEN e.version = c.next THEN e.event_type ELSE '' END AS event_type,
	       CASE WHEN e.version = c.next THEN e.size ELSE 0 END AS bytes,
	       CASE WHEN current THEN h.attempts ELSE 0 END AS attempts, CASE WHEN current THEN h.last_error ELSE '' END AS last_error, h.since,
	       h.reason AS stored_reason
	FROM inorder.holds h
	CROSS JOIN LATERAL (SELECT coalesce(max(next_version), 1) AS next, coalesce(max(next_version), 1) <= h.version AS current FROM inorder.cursors
	                    WHERE aggregate_type = h.aggregate_type AND aggregate_id = h.aggregate_id) c
	LEFT JOIN LATERAL (SELECT * FROM inorder.events
	         WHERE hash = inorder.aggregate_hash(h.aggregate_type, h.aggregate_id) AND aggregate_type = h.aggregate_type AND aggregate_id = h.aggregate_id
	           AND version >= c.next ORDER BY version LIMIT 1) e ON true
	WHERE h.through >= c.next) d`

// statement selects columns of the holds, in the order of their aggregates.
// Its conditions are only those that apply, so that the key can serve them.
func (f HoldFilter) statement(columns string) pg.Statement {
	s := pg.Exec(`SELECT ` + columns + ` FROM ` + holdDetails + ` WHERE true`)
	match := func(column, value string) {
		if value != "" {
			s.Args = append(s.Args, value)
			s.SQL += fmt.Sprintf(` AND %s = $%d::text`, column, len(s.Args))
		}
	}
	match("aggregate_type", f.AggregateType)
	match("aggregate_id", f.AggregateID)
	match("event_type", f.EventType)
	match("reason", string(f.Reason))
	if f.Reason != cursor.Behind {
		match("stored_reason", string(f.Reason)) // It spares the other holds a look at their cursors.
	}
	s.Args = append(s.Args, max(f.Limit, 0))
	s.SQL += fmt.Sprintf(` ORDER BY aggregate_type, aggregate_id LIMIT nullif($%d::bigint, 0)`, len(s.Args))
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
