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

const renewSQL = `
	INSERT INTO inorder.relays (id, expires_at, stalled) VALUES ($1::text, now() + $2::bigint * interval '1 ms', $3::boolean)
	ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, stalled = excluded.stalled`

const forgetSQL = `
	DELETE FROM inorder.relays WHERE id = ANY (ARRAY(SELECT id FROM inorder.relays WHERE expires_at < now() FOR UPDATE SKIP LOCKED))`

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

// Leave ends a replica's lease, which frees all its shards.
func (s *Store) Leave(ctx context.Context, replica string) error {
	return s.Run(ctx, pg.Exec(`DELETE FROM inorder.relays WHERE id = $1::text`, replica))
}
