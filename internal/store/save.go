package store

import (
	"context"
	"maps"
	"slices"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
)

// It is one statement so that a relay which freezes while sending it holds no
// lock. Keys are taken in one order, or two relays would deadlock.
const saveSQL = `WITH advanced AS (` + advanceCursorsSQL + `), released AS (` + releaseHoldsSQL + `), raised AS (` + raiseHoldsSQL + `)` +
	movePositionsSQL

// Save stores the changes, and no position without the cursors and holds that it
// rests on. It does not wait for the disk: what a crash loses only costs
// duplicates, since all that builds on it is lost too.
func (s *Store) Save(ctx context.Context, c cursor.Changes, positions Positions) error {
	if len(c.Advances)+len(c.Raises)+len(c.Releases)+len(positions.Snapshots) == 0 {
		return nil
	}
	slices.SortFunc(c.Advances, func(a, b cursor.Advance) int { return a.Aggregate.Compare(b.Aggregate) })
	slices.SortFunc(c.Raises, func(a, b cursor.Raise) int { return a.Aggregate.Compare(b.Aggregate) })
	advances, err := s.insertFirsts(ctx, c.Advances)
	if err != nil {
		return err
	}
	shards := slices.Sorted(maps.Keys(positions.Snapshots))
	return s.Run(ctx, withoutFlush, pg.Exec(saveSQL, append(cursorArgs(advances),
		column(c.Releases, func(a *cursor.Advance) string { return a.Aggregate.Type }),
		column(c.Releases, func(a *cursor.Advance) string { return a.Aggregate.ID }),
		column(c.Releases, func(a *cursor.Advance) int64 { return a.Cursor.Next }),

		column(c.Raises, func(r *cursor.Raise) string { return r.Aggregate.Type }),
		column(c.Raises, func(r *cursor.Raise) string { return r.Aggregate.ID }),
		column(c.Raises, func(r *cursor.Raise) int64 { return r.Version }),
		column(c.Raises, func(r *cursor.Raise) int64 { return r.Hold.Through }),
		column(c.Raises, func(r *cursor.Raise) string { return string(r.Hold.Reason) }),
		column(c.Raises, func(r *cursor.Raise) int64 { return int64(r.Hold.Attempts) }),
		column(c.Raises, func(r *cursor.Raise) int64 { return int64(r.Hold.Outages) }),
		column(c.Raises, func(r *cursor.Raise) string { return r.Hold.LastError }),
		column(c.Raises, func(r *cursor.Raise) int64 { return r.Wait.Milliseconds() }),

		shards, column(shards, func(shard *Shard) string { return positions.Snapshots[*shard].String() }), positions.Owner)...))
}
