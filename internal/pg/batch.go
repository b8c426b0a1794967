package pg

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Begin starts a transaction of inorder's own. At a stricter level its reads
// would make producers fail to serialize.
const Begin = `BEGIN ISOLATION LEVEL READ COMMITTED`

// PinPlans keeps the rest of a transaction on index lookups. Our tables swing
// between empty and huge faster than statistics follow, and a plan cached
// while they were empty reads them whole. Never run it around users' queries.
const PinPlans = `SELECT
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
	set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true)`

// DB runs inorder's own transactions.
type DB struct {
	Pool   *pgxpool.Pool
	Schema Schema
	// Guard, if set, runs first in every transaction and may fail it.
	Guard *Statement
}

// Statement is SQL written for the default schema, and what to do with its rows.
type Statement struct {
	SQL  string
	Args []any
	// Row, if set, is called for each row of the result.
	Row func(pgx.Rows) error
}

// Exec returns a statement whose rows do not matter.
func Exec(sql string, args ...any) Statement { return Statement{SQL: sql, Args: args} }

// Each returns the statement with row called for each row of its result.
func (s Statement) Each(row func(pgx.Rows) error) Statement {
	s.Row = row
	return s
}

// Into returns the statement with its row, if there is one, scanned into dest.
func (s Statement) Into(dest ...any) Statement {
	return s.Each(func(rows pgx.Rows) error { return rows.Scan(dest...) })
}

// Collect returns the statement with its rows appended to list.
func Collect[T any](list *[]T, scan pgx.RowToFunc[T], s Statement) Statement {
	return s.Each(func(rows pgx.Rows) error {
		item, err := scan(rows)
		*list = append(*list, item)
		return err
	})
}

// Run runs the statements as one READ COMMITTED transaction with pinned plans,
// in one round trip.
func (db DB) Run(ctx context.Context, statements ...Statement) error {
	opening := []Statement{Exec(Begin), Exec(PinPlans)}
	if db.Guard != nil {
		opening = append(opening, *db.Guard)
	}
	conn, err := Acquire(ctx, db.Pool)
	if err != nil {
		return err
	}
	defer conn.Release() // After a failure the pool closes the connection, which rolls back.
	batch := db.Batch(slices.Concat(opening, statements, []Statement{Exec(`COMMIT`)})...)
	return db.Schema.Explain(conn.SendBatch(ctx, batch).Close())
}

// Batch returns the statements as a batch, for a transaction that is not [DB.Run]'s.
func (db DB) Batch(statements ...Statement) *pgx.Batch {
	batch := &pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, len(statements))}
	db.Queue(batch, statements...)
	return batch
}

// Queue adds the statements to a batch.
func (db DB) Queue(batch *pgx.Batch, statements ...Statement) {
	for _, s := range statements {
		queued := batch.Queue(db.Schema.SQL(s.SQL), s.Args...)
		if s.Row == nil {
			continue
		}
		queued.Query(func(rows pgx.Rows) error {
			for rows.Next() {
				if err := s.Row(rows); err != nil {
					return err
				}
			}
			return rows.Err()
		})
	}
}
