package admin

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
)

// Backlog is the committed events that the broker has not confirmed.
type Backlog struct {
	Events int64 `json:"backlog"`
	// OldestSeconds is how long the oldest of them has waited.
	OldestSeconds float64 `json:"oldest_waiting_seconds"`
	// Estimated means that there were too many to count, so both figures come from a sample.
	Estimated bool `json:"backlog_estimated"`
}

const (
	// countedEvents bounds the rows read for an exact count.
	countedEvents = 50_000
	// sampledPages bounds those read for an estimate.
	sampledPages = 400
)

const countBacklogSQL = `
	SELECT count(*) FILTER (WHERE waiting), ` + oldestSQL + `, count(*) > $1::bigint
	FROM (SELECT created_at, waiting FROM inorder.backlog_candidates LIMIT $1::bigint + 1) e`

const oldestSQL = `greatest(extract(epoch FROM clock_timestamp() - min(created_at) FILTER (WHERE waiting)), 0)::float8`

// sampleSQL returns a FROM clause for some pages of a table, as t, each row of
// which stands for s.weight rows. It goes by the table's size, since statistics
// may be stale, and takes the same pages each time, so that a trend is smooth.
func sampleSQL(table string, pages int) string {
	return fmt.Sprintf(`
		(SELECT greatest(pg_relation_size(tableoid) / current_setting('block_size')::float8 / %[2]d, 1) AS weight
		 FROM %[1]s LIMIT 1) s,
		LATERAL (SELECT * FROM %[1]s TABLESAMPLE SYSTEM (100 / s.weight) REPEATABLE (0)) t`, table, pages)
}

// nextSQL is the version at the cursor of the aggregate of the row t.
const nextSQL = `coalesce((SELECT next_version FROM inorder.cursors
	WHERE aggregate_type = t.aggregate_type AND aggregate_id = t.aggregate_id), 1)`

var estimateBacklogSQL = `
	SELECT coalesce(sum(weight) FILTER (WHERE waiting), 0)::bigint, ` + oldestSQL + `
	FROM (SELECT weight, created_at, version >= ` + nextSQL + ` AS waiting FROM ` + sampleSQL("inorder.events", sampledPages) + ` OFFSET 0) e`

func (a *Admin) readBacklog(ctx context.Context) (Backlog, error) {
	var b, sampled Backlog
	err := a.db.Run(ctx, pg.Exec(countBacklogSQL, countedEvents).Into(&b.Events, &b.OldestSeconds, &b.Estimated))
	if err != nil || !b.Estimated {
		return b, err
	}
	err = a.db.Run(ctx, pg.Exec(estimateBacklogSQL).Into(&sampled.Events, &sampled.OldestSeconds))
	b.Events, b.OldestSeconds = max(b.Events, sampled.Events), max(b.OldestSeconds, sampled.OldestSeconds)
	return b, err
}

// backlogFreshness is how long callers share a reading.
const backlogFreshness = time.Second

type backlogCache struct {
	reading singleflight.Group
	latest  atomic.Pointer[backlogReading]
}

type backlogReading struct {
	Backlog
	at time.Time
}

// Backlog returns the backlog as it was at most a second ago. Callers share
// one reading, whose work is bounded, so an application may ask on every
// request, to shed load.
func (a *Admin) Backlog(ctx context.Context) (Backlog, error) {
	cache := &a.backlog
	if latest := cache.latest.Load(); latest != nil && time.Since(latest.at) < backlogFreshness {
		return latest.Backlog, nil
	}
	done := cache.reading.DoChan("", func() (any, error) {
		// One caller's leaving must not fail the others.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), store.Timeout)
		defer cancel()
		backlog, err := a.readBacklog(ctx)
		if err == nil {
			cache.latest.Store(&backlogReading{backlog, time.Now()})
		}
		return nil, err
	})
	select {
	case <-ctx.Done():
		return Backlog{}, ctx.Err()
	case result := <-done:
		if result.Err != nil {
			return Backlog{}, result.Err
		}
		return cache.latest.Load().Backlog, nil
	}
}
