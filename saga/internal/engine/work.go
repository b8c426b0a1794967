package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/saga/internal/flow"
)

// row is a locked saga.
type row struct {
	id, instance, definition string
	shape                    int64
	state, progress          string
	inbox                    []string
	due, now                 time.Time
	// asked is this process's time before the lock, and so before now.
	asked time.Time
}

const (
	// The timeout frees the saga if this process freezes with it locked.
	selectRow = `SELECT id, instance::text, definition, shape, state, progress, inbox, due_at, inorder.saga_now(),
		set_config('idle_in_transaction_session_timeout', $1::text, true) FROM `
	claimSQL = selectRow + `inorder.saga_claim($2::text[], $3::bigint[])`
	lockSQL  = selectRow + `inorder.saga_lock($2::text, $3::boolean) WHERE due_at IS NOT NULL`

	// A failed step is rolled back to here, with the saga still locked.
	savepointSQL = `SAVEPOINT inorder_step`
	rollbackSQL  = `ROLLBACK TO inorder_step`
	releaseSQL   = `RELEASE inorder_step`
)

// maxTurns is how many transactions a saga gets before others have theirs.
const maxTurns = 32

// queueLock adds a statement that locks a saga to batch. It sets *locked, to
// nil if there was none to lock.
func (e *Engine) queueLock(batch *pgx.Batch, locked **row, sql string, args ...any) {
	const longest = 24 * 24 * time.Hour // The setting is an int32 of milliseconds.
	r := &row{asked: time.Now()}
	args = append([]any{strconv.FormatInt(min(e.patience, longest).Milliseconds(), 10)}, args...)
	batch.Queue(e.db.Schema.SQL(sql), args...).QueryRow(func(result pgx.Row) error {
		err := result.Scan(&r.id, &r.instance, &r.definition, &r.shape, &r.state, &r.progress, &r.inbox, &r.due, &r.now, nil)
		if *locked = r; errors.Is(err, pgx.ErrNoRows) {
			*locked, err = nil, nil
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

// work claims a due saga and takes it from step to step, until it must wait or stop is closed.
func (e *Engine) work(ctx context.Context, stop <-chan struct{}, claimed func()) (found bool, err error) {
	names, shapes := make([]string, len(e.plans)), make([]int64, len(e.plans))
	first := rand.N(len(e.plans)) // So that no definition starves.
	for i := range e.plans {
		plan := e.plans[(first+i)%len(e.plans)]
		names[i], shapes[i] = plan.Name, plan.Shape
	}

	var last *turn
	err = e.withLock(ctx, func(tx pgx.Tx, locked *row) (err error) {
		claimed()
		for n := 1; locked != nil && err == nil; n++ {
			select {
			case <-stop:
				return nil
			default:
			}
			last = &turn{Engine: e, tx: tx, row: locked}
			locked, err = last.take(ctx, n < maxTurns)
		}
		return err
	}, claimSQL, names, shapes)
	if err != nil && last != nil && ctx.Err() == nil {
		err = e.salvage(ctx, last, err)
	}
	return last != nil, err
}

// salvage deals, in a new transaction, with a turn that did not commit: its
// step timed out and lost the connection, say, or broke a deferred constraint.
func (e *Engine) salvage(ctx context.Context, broken *turn, cause error) error {
	id := broken.row.id
	if ran := broken.ran; ran != nil {
		if ran.err == nil {
			ran.err = fmt.Errorf("commit: %w", cause)
		}
		err := e.withLock(ctx, func(tx pgx.Tx, locked *row) error {
			if e.planOf(locked.definition, locked.shape) == nil {
				return nil
			}
			_, err := (&turn{Engine: e, tx: tx, row: locked, failed: ran}).take(ctx, false)
			return err
		}, lockSQL, id, true)
		if err == nil {
			return nil
		}
	}
	// No step is to blame. Move the saga back, or it would be first in line for ever.
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	const postpone = `UPDATE inorder.sagas SET due_at = inorder.saga_now() + interval '5 seconds' WHERE id = $1::text AND due_at IS NOT NULL`
	if err := e.db.Run(ctx, pg.Exec(postpone, id)); err != nil {
		return errors.Join(cause, err)
	}
	e.Logger.ErrorContext(ctx, "saga could not be advanced; will retry", "saga", id, "error", cause)
	return nil
}

// ran identifies an attempt at a local action, and how it failed.
type ran struct {
	address  string
	undoing  bool
	failures int
	err      error
}

func (r *ran) is(f *flow.Frame) bool {
	return r != nil && r.address == f.Address && r.undoing == f.Undoing && r.failures == f.Failures
}
