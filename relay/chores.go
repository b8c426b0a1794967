package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// sweepEvery is how often a shard is swept, unless the retention is shorter.
const sweepEvery = time.Minute

// doChores sweeps and reconciles the shards that this replica owns, beside the
// publishing. The database remembers when each was last done, so the work is
// done once, however many replicas come and go.
func (r *Relay) doChores(ctx context.Context) {
	sweepPeriod := min(r.config.Retention, sweepEvery)
	pause := max(min(sweepPeriod, r.config.ReconcileEvery)/4, 100*time.Millisecond)
	for retry.Sleep(ctx, pause) {
		db, err := store.Open(ctx, r.pool, pg.Schema(r.config.Schema))
		if err == nil {
			err = r.doChore(ctx, db, store.Reconciling, r.config.ReconcileEvery, r.reconcile)
			if r.config.Retention != Forever {
				err = errors.Join(err, r.doChore(ctx, db, store.Sweeping, sweepPeriod, r.sweep))
			}
		}
		if err != nil && ctx.Err() == nil {
			r.config.Logger.Error("sweep or reconciliation failed; will retry", "error", err)
		}
	}
}

func (r *Relay) doChore(ctx context.Context, db *store.Store, chore store.Chore, every time.Duration,
	work func(context.Context, *store.Store, store.Shard) error,
) error {
	due, err := db.DueFor(ctx, chore, r.id, every)
	for _, shard := range due {
		// One shard's failure must not starve the others.
		if failed := work(ctx, db, shard); failed != nil {
			err = failed
		} else if err := db.Done(ctx, chore, shard); err != nil {
			return err
		}
	}
	return err
}

func (r *Relay) reconcile(ctx context.Context, db *store.Store, shard store.Shard) error {
	stored, err := db.Positions(ctx, []store.Shard{shard})
	if err != nil {
		return err
	}
	walk := store.Reconciliation{Position: stored[0]}
	defer func() { r.observer.strays.Add(ctx, walk.Strays) }()
	for !walk.Done {
		started := time.Now()
		if err := db.Reconcile(ctx, &walk); err != nil {
			return err
		}
		retry.Sleep(ctx, time.Since(started)) // It reads every event and is in no hurry.
	}
	if walk.Strays > 0 {
		r.config.Logger.Warn("reconciliation found stray events, which will now be published", "shard", shard, "events", walk.Strays)
	}
	return nil
}

// sweep walks a shard from its oldest events until it meets only young ones.
func (r *Relay) sweep(ctx context.Context, db *store.Store, shard store.Shard) error {
	now, err := db.Snapshot(ctx)
	if err != nil {
		return err
	}
	// Old rows that were restored from another cluster may sort after all of ours.
	for _, after := range []store.Mark{{}, {Xid: now.Xmax}} {
		for more := true; more; {
			page, err := db.Expiry(ctx, shard, after, r.config.Retention)
			if err != nil {
				return err
			}
			if err := r.discard(ctx, db, shard, page.Expired); err != nil {
				return err
			}
			after, more = page.Last, page.More
		}
	}
	return nil
}

// discard archives and deletes the events at the marks.
func (r *Relay) discard(ctx context.Context, db *store.Store, shard store.Shard, marks []store.Mark) error {
	for len(marks) > 0 {
		done := len(marks)
		if r.config.Archive != nil {
			page, err := db.ReadMarks(ctx, shard, marks)
			if err != nil || len(page.Rows) == 0 {
				return err
			}
			events := make([]outbox.Event, len(page.Rows))
			for i, row := range page.Rows {
				events[i], done = row.Event, row.Request+1
			}
			if err := r.config.Archive(ctx, events); err != nil {
				return fmt.Errorf("archive: %w", err)
			}
		}
		if err := db.Delete(ctx, shard, marks[:done]); err != nil {
			return err
		}
		marks = marks[done:]
	}
	return nil
}
