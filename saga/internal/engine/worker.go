package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/internal/wake"
)

// worker takes sagas that are due from turn to turn.
type worker struct {
	*Engine
	// stop ends when no further turn should begin.
	stop context.Context
	// idle calls a worker that has no saga. One that finds a saga calls the next, so an idle engine polls once, not once a worker.
	idle chan struct{}
	// dispatch starts a call whose turn has committed.
	dispatch func(call)
}

// row is a saga that is being locked. Its ID is empty if there was none.
type row struct {
	store.LockedSaga
	// opening locks it, as a transaction begins.
	opening *pgx.Batch
	// searched means that opening looks at all sagas that are due.
	searched bool
	// asked is this process's time before the lock, and so before Now.
	asked time.Time
}

func (w *worker) lock(statement func(*store.LockedSaga) pg.Statement) *row {
	r := &row{asked: time.Now()}
	r.opening = w.db.Batch(statement(&r.LockedSaga), store.Savepoint(stepSavepoint))
	return r
}

// lockDue looks at the plans from a random one on, so that none starves. After one of a plan's
// sagas it looks first where this engine found the last, since those before are locked or gone.
func (w *worker) lockDue(after *Plan) *row {
	first, count, since := rand.N(len(w.plans)), len(w.plans), time.Time{}
	if after != nil {
		first, count, since = slices.Index(w.plans, after), count+1, time.UnixMicro(w.lastDue[after].Load())
	}
	names, shapes := make([]string, count), make([]int64, count)
	for i := range count {
		plan := w.plans[(first+i)%len(w.plans)]
		names[i], shapes[i] = plan.Name, plan.Shape
	}
	r := w.lock(func(s *store.LockedSaga) pg.Statement { return store.LockDueSaga(s, names, shapes, since) })
	r.searched = true
	return r
}

func (w *worker) serve(ctx context.Context) {
	for failures := 0; w.stop.Err() == nil; {
		_, drained, err := w.work(ctx)
		switch {
		case w.stop.Err() != nil:
		case pg.Code(err) == pgerrcode.ReadOnlySQLTransaction && w.db.Pool.Stat().IdleConns() > 0:
			// A failover leaves the pool full of such connections, and each failure closes one.
		case err != nil:
			failures++
			w.Logger.ErrorContext(ctx, "saga engine cannot work; will retry", "error", err)
			retry.Sleep(w.stop, retry.Delay(failures, 50*time.Millisecond, time.Second))
		case drained:
			failures = 0
			select {
			case <-w.stop.Done():
			case <-w.idle:
			}
		}
	}
}

// work gives turns on one connection, for as long as it may keep that. It reports
// whether it found any saga, and whether it stopped for want of more.
func (w *worker) work(ctx context.Context) (found, drained bool, err error) {
	r := w.lockDue(nil)
	tx, err := w.Pool.Begin(w.stop, r.opening)
	if err != nil {
		return false, false, err
	}
	return w.turns(ctx, w.stop, tx, r)
}

// turns goes on from a transaction that has run r's opening, and ends it.
func (w *worker) turns(ctx, stop context.Context, tx *usertx.Tx, r *row) (found, drained bool, err error) {
	for tx != nil {
		plan := w.planOf(r.Definition, r.Shape)
		if plan == nil || stop.Err() != nil {
			tx.End(ctx)
			return found, r.searched, nil
		}
		if found = true; r.searched {
			w.lastDue[plan].Store(r.Due.UnixMicro())
			wake.Signal(w.idle)
		}
		t := &turn{worker: w, tx: tx, row: r, plan: plan}
		if tx, r, err = t.take(ctx); err != nil {
			return true, false, w.salvage(ctx, t, err)
		}
	}
	return true, false, nil
}

// salvage deals, in a new transaction, with a turn that did not commit: its step
// was abandoned with the connection, say, or broke a deferred constraint.
func (w *worker) salvage(ctx context.Context, broken *turn, cause error) error {
	id := broken.row.ID
	if a := broken.own; a != nil && a.err != nil && ctx.Err() == nil {
		r := w.lock(func(s *store.LockedSaga) pg.Statement { return store.LockSaga(s, id) })
		tx, err := w.Pool.Begin(ctx, r.opening)
		if err == nil {
			stop := w.stop
			if r.Revision == a.revision {
				stop = ctx // Counting the failure is work in hand.
			}
			_, _, err = w.turns(ctx, stop, tx, r)
		} else if errors.Is(a.err, context.DeadlineExceeded) {
			return err // Another replica may be hanging in it now. It is counted when this one next has the saga.
		}
		w.attempts.forget(a)
		return err
	}
	if ctx.Err() != nil {
		return nil
	}
	if err := w.Pool.Run(ctx, store.PostponeSaga(&broken.row.LockedSaga, 5*time.Second, pg.ErrorText(cause))); err != nil {
		return errors.Join(cause, err)
	}
	w.Logger.ErrorContext(ctx, "saga could not be advanced; will retry", "saga", id, "error", cause)
	return nil
}
