package store

import (
	"context"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// nextVersionOf is SQL for the version whose turn it is, in the aggregate of a
// row that has the columns aggregate_type and aggregate_id.
func nextVersionOf(row string) string {
	return `coalesce((SELECT next_version FROM inorder.cursors
		WHERE aggregate_type = ` + row + `.aggregate_type AND aggregate_id = ` + row + `.aggregate_id), 1)`
}

// stateSQL selects the stored states of the aggregates a(type, id) of a FROM
// clause. OFFSET 0 keeps each lookup by key, whatever the statistics say.
func stateSQL(from string) string {
	return `
		SELECT a.type, a.id, coalesce(c.next_version, 1), coalesce(c.last_id, ''), coalesce(h.through, 0),
		       coalesce(` + holdReason("h", "coalesce(c.next_version, 1)") + `, 'behind'),
		       coalesce(h.attempts, 0), coalesce(h.outages, 0), coalesce(h.last_error, '')
		FROM ` + from + `
		LEFT JOIN LATERAL (SELECT * FROM inorder.cursors WHERE aggregate_type = a.type AND aggregate_id = a.id OFFSET 0) c ON true
		LEFT JOIN LATERAL (SELECT * FROM inorder.holds WHERE aggregate_type = a.type AND aggregate_id = a.id OFFSET 0) h ON true
		WHERE c.next_version IS NOT NULL OR h.through IS NOT NULL`
}

func (s *Store) readStates(ctx context.Context, sql string, args ...any) ([]cursor.State, error) {
	var (
		states []cursor.State
		state  cursor.State
	)
	dest := []any{
		&state.Aggregate.Type, &state.Aggregate.ID, &state.Cursor.Next, &state.Cursor.LastID, &state.Hold.Through,
		(*string)(&state.Hold.Reason), &state.Hold.Attempts, &state.Hold.Outages, &state.Hold.LastError,
	}
	err := s.Run(ctx, pg.Exec(sql, args...).Each(func(rows pgx.Rows) error {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if state.Hold.Reason == cursor.Behind { // Any failures were those of an earlier version.
			state.Hold = cursor.Hold{Through: state.Hold.Through, Reason: cursor.Behind}
		}
		states = append(states, state)
		return nil
	}))
	return states, err
}

var statesSQL = stateSQL(`unnest($1::text[], $2::text[]) a(type, id)`)

// States returns the states of those aggregates that have a cursor or a hold.
func (s *Store) States(ctx context.Context, aggregates []outbox.Aggregate) ([]cursor.State, error) {
	if len(aggregates) == 0 {
		return nil, nil
	}
	return s.readStates(ctx, statesSQL,
		column(aggregates, func(a *outbox.Aggregate) string { return a.Type }),
		column(aggregates, func(a *outbox.Aggregate) string { return a.ID }))
}

const insertCursorsSQL = `
	INSERT INTO inorder.cursors AS c (aggregate_type, aggregate_id, next_version, last_id, longest_wait)
	SELECT type, id, next, last_id, now() - to_timestamp(oldest / 1e6::float8)
	FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[], $5::bigint[]) a(type, id, next, last_id, oldest)`

func cursorArgs(advances []cursor.Advance) []any {
	return []any{
		column(advances, func(a *cursor.Advance) string { return a.Aggregate.Type }),
		column(advances, func(a *cursor.Advance) string { return a.Aggregate.ID }),
		column(advances, func(a *cursor.Advance) int64 { return a.Cursor.Next }),
		column(advances, func(a *cursor.Advance) string { return a.Cursor.LastID }),
		column(advances, func(a *cursor.Advance) int64 { return a.Oldest.UnixMicro() }),
	}
}

const advanceCursorsSQL = insertCursorsSQL + `
	ON CONFLICT (aggregate_type, aggregate_id) DO UPDATE
	SET next_version = excluded.next_version, last_id = excluded.last_id, advanced_at = now(),
	    longest_wait = greatest(c.longest_wait, excluded.longest_wait)
	WHERE c.next_version < excluded.next_version`

// manyFirsts is the number of new cursors that repays a transaction of their own.
const manyFirsts = 100

// insertFirsts stores new cursors at half the cost of an upsert, and returns the
// advances that remain. It commits first, so that keys are still locked in one order.
func (s *Store) insertFirsts(ctx context.Context, advances []cursor.Advance) (rest []cursor.Advance, err error) {
	firsts := make([]cursor.Advance, 0, len(advances))
	for i, a := range advances {
		if a.First {
			firsts = append(firsts, a)
			advances[i].First = false // A retry may find it there.
		} else {
			rest = append(rest, a)
		}
	}
	if len(firsts) < manyFirsts {
		return advances, nil
	}
	err = s.Run(ctx, withoutFlush, pg.Exec(insertCursorsSQL, cursorArgs(firsts)...))
	if pg.Code(err) == pgerrcode.UniqueViolation { // Another relay was first.
		return advances, nil
	}
	return rest, err
}
