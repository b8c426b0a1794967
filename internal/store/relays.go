package store

import (
	"context"
	"maps"
	"slices"
	"time"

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

// Replica is what a relay says of itself as it renews its lease.
type Replica struct {
	ID string
	// Stalled means that it gets nothing published. It then has a quota only if all others are stalled too.
	Stalled   bool
	Throttled bool
	Archives  bool
	// Troubles has the error of each kind of its work that keeps failing.
	Troubles map[string]string
}

const renewSQL = `
	INSERT INTO inorder.relays (id, expires_at, stalled, throttled, archives, troubles)
	VALUES ($1::text, now() + $2::bigint * interval '1 ms', $3::boolean, $4::boolean, $5::boolean, jsonb_object($6::text[], $7::text[]))
	ON CONFLICT (id) DO UPDATE
	SET expires_at = excluded.expires_at, stalled = excluded.stalled, throttled = excluded.throttled, troubles = excluded.troubles`

const forgetSQL = `
	DELETE FROM inorder.relays WHERE id = ANY (ARRAY(SELECT id FROM inorder.relays WHERE expires_at < now() FOR UPDATE SKIP LOCKED))`

// Renew extends a replica's lease, in database time, and claims free shards up
// to its quota. The statements in also join the transaction.
func (s *Store) Renew(ctx context.Context, r Replica, term time.Duration, also ...pg.Statement) (Lease, error) {
	var lease Lease
	kinds := slices.AppendSeq([]string{}, maps.Keys(r.Troubles))
	err := s.Run(ctx, append([]pg.Statement{
		withoutFlush, // No promise rests on a lease.
		pg.Exec(renewSQL, r.ID, term.Milliseconds(), r.Stalled, r.Throttled, r.Archives,
			kinds, column(kinds, func(kind *string) string { return r.Troubles[*kind] })),
		pg.Exec(forgetSQL),
		pg.Exec(claimSQL, r.ID, Shards).Into(&lease.Quota, &lease.Shards),
	}, also...)...)
	return lease, err
}

// Leave ends a replica's lease, which frees all its shards.
func (s *Store) Leave(ctx context.Context, replica string) error {
	return s.Run(ctx, withoutFlush, pg.Exec(`DELETE FROM inorder.relays WHERE id = $1::text`, replica))
}

// LiveRelays selects the replicas whose leases have not run out, each with the types that go to a topic of another name.
func LiveRelays() pg.Statement {
	return pg.Exec(`
		SELECT id, started_at, stalled, throttled, archives, troubles,
		       ARRAY(SELECT shard FROM inorder.shards WHERE owner = r.id ORDER BY shard) AS shards,
		       (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM inorder.policy, jsonb_each_text(topics) WHERE key <> value) AS topics
		FROM inorder.relays r WHERE expires_at >= now() ORDER BY id`)
}
