package engine

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/inorder/inorder/saga/internal/flow"
)

// row is a locked saga.
type row struct {
	id, instance, definition string
	shape                    int64
	revision                 int32
	state, progress          string
	trace                    map[string]string
	inbox                    []string
	due, now                 time.Time
	// decoded stands in for progress, if this worker has just written it.
	decoded *flow.Progress
	// asked is this process's time before the lock, and so before now.
	asked time.Time
}

const (
	// The timeout frees the saga if this process freezes with it locked.
	selectLocked = `SELECT set_config('idle_in_transaction_session_timeout', $1::text, true), `
	selectRow    = selectLocked + `id, instance::text, definition, shape, revision, state, progress, trace, inbox, due_at,
		inorder.saga_now() FROM `
	claimSQL = selectRow + `inorder.saga_claim($2::text[], $3::bigint[], $4::timestamptz)`
	lockSQL  = selectRow + `inorder.saga_lock($2::text) WHERE due_at IS NOT NULL`
	keepSQL  = selectLocked + `inorder.saga_keep($2::text, $3::integer, $4::timestamptz)`

	// A failed step is rolled back to here, with the saga still locked.
	savepointSQL = `SAVEPOINT inorder_step`
	rollbackSQL  = `ROLLBACK TO inorder_step`
	releaseSQL   = `RELEASE inorder_step`
)

func (e *Engine) idleTimeout() string {
	const longest = 24 * 24 * time.Hour // The setting is an int32 of milliseconds.
	return strconv.FormatInt(min(e.patience, longest).Milliseconds(), 10)
}

// queueLock adds a statement that locks a saga to batch. It sets *locked,
// unless there was none to lock.
func (e *Engine) queueLock(batch *pgx.Batch, locked **row, sql string, args ...any) {
	r := &row{asked: time.Now()}
	batch.Queue(e.db.Schema.SQL(sql), append([]any{e.idleTimeout()}, args...)...).QueryRow(func(result pgx.Row) error {
		err := result.Scan(nil, &r.id, &r.instance, &r.definition, &r.shape, &r.revision, &r.state, &r.progress, &r.trace,
			&r.inbox, &r.due, &r.now)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		*locked = r
		return err
	})
	batch.Queue(savepointSQL)
}

// queueKeep is queueLock for a saga that the batch has just saved. If anything
// has happened to it since, it is left for a claim.
func (e *Engine) queueKeep(batch *pgx.Batch, locked **row, saved row) {
	saved.asked = time.Now()
	batch.Queue(e.db.Schema.SQL(keepSQL), e.idleTimeout(), saved.id, saved.revision, saved.due).QueryRow(func(result pgx.Row) error {
		var now pgtype.Timestamptz
		err := result.Scan(nil, &now)
		if now.Valid {
			saved.now, *locked = now.Time, &saved
		}
		return err
	})
	batch.Queue(savepointSQL)
}

// withLock calls do in a transaction that holds the saga that sql locks, if there is one.
func (e *Engine) withLock(ctx context.Context, do func(pgx.Tx, *row) error, sql string, args ...any) error {
	// A connection that has gone silent must not hold a worker for ever.
	opening, cancel := context.WithTimeout(ctx, e.patience)
	defer cancel()
	tx, err := e.db.Pool.BeginTx(opening, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return err
	}
	defer func() {
		closing, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		_ = tx.Rollback(closing) // What matters was committed by a batch; a failure closes the connection.
	}()
	var locked *row
	var batch pgx.Batch
	e.queueLock(&batch, &locked, sql, args...)
	if err := tx.SendBatch(opening, &batch).Close(); err != nil || locked == nil {
		return err
	}
	return do(tx, locked)
}
