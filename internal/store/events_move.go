package store

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

const (
	// These keep each move's transaction short.
	moveRows, moveBytes = 2000, 8 << 20
	// These bound a block, all of which is read for any one of its events.
	blockEvents, blockBytes = 500, 1 << 20
	// A shard's last block is written again with the next events while it has fewer than these.
	smallBlockEvents, smallBlockBytes = 200, 128 << 10
)

// Move walks one shard's hot events, and moves those that are published into blocks.
type Move struct {
	Shard Shard
	// Age is how long an event stays hot at least.
	Age time.Duration
	// Period splits time. Only events that were published in the same one share a
	// block, so none outstays the retention by more than that.
	Period time.Duration

	Moved int64
	Done  bool
	after Mark
}

// moveLock is the key of the lock on the moves of a row of shards.
const moveLock = `tableoid::integer, shard`

// Blocks are numbered in the order of their commits only if a shard has one mover at a time.
const lockMovesSQL = `SELECT set_config('inorder_move.locked', pg_try_advisory_xact_lock(` + moveLock + `)::text, true)
	FROM inorder.shards WHERE shard = $1::smallint`

// isSeenByAll is a condition on a row: no snapshot is older. A negative age belongs
// to a row so old that the counter has wrapped.
func isSeenByAll(row string) string {
	return `age(` + row + `.xmin) NOT BETWEEN 0 AND (SELECT age FROM oldest_snapshot)`
}

var moveSQL = `
WITH oldest_snapshot AS MATERIALIZED (
	-- Autovacuum has no user, and appends nothing.
	SELECT coalesce(max(age(backend_xmin)), 0) AS age FROM pg_stat_get_activity(NULL)
	WHERE datid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND pid <> pg_backend_pid() AND usesysid IS NOT NULL
), page AS MATERIALIZED (
	SELECT * FROM (
		SELECT ctid, xid, seq, hash, aggregate_type, aggregate_id, version, created_at, id_given, size,
		       sum(size) OVER (ORDER BY xid, seq ROWS UNBOUNDED PRECEDING) AS bytes
		FROM inorder.events
		WHERE shard = $1::smallint AND (xid, seq) > ($2::bigint::text::xid8, $3::bigint) AND current_setting('inorder_move.locked')::boolean
		ORDER BY xid, seq LIMIT ` + strconv.Itoa(moveRows) + `) e
	WHERE bytes - size < ` + strconv.Itoa(moveBytes) + `
), copied_ids AS (
	INSERT INTO inorder.given_ids (id, version, digest)
	SELECT e.id, e.version, inorder.event_digest(e.aggregate_type, e.aggregate_id, e.event_type, e.payload)
	FROM page p, LATERAL (SELECT * FROM inorder.events WHERE ctid = p.ctid OFFSET 0) e
	WHERE p.id_given AND NOT EXISTS (SELECT FROM inorder.given_ids WHERE id = e.id OFFSET 0)
), movable AS (
	-- Transactions do not commit in the order of their versions. So the page only names
	-- aggregates, and each gives its first versions, up to one that has to stay.
	SELECT e.ctid, a.hash, e.version, e.size, e.published_by, sum(e.size) OVER (ROWS UNBOUNDED PRECEDING) AS bytes,
	       floor(date_part('epoch', e.published_by) / $5::float8) AS period
	FROM (SELECT hash, aggregate_type, aggregate_id, max(version) AS last, count(*) AS events FROM page
	      WHERE created_at <= now() - $4::float8 * interval '1 s' GROUP BY 1, 2, 3) a,
	LATERAL (SELECT * FROM inorder.cursors WHERE aggregate_type = a.aggregate_type AND aggregate_id = a.aggregate_id OFFSET 0) c,
	LATERAL (SELECT ctid, version, size,
	                max(greatest(created_at, least(c.advanced_at, created_at + c.longest_wait))) OVER so_far AS published_by,
	                -- A snapshot that cannot see an event would append its version again, under the
	                -- cursor, if the row were gone. One that cannot see the copy of its id, the event.
	                bool_and(` + isSeenByAll("e") + ` AND (NOT id_given OR EXISTS (
	                    SELECT FROM inorder.given_ids g WHERE g.id = e.id AND ` + isSeenByAll("g") + ` OFFSET 0))) OVER so_far AS safe
	         FROM inorder.events e
	         WHERE hash = a.hash AND aggregate_type = a.aggregate_type AND aggregate_id = a.aggregate_id
	           AND version <= least(a.last, c.next_version - 1)
	         WINDOW so_far AS (ORDER BY version ROWS UNBOUNDED PRECEDING) ORDER BY version LIMIT 2 * a.events) e
	WHERE e.safe
), placed AS MATERIALIZED (
	SELECT ctid, period, published_by, row_number() OVER so_far AS place,
	       (row_number() OVER so_far - 1) / ` + strconv.Itoa(blockEvents) + ` + (sum(size) OVER so_far - size) / ` + strconv.Itoa(blockBytes) + ` AS part
	FROM movable WHERE bytes - size < ` + strconv.Itoa(moveBytes) + `
	WINDOW so_far AS (ORDER BY period, hash, version ROWS UNBOUNDED PRECEDING)
), moved AS (
	DELETE FROM inorder.events e USING placed p WHERE e.ctid = p.ctid
	RETURNING p.period, p.part, p.place, p.published_by,
	          (version, created_at, id_given, skipped, aggregate_type, aggregate_id, id, event_type, headers, payload)::inorder.cold_event AS event
), reopened AS (
	DELETE FROM inorder.blocks
	WHERE shard = $1::smallint AND number = (SELECT max(number) FROM inorder.blocks WHERE shard = $1::smallint)
	  AND event_count < ` + strconv.Itoa(smallBlockEvents) + ` AND bytes < ` + strconv.Itoa(smallBlockBytes) + `
	  AND floor(date_part('epoch', published_by) / $5::float8) = (SELECT min(period) FROM moved)
	RETURNING published_by, events
), added AS MATERIALIZED (
	SELECT b.moved, inorder.add_block($1::smallint, greatest(r.published_by, b.published_by), r.events || b.events)
	FROM (SELECT row_number() OVER (ORDER BY period, part) AS n, count(*) AS moved, max(published_by) AS published_by,
	             array_agg(event ORDER BY place) AS events
	      FROM moved GROUP BY period, part) b
	LEFT JOIN reopened r ON b.n = 1 ORDER BY b.n
)
SELECT xid::text::bigint, seq, (SELECT coalesce(sum(moved), 0)::bigint FROM added),
       bytes < ` + strconv.Itoa(moveBytes) + ` AND (SELECT count(*) FROM page) < ` + strconv.Itoa(moveRows) + `
FROM page ORDER BY page.xid DESC, seq DESC LIMIT 1`

// Move takes m one page further, in one statement. An event with a given id needs two
// walks. While another holds the shard's lock, the walk ends at once.
func (s *Store) Move(ctx context.Context, m *Move) error {
	after, moved, done := m.after, int64(0), true
	err := s.Run(ctx, withoutFlush, pg.Exec(lockMovesSQL, m.Shard),
		pg.Exec(moveSQL, m.Shard, after.Xid, after.Seq, m.Age.Seconds(), m.Period.Seconds()).Into(&after.Xid, &after.Seq, &moved, &done))
	if err == nil {
		m.after, m.Moved, m.Done = after, m.Moved+moved, done
	}
	return err
}

// WithoutMoves runs work while no event moves, so that reading blocks and then the hot
// table meets each event once. Unlike a snapshot of that length, it holds up no vacuum.
func (s *Store) WithoutMoves(ctx context.Context, work func() error) error {
	pooled, err := pg.Acquire(ctx, s.db.Pool)
	if err != nil {
		return err
	}
	conn := pooled.Hijack() // The pool may have room for only one.
	defer conn.Close(context.WithoutCancel(ctx))
	// The commit fails if the locks were lost on the way.
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		const lock = `SET LOCAL idle_in_transaction_session_timeout = 0; SELECT pg_advisory_xact_lock_shared(` + moveLock + `) FROM inorder.shards`
		if _, err := tx.Exec(ctx, s.db.Schema.SQL(lock)); err != nil {
			return err
		}
		return work()
	})
}
