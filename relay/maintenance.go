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
	// A move waits up to longestYield before each page while there is a backlog. Were it
	// to wait for ever, the hot table would grow just when that costs writers most.
	longestYield = 2 * time.Second
	// An event that is still hot after longestOverstay may hide strays behind it.
	longestOverstay = 2 * time.Minute
	// A block has the events of one period, which is this part of the retention, and a day at most.
	periodsRetained, longestPeriod = 8, 24 * time.Hour
)

// maintenance moves events into blocks, and sweeps and reconciles shards, beside
// the publishing and each on a goroutine of its own. The database remembers when
// each was last done, so the work is done once, however many replicas come and go.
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
	dueForReconciliation := func(db *store.Store, ctx context.Context, replica string, every time.Duration) ([]store.Shard, error) {
		return db.DueForReconciliation(ctx, replica, every, m.overstay())
	}
	return []job{
		{workMoving, m.moveAfter, (*store.Store).DueForMove, m.move},
		{workSweep, func() time.Duration { return min(m.retention(), sweepEvery) }, (*store.Store).DueForSweep, m.sweep},
		// A participant's database has a relay, and often no saga engine.
		{workReplySweep, func() time.Duration { return sweepEvery }, (*store.Store).DueForReplySweep, sweepReplies},
		{workReconciling, func() time.Duration { return m.config.ReconcileEvery }, dueForReconciliation, m.reconcile},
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

// overstay is the age at which a hot event calls for a reconciliation. One normally
// moves within two rounds, but a backlog explains any age.
func (m *maintenance) overstay() time.Duration {
	if m.backlogged.Load() {
		return m.config.ReconcileEvery
	}
	return 4 * min(m.moveAfter(), longestOverstay/4)
}

func (m *maintenance) reconcile(ctx context.Context, db *store.Store, shard store.Shard) error {
	stored, err := db.Positions(ctx, []store.Shard{shard})
	if err != nil || stored[0].Restored { // The session is rebuilding it.
		return err
	}
	walk := &store.Reconciliation{Position: stored[0]}
	defer func() { m.observer.strays.Add(ctx, walk.Strays) }()
	for !walk.Done {
		started, before := time.Now(), walk.Strays
		if err := db.Reconcile(ctx, walk); err != nil {
			return err
		}
		if !walk.Done && walk.Strays == before { // In an outage millions are hot, and none is a stray.
			retry.Sleep(ctx, 9*time.Since(started))
		}
	}
	if walk.Strays > 0 {
		m.config.Logger.Warn("reconciliation found stray events, which will now be published", "shard", shard, "events", walk.Strays)
	}
	return db.Reconciled(ctx, walk)
}

// moveAfter is both how long an event stays hot, and the time between a shard's moves.
// Only blocks are swept, so it is never longer than the retention.
func (m *maintenance) moveAfter() time.Duration {
	return min(m.config.MoveAfter, cmp.Or(m.policy.inForce.Load().EventRetention, Forever))
}

func (m *maintenance) move(ctx context.Context, db *store.Store, shard store.Shard) error {
	retention := cmp.Or(m.policy.inForce.Load().EventRetention, Forever)
	walk := &store.Move{Shard: shard, Age: m.moveAfter(), Period: min(retention/periodsRetained, longestPeriod)}
	for !walk.Done {
		for until := time.Now().Add(longestYield); m.backlogged.Load() && !isDue(until) && ctx.Err() == nil; {
			retry.Sleep(ctx, soonestLook/4)
		}
		started, before := time.Now(), walk.Moved
		if err := db.Move(ctx, walk); err != nil {
			return err
		}
		if !walk.Done && walk.Moved == before { // These are held, as millions are in an outage.
			retry.Sleep(ctx, 4*time.Since(started))
		}
	}
	return db.Moved(ctx, shard)
}

// retention is the one in force, or zero if this replica may delete nothing.
func (m *maintenance) retention() time.Duration {
	policy := m.policy.inForce.Load()
	if policy.EventRetention == Forever || policy.Archive && m.config.Archive == nil {
		return 0
	}
	return policy.EventRetention
}

// sweep deletes a shard's blocks from the oldest on.
func (m *maintenance) sweep(ctx context.Context, db *store.Store, shard store.Shard) error {
	for {
		retention := m.retention()
		if retention == 0 {
			return nil
		}
		blocks, err := db.Expired(ctx, shard, retention)
		if err != nil {
			return err
		}
		if len(blocks.Numbers) == 0 {
			return db.Swept(ctx, shard)
		}
		if err := m.archive(ctx, db, blocks); err != nil {
			return err
		}
		if allowed, err := db.Delete(ctx, blocks, retention, m.config.Archive != nil); !allowed {
			return err
		}
	}
}

func sweepReplies(ctx context.Context, db *store.Store, _ store.Shard) error {
	return db.SweepReplies(ctx)
}

// archive gives the blocks' events to any Archive.
func (m *maintenance) archive(ctx context.Context, db *store.Store, blocks store.Blocks) error {
	if m.config.Archive == nil {
		return nil
	}
	if hung := m.archiving.Load(); hung >= maxAbandoned {
		return fmt.Errorf("Config.Archive: %d calls overran their deadline and have yet to return", hung)
	}
	rows, err := db.ReadBlocks(ctx, blocks)
	if err != nil || len(rows) == 0 { // Another replica has deleted them.
		return err
	}
	events, identity := make([]outbox.Event, len(rows)), m.policy.inForce.Load().Outbox
	for i, row := range rows {
		events[i] = row.Event
		events[i].Outbox = identity
	}
	m.archiving.Add(1)
	err = usertx.Run(ctx, m.config.ArchiveTimeout, func(ctx context.Context) error {
		defer m.archiving.Add(-1)
		return m.config.Archive(ctx, events)
	})
	if err != nil {
		return fmt.Errorf("Config.Archive: %w", err)
	}
	return nil
}
