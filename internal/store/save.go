package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Changes is what a relay has learned. Saving the same changes twice is harmless.
type Changes struct {
	Advances []Advance
	Raises   []Raise
	// Releases delete the holds that these cursors have passed.
	Releases []Advance
	// Positions are saved only for shards that Owner still owns.
	Positions map[Shard]Snapshot
	Owner     string
}

// Advance moves a cursor over confirmed versions.
type Advance struct {
	Aggregate outbox.Aggregate
	Cursor    cursor.Cursor
	// Oldest is when the oldest of their events was created.
	Oldest time.Time
	// First means that the aggregate is thought to have no cursor yet.
	First bool
}

// Raise creates or raises a hold. The reason [cursor.Behind] is no news: it
// leaves standing whatever trouble is recorded for the same version.
type Raise struct {
	Aggregate outbox.Aggregate
	// Version is the one at the cursor.
	Version int64
	Hold    cursor.Hold
	// Wait is the time until the next try. Zero leaves that of a standing hold as it is.
	// A gap waits at least as long as it has stood, up to a minute.
	Wait time.Duration
}

// It is one statement so that a relay which freezes while sending it holds no
// lock. Keys are taken in one order, or two relays would deadlock.
const saveSQL = `WITH advanced AS (` + advanceCursorsSQL + `), released AS (` + releaseHoldsSQL + `), raised AS (` + raiseHoldsSQL + `)` +
	movePositionsSQL

// Save stores the changes, and no position without the cursors and holds that it
// rests on. It does not wait for the disk: what a crash loses only costs
// duplicates, since all that builds on it is lost too.
func (s *Store) Save(ctx context.Context, c Changes) error {
	if len(c.Advances)+len(c.Raises)+len(c.Releases)+len(c.Positions) == 0 {
		return nil
	}
	slices.SortFunc(c.Advances, func(a, b Advance) int { return a.Aggregate.Compare(b.Aggregate) })
	slices.SortFunc(c.Raises, func(a, b Raise) int { return a.Aggregate.Compare(b.Aggregate) })
	advances, err := s.insertFirsts(ctx, c.Advances)
	if err != nil {
		return err
	}
	shards := slices.Sorted(maps.Keys(c.Positions))
	return s.Run(ctx, withoutFlush, pg.Exec(saveSQL, append(cursorArgs(advances),
		column(c.Releases, func(a *Advance) string { return a.Aggregate.Type }),
		column(c.Releases, func(a *Advance) string { return a.Aggregate.ID }),
		column(c.Releases, func(a *Advance) int64 { return a.Cursor.Next }),

		column(c.Raises, func(r *Raise) string { return r.Aggregate.Type }),
		column(c.Raises, func(r *Raise) string { return r.Aggregate.ID }),
		column(c.Raises, func(r *Raise) int64 { return r.Version }),
		column(c.Raises, func(r *Raise) int64 { return r.Hold.Through }),
		column(c.Raises, func(r *Raise) string { return string(r.Hold.Reason) }),
		column(c.Raises, func(r *Raise) int64 { return int64(r.Hold.Attempts) }),
		column(c.Raises, func(r *Raise) int64 { return int64(r.Hold.Outages) }),
		column(c.Raises, func(r *Raise) string { return r.Hold.LastError }),
		column(c.Raises, func(r *Raise) int64 { return r.Wait.Milliseconds() }),

		shards, column(shards, func(shard *Shard) string { return c.Positions[*shard].String() }), c.Owner)...))
}
