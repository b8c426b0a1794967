package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// Tx is a transaction in which Go decides between statements, as an operator's
// action does: lock, look, refuse or act, audit.
type Tx struct {
	pgx.Tx
	db pg.DB
}

// InTx runs work in a READ COMMITTED transaction with pinned plans, which
// commits unless work fails.
func InTx(ctx context.Context, db pg.DB, work func(Tx) error) error {
	return InUnpinnedTx(ctx, db, func(tx Tx) error {
		if err := tx.Run(ctx, pg.Exec(pg.PinPlans)); err != nil {
			return err
		}
		return work(tx)
	})
}

// InUnpinnedTx is [InTx] for work on whole tables, or with users' statements in it.
func InUnpinnedTx(ctx context.Context, db pg.DB, work func(Tx) error) error {
	conn, err := pg.Acquire(ctx, db.Pool)
	if err != nil {
		return err
	}
	defer conn.Release()
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return work(Tx{tx, db}) })
}

// Run runs the statements in one round trip.
func (tx Tx) Run(ctx context.Context, statements ...pg.Statement) error {
	return tx.db.Schema.Explain(tx.SendBatch(ctx, tx.db.Batch(statements...)).Close())
}

// matching adds a condition to a query, unless value is empty. A query that has
// only the conditions that apply can be served by a key.
func matching(s *pg.Statement, column, value string) {
	if value != "" {
		s.Args = append(s.Args, value)
		s.SQL += fmt.Sprintf(` AND %s = $%d::text`, column, len(s.Args))
	}
}

// following keeps the rows whose columns sort after the values, unless those are all empty.
func following(s *pg.Statement, columns string, values ...string) {
	if strings.Join(values, "") == "" {
		return
	}
	places := make([]string, len(values))
	for i, value := range values {
		s.Args = append(s.Args, value)
		places[i] = fmt.Sprintf(`$%d::text`, len(s.Args))
	}
	s.SQL += ` AND (` + columns + `) > (` + strings.Join(places, ", ") + `)`
}

// limited ends a query with its order and, if most is positive, that limit.
func limited(s pg.Statement, order string, most int) pg.Statement {
	s.Args = append(s.Args, max(most, 0))
	s.SQL += fmt.Sprintf(` ORDER BY %s LIMIT nullif($%d::bigint, 0)`, order, len(s.Args))
	return s
}

// Savepoint marks where users' code begins.
func Savepoint(name string) pg.Statement { return pg.Exec(`SAVEPOINT ` + name) }

// Release keeps all that was done since a savepoint.
func Release(name string) pg.Statement { return pg.Exec(`RELEASE ` + name) }

// RollbackTo takes back all that was done since a savepoint. Send it alone: nothing can be prepared in a failed transaction.
func RollbackTo(name string) pg.Statement { return pg.Exec(`ROLLBACK TO ` + name) }
