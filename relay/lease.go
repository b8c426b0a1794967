package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/store"
)

const (
	// Shards move within renewEvery of a clean stop, and leaseTerm more of a kill.
	renewEvery = 500 * time.Millisecond
	leaseTerm  = 4 * time.Second
	// landingTime is how long a handover waits for the broker's answers. What is
	// unanswered by then is sent again by the next owner.
	landingTime = 1500 * time.Millisecond
)

// errShardsChanged ends a term that lost shards or gave some up.
var errShardsChanged = errors.New("shards changed")

// renew keeps the lease, and follows the share of the shards that comes with it.
func (t *term) renew(ctx context.Context) error {
	if !isDue(t.renewAt) {
		return nil
	}
	lease, err := t.db.Renew(ctx, t.id, leaseTerm, t.courier.stall() != nil, store.RecordTopics(t.id, t.config.Topics))
	if err != nil {
		return err
	}
	t.renewed.Store(new(time.Now()))

	if lost := without(t.shards, lease.Shards); len(lost) > 0 {
		t.config.Logger.Warn("lease ran out, and another replica took over", "shards", lost)
		return t.end(t.windDown(ctx))
	}
	if len(lease.Shards) > lease.Quota {
		surplus := lease.Shards[lease.Quota:]
		t.config.Logger.Info("handing shards over", "shards", surplus)
		return t.end(errors.Join(t.windDown(ctx), t.db.Release(ctx, t.id, surplus)))
	}
	if gained := without(lease.Shards, t.shards); len(gained) > 0 {
		if err := t.take(ctx, gained); err != nil {
			return err
		}
	}
	t.renewAt = time.Now().Add(renewEvery)
	return nil
}

// end ends the term after a handover. If that failed, it costs duplicates.
func (t *term) end(handover error) error {
	if handover != nil && !errors.Is(handover, context.Canceled) { // A relay that is stopping tries again.
		t.config.Logger.Warn("could not hand over cleanly", "error", handover)
	}
	return errShardsChanged
}

func without(shards, others []store.Shard) []store.Shard {
	return slices.DeleteFunc(slices.Clone(shards), func(shard store.Shard) bool { return slices.Contains(others, shard) })
}

func (t *term) take(ctx context.Context, shards []store.Shard) error {
	stored, err := t.db.Positions(ctx, shards)
	if err != nil {
		return err
	}
	for _, position := range stored {
		if position.Restored {
			t.rebuilds = append(t.rebuilds, &store.Reconciliation{Position: position})
		} else {
			t.source.add(position)
		}
	}
	t.shards = append(t.shards, shards...)
	t.follower.fallBehind()
	t.pollAt, t.retryAt, t.lastEvent = time.Time{}, time.Time{}, time.Now()
	t.config.Logger.Info("took shards", "shards", shards, "restored", len(t.rebuilds))
	return nil
}

// rebuild goes one page further with a shard that was restored from a dump.
// Once holds cover all that is unpublished, the shard can be read from now on.
func (t *term) rebuild(ctx context.Context) error {
	if len(t.rebuilds) == 0 {
		return nil
	}
	r := t.rebuilds[0]
	if err := t.db.Reconcile(ctx, r); err != nil {
		return err
	}
	t.moreBehind = t.moreBehind || r.Strays > 0
	if r.Done {
		t.rebuilds = t.rebuilds[1:]
		t.source.add(r.Position)
		return t.admit(ctx, nil, func() progress { return progress{positions: positions{r.Position.Shard: r.Position.Snapshot}} })
	}
	return nil
}

// windDown saves all that the broker confirms, so that the next owner sends none of it again.
func (t *term) windDown(ctx context.Context) error {
	t.courier.land(ctx)
	return t.saveAll(ctx)
}

func (t *term) leave(ctx context.Context) error {
	return errors.Join(t.windDown(ctx), t.db.Leave(ctx, t.id))
}
