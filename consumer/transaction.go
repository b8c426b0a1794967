package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
)

// ErrManagedTx is what Commit and Rollback return on a handler's transaction.
// They have no other effect.
var ErrManagedTx = errors.New("the consumer ends this transaction: return nil to commit, or an error to roll back")

// grace is how long an overdue handler gets to notice.
const grace = 250 * time.Millisecond

// blame says whose fault a setback was.
type blame int

const (
	// onDatabase counts against no event.
	onDatabase blame = iota
	// onHandler parks the event.
	onHandler
	// onDeadline is onHandler, but too slow to search a batch for by halves.
	onDeadline
	// unclear is a connection that was lost under the handler. The network may
	// have done that, or the handler's own slow query.
	unclear
)

// setback is why a transaction did not commit, or may not have.
type setback struct {
	blame blame
	err   error
}

// transaction is the database side of one step.
type transaction struct {
	c    *Consumer
	conn *pgxpool.Conn
	tx   pgx.Tx
}

// begin sends BEGIN and what queue adds in one round trip.
func (c *Consumer) begin(ctx context.Context, queue func(*pgx.Batch)) (*transaction, error) {
	ctx, cancel := context.WithTimeout(ctx, c.dbTimeout)
	defer cancel()
	conn, err := c.db.Pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	var batch pgx.Batch
	// At a stricter level, having the cursor's lock would not mean seeing what
	// its last holder parked.
	batch.BeginTx(pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	queue(&batch)
	results := conn.SendBatch(ctx, &batch)
	t := &transaction{c: c, conn: conn, tx: results.Tx()}
	if err := results.Close(); err != nil {
		if isLockTimeout(err) {
			_, _ = conn.Exec(ctx, `ROLLBACK`) // The connection is sound.
		}
		t.release() // The pool closes a connection in this state, so a demoted server is left.
		return nil, c.db.Schema.Explain(err)
	}
	return t, nil
}

// send runs more of the consumer's own statements.
func (t *transaction) send(ctx context.Context, batch *pgx.Batch) error {
	if batch.Len() == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, t.c.dbTimeout)
	defer cancel()
	return t.c.db.Schema.Explain(t.tx.SendBatch(ctx, batch).Close())
}

// end rolls back, unless the transaction has committed, and gives up the connection.
func (t *transaction) end(ctx context.Context) {
	if t.conn == nil {
		return // An overdue handler still has it.
	}
	if t.conn.Conn().PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(ctx, t.c.dbTimeout)
		defer cancel()
		_ = t.tx.Rollback(ctx) // A failure closes the connection, which rolls back too.
	}
	t.release()
}

func (t *transaction) release() {
	if conn := t.conn.Conn().PgConn(); conn.IsClosed() {
		_ = conn.Conn().Close() // Or its place in the pool waits for a silent server's goodbye.
	}
	t.conn.Release()
}

// finish calls handle, unless it is nil, and commits. The handler's context
// derives from call, and ends with ctx too.
func (t *transaction) finish(ctx, call context.Context, handle func(context.Context, pgx.Tx) error) *setback {
	if handle == nil {
		if failed := t.commit(ctx, t.c.dbTimeout); failed != nil {
			return &setback{onDatabase, failed.err}
		}
		return nil
	}
	if err := call.Err(); err != nil {
		return &setback{onDatabase, fmt.Errorf("no time was left for the handler: %w", err)}
	}
	call, cancel := context.WithTimeout(call, t.c.config.Timeout)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	if failed := t.call(call, handle); failed != nil {
		return failed
	}
	// Deferred triggers are the handler's work too.
	return t.commit(ctx, max(t.c.dbTimeout, t.c.config.Timeout))
}

func (t *transaction) commit(ctx context.Context, timeout time.Duration) *setback {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch err := t.tx.Commit(ctx); {
	case err == nil:
		return nil
	case t.conn.Conn().IsClosed():
		return &setback{unclear, fmt.Errorf("commit: %w", err)}
	default:
		return &setback{onHandler, fmt.Errorf("commit: %w", err)}
	}
}

// call runs the handler on a goroutine that it can walk away from, and returns
// nil only if the transaction is fit to commit.
func (t *transaction) call(ctx context.Context, handle func(context.Context, pgx.Tx) error) *setback {
	conn := t.conn.Conn().PgConn()
	socket := conn.Conn()
	returned := make(chan error, 1)
	go func() {
		err := errors.New("handler ended its goroutine")
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("handler panicked: %v\n%s", cause, debug.Stack())
			}
			returned <- err
		}()
		err = handle(ctx, managedTx{t.tx})
	}()

	var err error
	wait := func() bool {
		select {
		case err = <-returned:
			return true
		case <-time.After(grace):
			return false
		}
	}
	select {
	case err = <-returned:
	case <-ctx.Done():
		if wait() {
			break
		}
		// The socket is the one part of a connection that two goroutines may touch.
		// Closing it ends the transaction and any query that the handler is in.
		_ = socket.Close()
		if wait() {
			break
		}
		hijacked := t.conn.Hijack()
		t.conn = nil
		go func() {
			t.c.log.Warn("overdue handler has returned; nothing that it wrote was committed", "error", pg.ErrorText(<-returned))
			_ = hijacked.Close(ctx)
		}()
		return &setback{onDeadline, fmt.Errorf("handler overran its deadline and is still running: %w", ctx.Err())}
	}

	switch {
	case conn.IsClosed():
		return &setback{unclear, errors.Join(errors.New("connection lost during the handler"), err, ctx.Err())}
	case ctx.Err() != nil:
		return &setback{onDeadline, errors.Join(fmt.Errorf("handler overran its deadline: %w", ctx.Err()), err)}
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
type managedTx struct{ pgx.Tx }

func (managedTx) Commit(context.Context) error   { return ErrManagedTx }
func (managedTx) Rollback(context.Context) error { return ErrManagedTx }
