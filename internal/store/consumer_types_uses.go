package store

import (
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// TypeUses is what a consumer's replicas have declared, and what has come to them.
type TypeUses struct {
	Handled, Ignored []EventType
	// Met has those of which an event has come.
	Met []EventType
}

// ReadTypeUses reads those of each consumer.
func ReadTypeUses(into *map[string]TypeUses) pg.Statement {
	*into = map[string]TypeUses{}
	return pg.Exec(`SELECT consumer, aggregate_type, event_type, state, met OR passed > 0 FROM inorder.consumer_types`).Each(func(rows pgx.Rows) error {
		var (
			consumer, state string
			t               EventType
			met             bool
		)
		if err := rows.Scan(&consumer, &t.Aggregate, &t.Event, &state, &met); err != nil {
			return err
		}
		uses := (*into)[consumer]
		switch state {
		case "handled":
			uses.Handled = append(uses.Handled, t)
		case "ignored":
			uses.Ignored = append(uses.Ignored, t)
		}
		if met {
			uses.Met = append(uses.Met, t)
		}
		(*into)[consumer] = uses
		return nil
	})
}
