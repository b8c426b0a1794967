package admin

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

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

func (a *Admin) readBacklog(ctx context.Context) (Backlog, error) {
	var b, sampled Backlog
	err := a.db.Run(ctx, store.CountBacklog(&b.Events, &b.OldestSeconds, &b.Estimated))
	if err != nil || !b.Estimated {
		return b, err
	}
	err = a.db.Run(ctx, store.EstimateBacklog(&sampled.Events, &sampled.OldestSeconds))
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
		return backlog, err
	})
	select {
	case <-ctx.Done():
		return Backlog{}, ctx.Err()
	case result := <-done:
		return result.Val.(Backlog), result.Err
	}
}
