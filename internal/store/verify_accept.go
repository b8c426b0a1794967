package store

import "github.com/inorder/inorder/internal/pg"

// AcceptCursor gives up versions by setting a consumer's cursor to another, and sets *moved. It does nothing
// if the cursor is no longer as it was, has a fork to resolve, or would pass a parked event.
// Run it under [Repair.Lock], and then [Repair.Wake].
//
// Winding back leaves the applied history behind, as [Repair.FollowFork] does. It keeps no
// last id, which that history follows as well as the producer's, so that none of it is applied again.
func AcceptCursor(consumer string, was, to Consumed, moved *bool) pg.Statement {
	return pg.Exec(`
		INSERT INTO inorder.consumer_cursors AS c (consumer, aggregate_type, aggregate_id, next_version, last_id, first_version, latest_at)
		SELECT $1::text, $2::text, $3::text, $6::bigint, $7::text, $8::bigint, '0001-01-01Z'
		WHERE NOT EXISTS (SELECT FROM inorder.parked WHERE `+ofAggregateSQL+`
			AND (cause = 'fork' AND version >= $8::bigint OR version >= $4::bigint AND version < $6::bigint))
		ON CONFLICT (aggregate_id, aggregate_type, consumer) DO UPDATE
		SET next_version = $6::bigint, last_id = CASE WHEN $6::bigint < c.next_version THEN '' ELSE $7::text END, first_version = $8::bigint,
			abandoned_at = CASE WHEN $6::bigint < c.next_version THEN c.latest_at ELSE c.abandoned_at END
		WHERE (c.next_version, c.last_id) = ($4::bigint, $5::text)
		RETURNING true`, consumer, was.Type, was.ID, was.Next, was.LastID, to.Next, to.LastID, to.First).Into(moved)
}

// ForgetUncompared clears a cursor's uncompared version, unless that has changed since, and sets *forgotten.
func ForgetUncompared(consumer string, c Consumed, forgotten *bool) pg.Statement {
	return pg.Exec(`UPDATE inorder.consumer_cursors SET uncompared = NULL WHERE `+ofAggregateSQL+` AND uncompared = $4::bigint RETURNING true`,
		consumer, c.Type, c.ID, c.Uncompared).Into(forgotten)
}
