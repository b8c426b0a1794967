package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// State is an aggregate's cursor and hold. Without a hold, Hold.Through is zero.
type State struct {
	Aggregate outbox.Aggregate
	Cursor    cursor.Cursor
	Hold      cursor.Hold
}

// NewState returns the state of an aggregate that has never been published.
func NewState(aggregate outbox.Aggregate) State {
	return State{Aggregate: aggregate, Cursor: cursor.Cursor{Next: 1}, Hold: cursor.Hold{Reason: cursor.Behind}}
}

// stateSQL selects the stored states of the aggregates a(type, id) of a FROM
// clause. OFFSET 0 keeps each lookup by key, whatever the statistics say.
func stateSQL(from string) string {
	return `
		SELECT a.type, a.id, coalesce(c.next_version, 1), coalesce(c.last_id, ''), coalesce(h.version, 0), coalesce(h.through, 0),
		       coalesce(h.reason, ''), coalesce(h.attempts, 0), coalesce(h.outages, 0), coalesce(h.last_error, '')
		FROM ` + from + `
		LEFT JOIN LATERAL (SELECT * FROM inorder.cursors WHERE aggregate_type = a.type AND aggregate_id = a.id OFFSET 0) c ON true
		LEFT JOIN LATERAL (SELECT * FROM inorder.holds WHERE aggregate_type = a.type AND aggregate_id = a.id OFFSET 0) h ON true
		WHERE c.next_version IS NOT NULL OR h.through IS NOT NULL`
}

func (s *Store) readStates(ctx context.Context, sql string, args ...any) ([]State, error) {
	var (
		states []State
		state  State
		heldAt int64
	)
	dest := []any{
		&state.Aggregate.Type, &state.Aggregate.ID, &state.Cursor.Next, &state.Cursor.LastID, &heldAt, &state.Hold.Through,
		(*string)(&state.Hold.Reason), &state.Hold.Attempts, &state.Hold.Outages, &state.Hold.LastError,
	}
	err := s.Run(ctx, pg.Exec(sql, args...).Each(func(rows pgx.Rows) error {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if heldAt < state.Cursor.Next { // Whatever went wrong, the cursor is past it.
			state.Hold = cursor.Hold{Through: state.Hold.Through, Reason: cursor.Behind}
		}
		states = append(states, state)
		return nil
	}))
	return states, err
}

var statesSQL = stateSQL(`unnest($1::text[], $2::text[]) a(type, id)`)

// States returns the states of those aggregates that have a cursor or a hold.
func (s *Store) States(ctx context.Context, aggregates []outbox.Aggregate) ([]State, error) {
	if len(aggregates) == 0 {
		return nil, nil
	}
	return s.readStates(ctx, statesSQL,
		column(aggregates, func(a *outbox.Aggregate) string { return a.Type }),
		column(aggregates, func(a *outbox.Aggregate) string { return a.ID }))
}

// dueAmong selects a shard's first due holds of one class, which has its own index range.
func dueAmong(class string) string {
	return `(SELECT aggregate_type, aggregate_id FROM inorder.holds
	         WHERE shard = s.shard AND ` + class + ` AND next_try <= now() ORDER BY next_try LIMIT $3::integer)`
}

// A plain "= false" would be rewritten into a form that the index does not match.
var dueHoldsSQL = stateSQL(`unnest($1::smallint[]) s(shard) CROSS JOIN LATERAL (` +
	dueAmong(`(reason <> 'behind') = (SELECT false)`) + ` UNION ALL ` +
	dueAmong(`$2::boolean AND (reason <> 'behind') = true`) + ` UNION ALL ` +
	dueAmong(`$2::boolean AND attempts + outages BETWEEN 1 AND 3`) + `) a(type, id)`)

// DueHolds returns the states of up to limit aggregates that are merely behind.
// If asked, it adds as many whose time for another try has come, and as many
// again that have only just begun to fail. An aggregate may be listed twice.
func (s *Store) DueHolds(ctx context.Context, shards []Shard, troubledToo bool, limit int) ([]State, error) {
	return s.readStates(ctx, dueHoldsSQL, shards, troubledToo, limit/len(shards))
}
