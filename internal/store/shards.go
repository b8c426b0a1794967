package store

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/pg"
)

// Shards is the number of shards, as the shard_of function has it.
const Shards = 32

// Shard numbers a share of the aggregates, from 0.
type Shard = int16

const claimSQL = `
WITH live AS (
	SELECT id, stalled FROM inorder.relays WHERE expires_at >= now()
), able AS (
	SELECT id, row_number() OVER (ORDER BY id) AS rank, count(*) OVER () AS replicas
	FROM live WHERE NOT stalled OR (SELECT bool_and(stalled) FROM live)
), owned AS (
	SELECT shard, owner FROM inorder.shards
), share AS (
	SELECT coalesce((SELECT $2::integer / replicas + (rank <= $2::integer % replicas)::integer FROM able WHERE id = $1::text), 0) AS quota,
	       ARRAY(SELECT shard FROM owned WHERE owner = $1::text) AS shards
), claimed AS (
	UPDATE inorder.shards SET owner = $1::text WHERE shard = ANY (ARRAY(
		-- Listing the dead, not the living, spares a replica that joined after our snapshot.
		SELECT shard FROM inorder.shards
		WHERE owner IS NULL OR owner = ANY (ARRAY(SELECT owner FROM owned EXCEPT SELECT id FROM live))
		ORDER BY shard LIMIT (SELECT greatest(quota - cardinality(shards), 0) FROM share) FOR UPDATE SKIP LOCKED))
	RETURNING shard
)
SELECT quota, ARRAY(SELECT unnest(shards) UNION SELECT shard FROM claimed ORDER BY 1) FROM share`

// Release gives up some of a replica's shards.
func (s *Store) Release(ctx context.Context, replica string, shards []Shard) error {
	return s.Run(ctx, withoutFlush, pg.Exec(
		`UPDATE inorder.shards SET owner = NULL WHERE shard = ANY ($1::smallint[]) AND owner = $2::text`, shards, replica))
}

// A replica without an archive cannot sweep while one is required. Its shards
// fall to the first replica that has one.
const dueForSweepSQL = `
	WITH archiver AS (SELECT id FROM inorder.relays WHERE archives AND expires_at >= now())
	SELECT ARRAY(SELECT shard FROM inorder.shards WHERE swept_at < now() - $2::bigint * interval '1 ms'
	             AND (owner = $1::text OR $1::text = (SELECT min(id) FROM archiver) AND owner NOT IN (SELECT id FROM archiver))
	             ORDER BY swept_at)`

// DueForSweep returns the shards that a replica should sweep, because that was
// last done longer ago than every. The longest overdue come first.
func (s *Store) DueForSweep(ctx context.Context, replica string, every time.Duration) (shards []Shard, err error) {
	err = s.Run(ctx, pg.Exec(dueForSweepSQL, replica, every.Milliseconds()).Into(&shards))
	return shards, err
}

// Swept records that a shard has been swept.
func (s *Store) Swept(ctx context.Context, shard Shard) error {
	return s.Run(ctx, withoutFlush, pg.Exec(`UPDATE inorder.shards SET swept_at = now() WHERE shard = $1::smallint`, shard))
}

const dueForMoveSQL = `
	SELECT ARRAY(SELECT shard FROM inorder.shards WHERE owner = $1::text AND moved_at < now() - $2::bigint * interval '1 ms' ORDER BY moved_at)`

// DueForMove returns those of a replica's shards whose events were last moved longer ago than every.
func (s *Store) DueForMove(ctx context.Context, replica string, every time.Duration) (shards []Shard, err error) {
	err = s.Run(ctx, pg.Exec(dueForMoveSQL, replica, every.Milliseconds()).Into(&shards))
	return shards, err
}

// Moved records that a shard's events have been moved.
func (s *Store) Moved(ctx context.Context, shard Shard) error {
	return s.Run(ctx, withoutFlush, pg.Exec(`UPDATE inorder.shards SET moved_at = now() WHERE shard = $1::smallint`, shard))
}

var dueForReconciliationSQL = `
	SELECT ARRAY(SELECT shard FROM inorder.shards s WHERE owner = $1::text
	             AND (reconciled_at < now() - $2::bigint * interval '1 ms' OR ` + looksLoadedSQL + `
	                  OR reconciled_at < now() - $3::bigint * interval '1 ms' AND now() - $3::bigint * interval '1 ms' >
	                     (SELECT created_at FROM inorder.events WHERE shard = s.shard ORDER BY xid, seq LIMIT 1))
	             ORDER BY reconciled_at)`

// DueForReconciliation returns those of a replica's shards that were last reconciled
// longer ago than every, or that rows seem to have been loaded into since.
//
// A stray never moves, so it comes to be its shard's first hot event, and is seen there. But an
// earlier event may stay hot too. Once that is older than overstay, the shard is due that often.
func (s *Store) DueForReconciliation(ctx context.Context, replica string, every, overstay time.Duration) (shards []Shard, err error) {
	err = s.Run(ctx, pg.Exec(dueForReconciliationSQL, replica, every.Milliseconds(), overstay.Milliseconds()).Into(&shards))
	return shards, err
}

const reconciledSQL = `UPDATE inorder.shards SET reconciled_at = now(), reconciled_to = $2::text::pg_snapshot WHERE shard = $1::smallint`
