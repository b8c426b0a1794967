package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/saga/internal/flow"
)

// A worker gives up its connection and its saga after maxTurns transactions, or
// with the first commit after maxShift. Until then it locks the saga again so
// promptly that a Cancel or a reply that waits for the row may not get it.
const (
	maxTurns = 64
	maxShift = 100 * time.Millisecond
)

// worker is how one connection's worth of work meets the rest of the engine.
type worker struct {
	*Engine
	// stop is closed when no further turn should begin.
	stop <-chan struct{}
	// wake, if set, calls another worker, since where there was one saga there may be more.
	wake chan struct{}
	// dispatch starts a call whose turn has committed.
	dispatch func(call)
}

// claimAny returns the arguments of a shift's first claim. It lists the plans
// from a random one on, so that none starves, and misses no saga.
func (e *Engine) claimAny() []any {
	return e.claimArgs(rand.N(len(e.plans)), len(e.plans), pgtype.Timestamptz{InfinityModifier: pgtype.NegativeInfinity, Valid: true})
}

// claimAfter returns those of a later claim. It looks first where this engine
// last found one of plan's sagas, since those before are locked or gone.
func (e *Engine) claimAfter(plan *Plan) []any {
	since := pgtype.Timestamptz{Time: time.UnixMicro(e.lastDue[plan].Load()), Valid: true}
	return e.claimArgs(slices.Index(e.plans, plan), len(e.plans)+1, since)
}

func (e *Engine) claimArgs(first, count int, since pgtype.Timestamptz) []any {
	names, shapes := make([]string, count), make([]int64, count)
	for i := range count {
		plan := e.plans[(first+i)%len(e.plans)]
		names[i], shapes[i] = plan.Name, plan.Shape
	}
	return []any{names, shapes, since}
}

// work takes due sagas from step to step on one connection, for a while. It
// reports whether it found any, and whether it stopped for want of more.
func (w *worker) work(ctx context.Context) (found, drained bool, err error) {
	var last *turn
	err = w.withLock(ctx, func(tx pgx.Tx, locked *row) (err error) {
		until := time.Now().Add(w.Shift)
		for n := 1; locked != nil && err == nil; n++ {
			select {
			case <-w.stop:
				return nil
			default:
			}
			if last == nil || last.row.id != locked.id {
				w.lastDue[w.planOf(locked.definition, locked.shape)].Store(locked.due.UnixMicro())
				ring(w.wake)
			}
			last = &turn{worker: w, tx: tx, row: locked}
			if n < maxTurns {
				last.until = until
			}
			locked, err = last.take(ctx)
		}
		return err
	}, claimSQL, w.claimAny()...)
	if last == nil {
		return false, true, err
	}
	if err != nil && ctx.Err() == nil {
		return true, false, w.salvage(ctx, last, err)
	}
	return true, last.claimed, err
}

// salvage deals, in a new transaction, with a turn that did not commit: its
// step timed out and lost the connection, say, or broke a deferred constraint.
func (w *worker) salvage(ctx context.Context, broken *turn, cause error) error {
	id := broken.row.id
	if ran := broken.ran; ran != nil {
		if ran.err == nil {
			ran.err = fmt.Errorf("commit: %w", cause)
		}
		err := w.withLock(ctx, func(tx pgx.Tx, locked *row) error {
			if w.planOf(locked.definition, locked.shape) == nil {
				return nil
			}
			_, err := (&turn{worker: w, tx: tx, row: locked, failed: ran}).take(ctx)
			return err
		}, lockSQL, id)
		if err == nil {
			return nil
		}
	}
	// No step is to blame. Move the saga back, or it would be first in line for ever.
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	const postpone = `UPDATE inorder.sagas SET due_at = inorder.saga_now() + interval '5 seconds',
		stalled_at = coalesce(stalled_at, inorder.saga_now()) WHERE id = $1::text AND due_at IS NOT NULL`
	if err := w.db.Run(ctx, pg.Exec(postpone, id)); err != nil {
		return errors.Join(cause, err)
	}
	w.Logger.ErrorContext(ctx, "saga could not be advanced; will retry", "saga", id, "error", cause)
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
