package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/outbox"
)

const (
	// sweepEvery is how often a shard is swept, unless the retention is shorter.
	sweepEvery = time.Minute
	// A replica looks this often for shards that are due.
	soonestLook, latestLook = 100 * time.Millisecond, 2 * time.Second
	// maxAbandoned bounds the calls of Archive that may hang at once. Each holds a page.
	maxAbandoned = 4
)

// maintenance sweeps and reconciles shards, beside the publishing and each on a
// goroutine of its own. The database remembers when each was last done, so the
// work is done once, however many replicas come and go.
type maintenance struct {
	*Relay
	// db is the current session's.
	db *atomic.Pointer[store.Store]
	// archiving counts the calls of Archive that have not returned.
	archiving atomic.Int64
}

// job is a kind of maintenance.
type job struct {
	kind work
	// every is the time between two rounds of a shard, or zero while there is nothing to do.
	every func() time.Duration
	due   func(db *store.Store, ctx context.Context, replica string, every time.Duration) ([]store.Shard, error)
	do    func(ctx context.Context, db *store.Store, shard store.Shard) error
}

func (m *maintenance) jobs() []job {
	return []job{
		{workSweep, func() time.Duration { return min(m.retention(), sweepEvery) }, (*store.Store).DueForSweep, m.sweep},
		{workReconciling, func() time.Duration { return m.config.ReconcileEvery }, (*store.Store).DueForReconciliation, m.reconcile},
	}
}

func (m *maintenance) run(ctx context.Context, j job) {
	for failures := 0; ; {
		pause := min(max(cmp.Or(j.every(), sweepEvery)/4, soonestLook), latestLook)
		if failures > 0 {
			pause = retry.Delay(failures, pause, sweepEvery/4)
		}
		if !retry.Sleep(ctx, pause) {
			return
		}
		err := m.round(ctx, j)
		if ctx.Err() != nil || errors.Is(err, store.ErrNewEpoch) {
			continue
		}
		if m.troubles.set(j.kind, err); err == nil {
			failures = 0
			continue
		}
		failures++
		m.config.Logger.Error(string(j.kind)+" failed; will retry", "error", err)
	}
}

// round does the job for each shard that is due. One shard's failure must not starve the others.
func (m *maintenance) round(ctx context.Context, j job) error {
	db, every := m.db.Load(), j.every()
	if every == 0 {
		return nil
	}
	due, err := j.due(db, ctx, m.id, every)
	for _, shard := range due {
		if failed := j.do(ctx, db, shard); ctx.Err() != nil || errors.Is(failed, store.ErrNewEpoch) {
			return failed
		} else if failed != nil {
			err = failed
			m.troubles.set(j.kind, err) // The rest of the round may take long.
		}
	}
	return err
}

func (m *maintenance) reconcile(ctx context.Context, db *store.Store, shard store.Shard) error {
	stored, err := db.Positions(ctx, []store.Shard{shard})
	if err != nil || stored[0].Restored { // The session is rebuilding it.
		return err
	}
	walk := &store.Reconciliation{Position: stored[0]}
	defer func() { m.observer.strays.Add(ctx, walk.Strays) }()
	for !walk.Done {
		started := time.Now()
		if err := db.Reconcile(ctx, walk); err != nil {
			return err
		}
		retry.Sleep(ctx, time.Since(started)) // It reads every event, so it takes half a connection at most.
	}
	if walk.Strays > 0 {
		m.config.Logger.Warn("reconciliation found stray events, which will now be published", "shard", shard, "events", walk.Strays)
	}
	return db.Reconciled(ctx, walk)
}

// retention is the one in force, or zero if this replica may delete nothing.
func (m *maintenance) retention() time.Duration {
	policy := m.policy.inForce.Load()
	if policy.EventRetention == Forever || policy.Archive && m.config.Archive == nil {
		return 0
	}
	return policy.EventRetention
}

// sweep walks a shard from its oldest events until it meets only young ones.
func (m *maintenance) sweep(ctx context.Context, db *store.Store, shard store.Shard) error {
	now, err := db.Snapshot(ctx)
	if err != nil {
		return err
	}
	// Old rows that were restored from another cluster may sort after all of ours.
	for _, after := range []store.Mark{{}, {Xid: now.Xmax}} {
		for more := true; more; {
			retention := m.retention()
			if retention == 0 {
				return nil
			}
			page, err := db.Expiry(ctx, shard, after, retention)
			if err != nil {
				return err
			}
			for marks := page.Expired; len(marks) > 0; {
				done, err := m.archive(ctx, db, shard, marks)
				if err == nil {
					err = db.Delete(ctx, shard, marks[:done], retention, m.config.Archive != nil)
				}
				if err != nil {
					return err
				}
				marks = marks[done:]
			}
			after, more = page.Last, page.More
		}
	}
	return db.Swept(ctx, shard)
}

// archive gives the first page of the events at the marks to any Archive, and returns how many marks that covers.
func (m *maintenance) archive(ctx context.Context, db *store.Store, shard store.Shard, marks []store.Mark) (int, error) {
	if m.config.Archive == nil {
		return len(marks), nil
	}
	if hung := m.archiving.Load(); hung >= maxAbandoned {
		return 0, fmt.Errorf("Config.Archive: %d calls overran their deadline and have yet to return", hung)
	}
	page, err := db.ReadMarks(ctx, shard, marks)
	if err != nil || len(page.Rows) == 0 { // Another replica has deleted them.
		return len(marks), err
	}
	events, identity := make([]outbox.Event, len(page.Rows)), m.policy.inForce.Load().Outbox
	for i, row := range page.Rows {
		events[i] = row.Event
		events[i].Outbox = identity
	}
	m.archiving.Add(1)
	err = usertx.Run(ctx, m.config.ArchiveTimeout, func(ctx context.Context) error {
		defer m.archiving.Add(-1)
		return m.config.Archive(ctx, events)
	})
	if err != nil {
		return 0, fmt.Errorf("Config.Archive: %w", err)
	}
	return page.Rows[len(page.Rows)-1].Request + 1, nil
}
