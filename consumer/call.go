package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// ErrManagedTx is what Commit and Rollback return on a handler's transaction.
// They have no other effect.
var ErrManagedTx = errors.New("the consumer ends this transaction: return nil to commit, or an error to roll back")

var errExited = errors.New("handler ended its goroutine")

// grace is how long an overdue handler gets to notice.
const grace = 250 * time.Millisecond

// runner is a goroutine for one handler after another, until it is closed. A new
// one for each would spend more on growing its stack than the handler's query takes in Go.
type runner chan func()

func newRunner() runner {
	r := make(runner)
	go func() {
		for f := range r {
			f()
		}
	}()
	return r
}

// run does not wait: r may be nil, or lost to a handler that hangs.
func (r runner) run(f func()) {
	select {
	case r <- f:
	default:
		go f()
	}
}

// call runs the handler on a goroutine that it can walk away from, and returns
// nil only if the transaction is fit to commit. It calls cancel if ctx ends.
func (t *transaction) call(ctx, call context.Context, cancel func(), handle func(context.Context, pgx.Tx) error) *setback {
	socket := t.conn.Conn().PgConn().Conn()
	returned := make(chan error, 1)
	t.shown.Tx = t.tx
	t.runner.run(func() {
		err := errExited
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("handler panicked: %v\n%s", cause, debug.Stack())
			}
			returned <- err
		}()
		err = handle(call, &t.shown)
	})

	select {
	case err := <-returned:
		return t.inspect(call, err)
	case <-ctx.Done():
		cancel()
	case <-call.Done():
	}
	for range 2 {
		select {
		case err := <-returned:
			return t.inspect(call, err)
		case <-time.After(grace):
			// The socket is the one part of a connection that two goroutines may touch.
			// Closing it ends the transaction and any query that the handler is in.
			_ = socket.Close()
		}
	}
	hijacked := t.conn.Hijack()
	t.conn = nil
	go func() {
		t.c.log.Warn("overdue handler has returned; nothing that it wrote was committed", "error", pg.ErrorText(<-returned))
		_ = hijacked.Close(call)
	}()
	return &setback{onDeadline, fmt.Errorf("handler overran its deadline and is still running: %w", call.Err())}
}

// inspect judges what a handler has returned and left behind.
func (t *transaction) inspect(call context.Context, err error) *setback {
	switch conn := t.conn.Conn().PgConn(); {
	case conn.IsClosed():
		return &setback{unclear, errors.Join(errors.New("connection lost during the handler"), err, call.Err())}
	case call.Err() != nil:
		return &setback{onDeadline, errors.Join(fmt.Errorf("handler overran its deadline: %w", call.Err()), err)}
	case err != nil:
	case conn.IsBusy():
		err = errors.New("handler left rows or a batch open")
	case conn.TxStatus() == 'E':
		err = errors.New("handler returned nil after a failed SQL statement")
	case conn.TxStatus() != 'T':
		err = errors.New("handler ended the transaction with SQL of its own")
	default:
		return nil
	}
	return &setback{onHandler, err}
}

// managedTx is the transaction as a handler sees it. Savepoints, by Begin, work.
type managedTx struct {
	pgx.Tx
	// lent is set if the handler has had something that refers to pgx's own Tx. It
	// may have kept that, and only pgx's own Commit closes it.
	lent bool
}

func (*managedTx) Commit(context.Context) error   { return ErrManagedTx }
func (*managedTx) Rollback(context.Context) error { return ErrManagedTx }

func (m *managedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	m.lent = true
	return m.Tx.Begin(ctx)
}

func (m *managedTx) LargeObjects() pgx.LargeObjects {
	m.lent = true
	return m.Tx.LargeObjects()
}

// closedTx returns a transaction whose methods return [pgx.ErrTxClosed].
func closedTx() pgx.Tx {
	var batch pgx.Batch
	batch.BeginTx(pgx.TxOptions{})
	return pgx.FailedBatchResults(&batch, pgx.ErrTxClosed).Tx()
}
