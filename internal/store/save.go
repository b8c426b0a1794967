package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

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

const insertCursorsSQL = `
	INSERT INTO inorder.cursors AS c (aggregate_type, aggregate_id, next_version, last_id, longest_wait)
	SELECT type, id, next, last_id, now() - to_timestamp(oldest / 1e6::float8)
	FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[], $5::bigint[]) a(type, id, next, last_id, oldest)`

func cursorArgs(advances []Advance) []any {
	return []any{
		column(advances, func(a *Advance) string { return a.Aggregate.Type }),
		column(advances, func(a *Advance) string { return a.Aggregate.ID }),
		column(advances, func(a *Advance) int64 { return a.Cursor.Next }),
		column(advances, func(a *Advance) string { return a.Cursor.LastID }),
		column(advances, func(a *Advance) int64 { return a.Oldest.UnixMicro() }),
	}
}

// It is one statement so that a relay which freezes while sending it holds no
// lock. Keys are taken in one order, or two relays would deadlock.
const saveSQL = `
WITH advanced AS (` + insertCursorsSQL + `
	ON CONFLICT (aggregate_type, aggregate_id) DO UPDATE
	SET next_version = excluded.next_version, last_id = excluded.last_id, advanced_at = now(),
	    longest_wait = greatest(c.longest_wait, excluded.longest_wait)
	WHERE c.next_version < excluded.next_version
), released AS (
	-- Locking compares the row's own, latest "through", so a hold that was just raised stays.
	DELETE FROM inorder.holds WHERE ctid = ANY (ARRAY(
		SELECT h.ctid FROM unnest($6::text[], $7::text[], $8::bigint[]) a(type, id, next),
		LATERAL (SELECT ctid FROM inorder.holds
		         WHERE aggregate_type = a.type AND aggregate_id = a.id AND through < a.next FOR UPDATE SKIP LOCKED) h))
), raised AS (
	INSERT INTO inorder.holds AS h
		(shard, aggregate_type, aggregate_id, version, through, reason, attempts, outages, last_error, next_try)
	SELECT inorder.shard_of(inorder.aggregate_hash(type, id)), type, id, version, through, reason, attempts, outages, error,
	       CASE WHEN reason <> 'dead_letter' THEN now() + wait * interval '1 ms' END
	FROM unnest($9::text[], $10::text[], $11::bigint[], $12::bigint[], $13::text[], $14::bigint[], $15::bigint[], $16::text[], $17::bigint[])
		a(type, id, version, through, reason, attempts, outages, error, wait)
	ON CONFLICT (aggregate_type, aggregate_id) DO UPDATE
	SET through = greatest(h.through, excluded.through),
	    version = greatest(h.version, excluded.version),
	    since = CASE WHEN excluded.version > h.version THEN now() ELSE h.since END,
	    (reason, attempts, outages, last_error, next_try) = (
			SELECT excluded.reason, excluded.attempts, excluded.outages, excluded.last_error,
			       greatest(excluded.next_try, CASE WHEN excluded.reason = 'gap' AND excluded.version = h.version
			                                        THEN now() + least(now() - h.since, interval '1 minute') END)
			WHERE (excluded.version, excluded.reason <> 'behind') > (h.version, false)
			UNION ALL
			SELECT h.reason, h.attempts, h.outages, h.last_error,
			       CASE WHEN excluded.next_try > now() AND h.next_try < excluded.next_try THEN excluded.next_try ELSE h.next_try END
			WHERE (excluded.version, excluded.reason <> 'behind') <= (h.version, false))
)
UPDATE inorder.positions SET snapshot = ($19::text[])[array_position($18::smallint[], shard)]::pg_snapshot, writer = DEFAULT
WHERE shard = ANY (ARRAY(SELECT shard FROM inorder.shards WHERE shard = ANY ($18::smallint[]) AND owner = $20::text))`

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

var withoutFlush = pg.Exec(`SET LOCAL synchronous_commit = off`)

// manyFirsts is the number of new cursors that repays a transaction of their own.
const manyFirsts = 100

// insertFirsts stores new cursors at half the cost of an upsert, and returns the
// advances that remain. It commits first, so that keys are still locked in one order.
func (s *Store) insertFirsts(ctx context.Context, advances []Advance) (rest []Advance, err error) {
	firsts := make([]Advance, 0, len(advances))
	for i, a := range advances {
		if a.First {
			firsts = append(firsts, a)
			advances[i].First = false // A retry may find it there.
		} else {
			rest = append(rest, a)
		}
	}
	if len(firsts) < manyFirsts {
		return advances, nil
	}
	err = s.Run(ctx, withoutFlush, pg.Exec(insertCursorsSQL, cursorArgs(firsts)...))
	if pg.Code(err) == pgerrcode.UniqueViolation { // Another relay was first.
		return advances, nil
	}
	return rest, err
}
