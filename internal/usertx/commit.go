package usertx

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/internal/eventtx"
	"github.com/inorder/inorder/internal/pg"
)

// Commit runs closing and commits. If it returns nil, the disk and any synchronous
// standby have the transaction, and all that it read.
//
// If another transaction waits for a connection, its start travels with the commit.
func (t *Tx) Commit(ctx context.Context, closing *pgx.Batch) error {
	if t.mayChain() {
		select {
		case w := <-t.pool.waiting:
			next, err := t.commit(ctx, closing, w.opening)
			w.begun <- next
			return err
		default:
		}
	}
	_, err := t.commit(ctx, closing, nil)
	return err
}

// CommitAndBegin is [Tx.Commit] for a caller that has more to do. If the connection
// can be kept, it also begins the next transaction and runs opening, in the same
// round trip. Otherwise next is nil, and what opening's callbacks saw means nothing.
func (t *Tx) CommitAndBegin(ctx context.Context, closing, opening *pgx.Batch) (next *Tx, err error) {
	if !t.mayChain() {
		opening = nil
	}
	b, err := t.commit(ctx, closing, opening)
	return b.tx, err
}

// Discard rolls back a transaction that had nothing to write. Like [Tx.Commit],
// it returns nil only once any synchronous standby has all that it read.
func (t *Tx) Discard(ctx context.Context) error {
	if !t.standby {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, t.pool.Patience)
	defer cancel()
	if err := t.tx.Rollback(ctx); err != nil {
		return err
	}
	return pg.CommitConfirmed(ctx, t.conn.Conn().PgConn(), "")
}

func (t *Tx) mayChain() bool { return !t.standby && !t.lent && time.Since(t.since) < t.pool.ChainFor }

// commit also begins the next transaction, unless opening is nil.
func (t *Tx) commit(ctx context.Context, closing, opening *pgx.Batch) (begun, error) {
	timeout := t.pool.Patience
	if t.called { // Deferred triggers are the code's work too.
		timeout = max(timeout, t.pool.longest)
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var batch pgx.Batch
	queueAll(&batch, closing)
	bare, committed := batch.Len() == 0 && !t.standby, false
	noteCommit := func(pgconn.CommandTag) error { committed = true; return nil }
	next := &Tx{pool: t.pool, tx: t.tx}
	switch {
	case opening != nil:
		batch.Queue(`COMMIT AND CHAIN`).Exec(noteCommit)
		next.queueOpening(&batch, opening, t)
	case !t.standby && !t.lent:
		batch.Queue(`COMMIT`).Exec(noteCommit)
	}
	err := t.pool.users.Schema.Explain(sendAs(bounded, t.conn.Conn(), t.role, &batch, bare))
	if err == nil && !committed {
		// The chain leaves End a transaction to roll back, which closes what was lent.
		err = pg.CommitConfirmed(bounded, t.conn.Conn().PgConn(), `COMMIT AND CHAIN`)
		committed = err == nil
	}
	if committed && t.Appends.Load() {
		eventtx.Appended(ctx)
	}

	switch {
	case !committed:
		return begun{}, Blamed(t.blameForCommit(ctx, err), fmt.Errorf("commit: %w", err))
	case opening != nil && err == nil:
		next.lease, t.lease = t.lease, nil
		return begun{tx: next}, nil
	case IsLockTimeout(err):
		return begun{err: err}, nil
	}
	return begun{}, nil // The chain may be the cause of an error, since it inherits READ ONLY.
}

func (t *Tx) blameForCommit(ctx context.Context, err error) Blame {
	switch code := pg.Code(err); {
	case !t.called, ctx.Err() != nil, errors.Is(err, pg.ErrUnconfirmed):
		return NotCode
	case t.conn.Conn().IsClosed():
		return Unclear
	case pgerrcode.IsInsufficientResources(code), pgerrcode.IsSystemError(code):
		return NotCode
	}
	return Code
}
