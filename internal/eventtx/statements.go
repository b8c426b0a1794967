package eventtx

import (
	"cmp"
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Exec is [pgx.Tx.Exec].
func (t *Tx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	results, err := t.share(ctx, sql, args)
	switch {
	case err != nil:
		return pgconn.CommandTag{}, err
	case results == nil:
		return t.inner.Exec(ctx, sql, args...)
	}
	tag, err := results.Exec()
	return tag, cmp.Or(err, results.Close())
}

// Query is [pgx.Tx.Query].
func (t *Tx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	results, err := t.share(ctx, sql, args)
	switch {
	case err != nil:
		return Failed(err).Query()
	case results == nil:
		return t.inner.Query(ctx, sql, args...)
	}
	inner, err := results.Query()
	r := &rows{Rows: inner, results: results}
	if err != nil {
		r.Close()
	}
	return r, err
}

// QueryRow is [pgx.Tx.QueryRow].
func (t *Tx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	results, err := t.share(ctx, sql, args)
	switch {
	case err != nil:
		return Failed(err).QueryRow()
	case results == nil:
		return t.inner.QueryRow(ctx, sql, args...)
	}
	return row{results}
}

// SendBatch is [pgx.Tx.SendBatch].
func (t *Tx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	if t.isClosed() {
		return Failed(pgx.ErrTxClosed)
	}
	if t.waiting() {
		switch results, err := t.send(ctx, batch.QueuedQueries...); {
		case err != nil:
			return Failed(err)
		case results != nil:
			return results
		}
	}
	return t.inner.SendBatch(ctx, batch)
}

// share is [queue.send] for one statement, which may be unfit for a batch.
func (t *Tx) share(ctx context.Context, sql string, args []any) (pgx.BatchResults, error) {
	if t.isClosed() || !t.waiting() || !fitsBatch(sql, args) {
		return nil, t.ready(ctx)
	}
	return t.send(ctx, &pgx.QueuedQuery{SQL: sql, Arguments: args})
}

// fitsBatch reports whether a statement surely means the same in a batch. A
// script does not, nor a lone comment, a prepared statement's name or one with pgx's options.
func fitsBatch(sql string, args []any) bool {
	for _, arg := range args {
		switch arg.(type) {
		case pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID:
			return false
		}
	}
	sql = strings.Trim(sql, "; \t\r\n")
	maybeComment := len(args) == 0 && strings.IndexAny(sql, "-/") == 0
	return strings.ContainsAny(sql, " \t\n") && !strings.Contains(sql, ";") && !maybeComment
}

// Failed returns results that have only the error.
func Failed(err error) pgx.BatchResults {
	var begin pgx.Batch
	begin.BeginTx(pgx.TxOptions{})
	return pgx.FailedBatchResults(&begin, err)
}

// Closed is a transaction whose methods return [pgx.ErrTxClosed].
var Closed = Failed(pgx.ErrTxClosed).Tx()

// rows are the last result of a batch, which ends with them.
type rows struct {
	pgx.Rows
	results pgx.BatchResults
	err     error
}

func (r *rows) Next() bool {
	more := r.Rows.Next()
	if !more {
		r.Close()
	}
	return more
}

// Scan and Values, like pgx's own, end the rows when they fail.
func (r *rows) Scan(dest ...any) error { return r.closeOn(r.Rows.Scan(dest...)) }

func (r *rows) Values() ([]any, error) {
	values, err := r.Rows.Values()
	return values, r.closeOn(err)
}

func (r *rows) closeOn(err error) error {
	if err != nil {
		r.Close()
	}
	return err
}

func (r *rows) Close() {
	if r.results != nil {
		r.Rows.Close()
		r.err, r.results = r.results.Close(), nil
	}
}

func (r *rows) Err() error { return cmp.Or(r.Rows.Err(), r.err) }

type row struct{ results pgx.BatchResults }

func (r row) Scan(dest ...any) error {
	return cmp.Or(r.results.QueryRow().Scan(dest...), r.results.Close())
}
