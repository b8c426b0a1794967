package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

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
	// acquired is when conn left the pool.
	acquired time.Time
	// shown is tx as the handler sees it.
	shown managedTx
	// runner and chain are the worker's, and may be nil.
	runner runner
	chain  *chain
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
	t := &transaction{c: c, conn: conn, acquired: time.Now()}
	return t.open(ctx, conn.SendBatch(ctx, &batch))
}

// open reads the results of the batch that begins t.
func (t *transaction) open(ctx context.Context, results pgx.BatchResults) (*transaction, error) {
	t.tx = results.Tx()
	if err := results.Close(); err != nil {
		if isLockTimeout(err) {
			_, _ = t.conn.Exec(ctx, `ROLLBACK`) // The connection is sound.
		}
		t.release() // The pool closes a connection in this state, so a demoted server is left.
		return nil, t.c.db.Schema.Explain(err)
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
		return // The next transaction has it, or an overdue handler.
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
	if failed := t.call(ctx, call, cancel, handle); failed != nil {
		return failed
	}
	// Deferred triggers are the handler's work too.
	return t.commit(ctx, max(t.c.dbTimeout, t.c.config.Timeout))
}

func (t *transaction) commit(ctx context.Context, timeout time.Duration) *setback {
	if t.chain.extend(t) {
		return t.chain.commit(ctx, t, timeout)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := t.tx.Commit(ctx); err != nil {
		return t.commitFailed(err)
	}
	return nil
}

func (t *transaction) commitFailed(err error) *setback {
	if t.conn.Conn().IsClosed() {
		return &setback{unclear, fmt.Errorf("commit: %w", err)}
	}
	return &setback{onHandler, fmt.Errorf("commit: %w", err)}
}
