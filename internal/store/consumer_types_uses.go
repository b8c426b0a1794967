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

// ReadTypeUses reads those of each consumer. It looks for cursors only if told to,
// since finding none of a type reads them all.
func ReadTypeUses(withCursors bool, into *map[string]TypeUses) pg.Statement {
	*into = map[string]TypeUses{}
	return pg.Exec(`
		SELECT consumer, aggregate_type, event_type, state,
		       CASE WHEN $1::boolean AND aggregate_type <> '' THEN EXISTS (
		           SELECT FROM inorder.consumer_cursors c WHERE (c.consumer, c.aggregate_type) = (t.consumer, t.aggregate_type) OFFSET 0) ELSE false END
		FROM inorder.consumer_types t`, withCursors).Each(func(rows pgx.Rows) error {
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
