// Package sqltx fits inorder to code that uses database/sql, such as GORM's and
// sqlc's. [Wrap] takes your transaction to inorder, and [View] brings inorder's
// transaction to you.
package sqltx

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var errUnsupported = fmt.Errorf("sqltx: a wrapped transaction serves only inorder's calls; use the *sql.Tx itself: %w", errors.ErrUnsupported)

// Wrap returns tx in the form that appends and sagas take. Its driver is pgx's
// stdlib or lib/pq. Errors are those of a pgx transaction, and wrap the driver's own.
//
// The result is for inorder's calls only. Run your own statements on tx, and end it there.
// A [View] of a Service's transaction wraps to that transaction.
func Wrap(tx *sql.Tx) pgx.Tx {
	if viewed, ok := services.Load(tx); ok {
		return viewed.(pgx.Tx)
	}
	return wrapped{tx}
}

type wrapped struct{ tx *sql.Tx }

func (w wrapped) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	return row{w.tx.QueryRowContext(ctx, query, args...)}
}

func (w wrapped) Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error) {
	_, err := w.tx.ExecContext(ctx, query, args...)
	return pgconn.CommandTag{}, translate(err)
}

func (w wrapped) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	return &batch{ctx: ctx, tx: w, rest: b.QueuedQueries}
}

func (wrapped) Begin(context.Context) (pgx.Tx, error)                   { return nil, errUnsupported }
func (wrapped) Commit(context.Context) error                            { return errUnsupported }
func (wrapped) Rollback(context.Context) error                          { return errUnsupported }
func (wrapped) Query(context.Context, string, ...any) (pgx.Rows, error) { return nil, errUnsupported }
func (wrapped) LargeObjects() pgx.LargeObjects                          { panic(errUnsupported) }
func (wrapped) Conn() *pgx.Conn                                         { return nil }

func (wrapped) CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error) {
	return 0, errUnsupported
}

func (wrapped) Prepare(context.Context, string, string) (*pgconn.StatementDescription, error) {
	return nil, errUnsupported
}

type row struct{ row *sql.Row }

func (r row) Scan(dest ...any) error { return translate(r.row.Scan(dest...)) }

// batch runs each statement as its result is read, since database/sql has no pipeline.
type batch struct {
	ctx  context.Context
	tx   wrapped
	rest []*pgx.QueuedQuery
}

func (b *batch) next() (q *pgx.QueuedQuery) {
	q, b.rest = b.rest[0], b.rest[1:]
	return q
}

func (b *batch) Exec() (pgconn.CommandTag, error) {
	q := b.next()
	return b.tx.Exec(b.ctx, q.SQL, q.Arguments...)
}

func (b *batch) QueryRow() pgx.Row {
	q := b.next()
	return b.tx.QueryRow(b.ctx, q.SQL, q.Arguments...)
}

func (b *batch) Query() (pgx.Rows, error) { return nil, errUnsupported }
func (b *batch) Tx() pgx.Tx               { return nil }

func (b *batch) Close() (err error) {
	for err == nil && len(b.rest) > 0 {
		if read := b.rest[0].Fn; read != nil {
			err = read(b)
		} else {
			_, err = b.Exec()
		}
	}
	b.rest = nil
	return err
}

// pqError is lib/pq's error. It gives its fields by their codes in PostgreSQL's protocol.
type pqError interface {
	error
	Get(field byte) string
}

// translatedError reads as the driver's error, and is also the one that pgx would return.
type translatedError struct{ driver, pgx error }

func (e translatedError) Error() string   { return e.driver.Error() }
func (e translatedError) Unwrap() []error { return []error{e.driver, e.pgx} }

func translate(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return pgx.ErrNoRows
	}
	if e, ok := errors.AsType[pqError](err); ok {
		return translatedError{err, &pgconn.PgError{Severity: e.Get('S'), Code: e.Get('C'), Message: e.Get('M'), ConstraintName: e.Get('n')}}
	}
	return err
}
