package store

import (
	"context"
	"fmt"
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
	return s.Run(ctx, pg.Exec(
		`UPDATE inorder.shards SET owner = NULL WHERE shard = ANY ($1::smallint[]) AND owner = $2::text`, shards, replica))
}

// Chore is periodic work that a shard's owner does. Its value is the column
// that says when it was last done.
type Chore string

// The chores.
const (
	Sweeping    Chore = "swept_at"
	Reconciling Chore = "reconciled_at"
)

// DueFor returns those of a replica's shards whose chore was last done longer
// ago than every, the longest overdue first.
func (s *Store) DueFor(ctx context.Context, chore Chore, replica string, every time.Duration) ([]Shard, error) {
	var shards []Shard
	err := s.Run(ctx, pg.Exec(fmt.Sprintf(`
		SELECT ARRAY(SELECT shard FROM inorder.shards
		             WHERE owner = $1::text AND %[1]s < now() - $2::bigint * interval '1 ms' ORDER BY %[1]s)`, chore),
		replica, every.Milliseconds()).Into(&shards))
	return shards, err
}

// Done records that a shard's chore is done.
func (s *Store) Done(ctx context.Context, chore Chore, shard Shard) error {
	return s.Run(ctx, pg.Exec(fmt.Sprintf(`UPDATE inorder.shards SET %s = now() WHERE shard = $1::smallint`, chore), shard))
}
