// Package eventtx is a pgx transaction that takes events at no cost in round
// trips: they wait in a queue, and travel ahead of the next statement.
package eventtx

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/outbox"
)

// ErrManaged means that a function tried to end the transaction that [Run] gave it.
var ErrManaged = errors.New("the Service ends this transaction: return nil to commit, or an error to roll back")

// Tx is a transaction, or a savepoint in one.
type Tx struct {
	*queue
	parent    *Tx
	savepoint string
	// closed is atomic, since a goroutine that kept the transaction may read it.
	closed atomic.Bool
}

// Run calls do in a transaction on conn, and commits if it returns nil. BEGIN
// waits for the first statement, so a function that does nothing costs nothing.
func Run(ctx context.Context, conn *pgx.Conn, options pgx.TxOptions, box outbox.Outbox, do func(*Tx) error) error {
	q := &queue{ctx: ctx, box: box, conn: conn, options: options}
	defer func() {
		if q.inner != nil && conn.PgConn().TxStatus() != 'I' {
			_ = q.inner.Rollback(ctx) // If it fails, pgx closes the connection.
		}
	}()
	if err := q.call(do); err != nil {
		return err
	}
	if len(q.events) == 0 && q.inner == nil {
		return nil
	}
	if q.inner != nil && conn.PgConn().TxStatus() == 'I' { // SQL of its own ended it, so the events would commit alone.
		return ErrManaged
	}
	if len(q.events) > 0 {
		results, err := q.send(ctx, &pgx.QueuedQuery{SQL: cmp.Or(options.CommitQuery, "commit")})
		if err != nil {
			return err
		}
		if results != nil {
			return results.Close()
		}
	}
	return q.withRefusal(q.inner.Commit(ctx))
}

// Over returns tx with events appended at once, since nobody will say when it ends.
func Over(ctx context.Context, tx pgx.Tx, box outbox.Outbox) *Tx {
	return &Tx{queue: &queue{ctx: ctx, box: box, inner: tx, eager: true}}
}

func (q *queue) call(do func(*Tx) error) error {
	tx := &Tx{queue: q}
	defer tx.closed.Store(true)
	err := do(tx)
	if err == nil && q.misused {
		err = ErrManaged
	}
	return q.withRefusal(err)
}

func (t *Tx) isClosed() bool { return t.closed.Load() || t.parent != nil && t.parent.isClosed() }

// Outbox returns where events go. Whoever asks is taken to append there.
func (t *Tx) Outbox() outbox.Outbox {
	t.appends.Store(true)
	return t.box
}

// Emit queues an event.
func (t *Tx) Emit(event outbox.Event) error {
	switch {
	case t.isClosed():
		return pgx.ErrTxClosed
	case t.eager:
		_, err := t.box.Append(t.ctx, t.inner, event)
		return err
	}
	return t.add(event)
}

// Begin sets a savepoint. Queued events go ahead of it, so that its rollback
// finds only its own in the queue.
func (t *Tx) Begin(ctx context.Context) (pgx.Tx, error) {
	if t.isClosed() {
		return nil, pgx.ErrTxClosed
	}
	t.savepoints++
	name := "inorder_" + strconv.Itoa(t.savepoints)
	if _, err := t.Exec(ctx, "SAVEPOINT "+name); err != nil {
		return nil, err
	}
	return &Tx{queue: t.queue, parent: t, savepoint: name}, nil
}

// Commit releases a savepoint. If that fails, it can still be rolled back.
func (t *Tx) Commit(ctx context.Context) error {
	if t.parent == nil {
		return t.end(ctx, pgx.Tx.Commit)
	}
	_, err := t.Exec(ctx, "RELEASE "+t.savepoint)
	if err == nil {
		t.closed.Store(true)
	}
	return err
}

// Rollback returns to a savepoint, and discards the events emitted since.
func (t *Tx) Rollback(ctx context.Context) error {
	if t.parent == nil {
		return t.end(ctx, pgx.Tx.Rollback)
	}
	if t.isClosed() {
		return pgx.ErrTxClosed
	}
	t.closed.Store(true)
	t.events, t.refusal = nil, nil
	_, err := t.inner.Exec(ctx, "ROLLBACK TO "+t.savepoint)
	return err
}

// end leaves ending the whole transaction to its owner. Where that is Run, the
// attempt fails it: committing what its author meant to roll back would be worse.
func (t *Tx) end(ctx context.Context, end func(pgx.Tx, context.Context) error) error {
	switch {
	case t.isClosed():
		return pgx.ErrTxClosed
	case t.conn == nil:
		return end(t.inner, ctx)
	}
	t.misused = true
	return ErrManaged
}

// Prepare is [pgx.Tx.Prepare].
func (t *Tx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := t.ready(ctx); err != nil {
		return nil, err
	}
	return t.inner.Prepare(ctx, name, sql)
}

// CopyFrom is [pgx.Tx.CopyFrom].
func (t *Tx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if err := t.ready(ctx); err != nil {
		return 0, err
	}
	return t.inner.CopyFrom(ctx, table, columns, rows)
}

// LargeObjects is [pgx.Tx.LargeObjects].
func (t *Tx) LargeObjects() pgx.LargeObjects {
	if !t.open() {
		return Closed.LargeObjects()
	}
	return t.inner.LargeObjects()
}

// Conn is [pgx.Tx.Conn]. It is nil once the connection may be another's.
func (t *Tx) Conn() *pgx.Conn {
	switch {
	case t.open():
		return t.inner.Conn()
	case t.isClosed():
		return nil
	}
	_ = t.conn.Close(t.ctx) // BEGIN failed, so it would run statements outside any transaction.
	return t.conn
}

// open is [Tx.ready] for a method that has no error to return. An event that could
// not be sent stays queued, or has failed the transaction.
func (t *Tx) open() bool {
	_ = t.ready(t.ctx)
	return !t.isClosed() && t.inner != nil
}

func (t *Tx) ready(ctx context.Context) error {
	if t.isClosed() {
		return pgx.ErrTxClosed
	}
	return t.flush(ctx)
}
