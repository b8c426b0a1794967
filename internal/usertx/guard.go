package usertx

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrManaged is what Commit and Rollback return to users' code. They have no other effect.
var ErrManaged = errors.New("inorder ends this transaction: return nil to commit, or an error to roll back")

// guard is a transaction, or one of its savepoints, as users' code sees it. Code
// that keeps it must not reach whichever transaction has the connection next.
type guard struct {
	owner     *Tx
	tx        pgx.Tx
	savepoint bool
	closed    *atomic.Bool
}

func newGuard(t *Tx) guard { return guard{owner: t, tx: t.tx, closed: new(atomic.Bool)} }

// closedTx's methods return [pgx.ErrTxClosed].
var closedTx = func() pgx.Tx {
	var batch pgx.Batch
	batch.BeginTx(pgx.TxOptions{})
	return pgx.FailedBatchResults(&batch, pgx.ErrTxClosed).Tx()
}()

func (g guard) open() pgx.Tx {
	if g.closed.Load() {
		return closedTx
	}
	return g.tx
}

func (g guard) Begin(ctx context.Context) (_ pgx.Tx, err error) {
	if g.tx, err = g.open().Begin(ctx); err != nil {
		return nil, err
	}
	g.savepoint = true
	return g, nil
}

func (g guard) Commit(ctx context.Context) error {
	if !g.savepoint {
		return ErrManaged
	}
	return g.open().Commit(ctx)
}

func (g guard) Rollback(ctx context.Context) error {
	if !g.savepoint {
		return ErrManaged
	}
	return g.open().Rollback(ctx)
}

func (g guard) LargeObjects() pgx.LargeObjects {
	if !g.closed.Load() {
		g.owner.lent = true
	}
	return g.open().LargeObjects()
}

func (g guard) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return g.open().Exec(ctx, sql, args...)
}

func (g guard) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return g.open().Query(ctx, sql, args...)
}

func (g guard) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return g.open().QueryRow(ctx, sql, args...)
}

func (g guard) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	return g.open().SendBatch(ctx, batch)
}

func (g guard) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	return g.open().CopyFrom(ctx, table, columns, rows)
}

func (g guard) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	return g.open().Prepare(ctx, name, sql)
}

func (g guard) Conn() *pgx.Conn { return g.open().Conn() }
