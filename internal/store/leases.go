package store

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// Lease is a replica's share of the work.
type Lease struct {
	// Shards are those that it owns, ascending.
	Shards []Shard
	// Quota is how many it should own. Only the owner gives up a live lease,
	// once it has nothing in flight.
	Quota int
}

const renewSQL = `
	INSERT INTO inorder.relays (id, expires_at, stalled) VALUES ($1::text, now() + $2::bigint * interval '1 ms', $3::boolean)
	ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, stalled = excluded.stalled`

const forgetSQL = `
	DELETE FROM inorder.relays WHERE id = ANY (ARRAY(SELECT id FROM inorder.relays WHERE expires_at < now() FOR UPDATE SKIP LOCKED))`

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

// Renew extends a replica's lease, in database time, and claims free shards up
// to its quota. A stalled replica has a quota only if all others are stalled too.
// The statements in also join the transaction.
func (s *Store) Renew(ctx context.Context, replica string, term time.Duration, stalled bool, also ...pg.Statement) (Lease, error) {
	var lease Lease
	err := s.Run(ctx, append([]pg.Statement{
		withoutFlush, // No promise rests on a lease.
		pg.Exec(renewSQL, replica, term.Milliseconds(), stalled),
		pg.Exec(forgetSQL),
		pg.Exec(claimSQL, replica, Shards).Into(&lease.Quota, &lease.Shards),
	}, also...)...)
	return lease, err
}

// RecordTopics goes with [Store.Renew]. It shows operators a replica's mapping
// of aggregate types to topics, and writes only when the lease is new.
func RecordTopics(replica string, topics map[string]string) pg.Statement {
	types := slices.Collect(maps.Keys(topics))
	return pg.Exec(`
		UPDATE inorder.relays SET topics = jsonb_object($2::text[], $3::text[])
		WHERE id = $1::text AND topics <> jsonb_object($2::text[], $3::text[])`,
		replica, types, column(types, func(t *string) string { return topics[*t] }))
}

// Release gives up some of a replica's shards.
func (s *Store) Release(ctx context.Context, replica string, shards []Shard) error {
	return s.Run(ctx, pg.Exec(
		`UPDATE inorder.shards SET owner = NULL WHERE shard = ANY ($1::smallint[]) AND owner = $2::text`, shards, replica))
}

// Leave ends a replica's lease, which frees all its shards.
func (s *Store) Leave(ctx context.Context, replica string) error {
	return s.Run(ctx, pg.Exec(`DELETE FROM inorder.relays WHERE id = $1::text`, replica))
}

// Position is how far a shard has been read: every event that the snapshot
// sees is under its cursor or covered by a hold.
type Position struct {
	Shard    Shard
	Snapshot Snapshot
	// Restored means that the stored position came from a dump. Snapshot is then
	// the current one, and becomes true once the shard is reconciled with it.
	Restored bool
}

const positionsSQL = `
	SELECT shard, (CASE WHEN restored THEN pg_current_snapshot() ELSE snapshot END)::text, restored
	FROM (SELECT *, xmin <> writer::xid AS restored FROM inorder.positions) p
	WHERE shard = ANY ($1::smallint[]) ORDER BY shard`

// Positions returns the shards' positions.
func (s *Store) Positions(ctx context.Context, shards []Shard) ([]Position, error) {
	var positions []Position
	err := s.Run(ctx, pg.Exec(positionsSQL, shards).Each(func(rows pgx.Rows) error {
		position, err := pgx.RowToStructByPos[Position](rows)
		positions = append(positions, position)
		return err
	}))
	return positions, err
}
