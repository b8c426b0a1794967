package store

import (
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// TypeUses is what a consumer's replicas have declared, and what has come to them.
type TypeUses struct {
	Handled, Ignored []EventType
	// Met has the event types that were passed over, and the handled aggregate types that have a cursor.
	Met []EventType
}

// ReadTypeUses reads those of each consumer.
func ReadTypeUses(into *map[string]TypeUses) pg.Statement {
	*into = map[string]TypeUses{}
	return pg.Exec(`
		SELECT consumer, aggregate_type, event_type, state,
		       EXISTS (SELECT FROM inorder.consumer_cursors c WHERE (c.consumer, c.aggregate_type) = (t.consumer, t.aggregate_type))
		FROM inorder.consumer_types t`).Each(func(rows pgx.Rows) error {
		var (
			consumer, state string
			t               EventType
			hasCursor       bool
		)
		if err := rows.Scan(&consumer, &t.Aggregate, &t.Event, &state, &hasCursor); err != nil {
			return err
		}
		uses := (*into)[consumer]
		switch state {
		case "handled":
			uses.Handled = append(uses.Handled, t)
		case "ignored":
			uses.Ignored = append(uses.Ignored, t)
		default:
			uses.Met = append(uses.Met, t)
		}
		if hasCursor {
			uses.Met = append(uses.Met, EventType{Aggregate: t.Aggregate})
		}
		(*into)[consumer] = uses
		return nil
	})
}
