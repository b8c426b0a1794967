package store

import (
	"context"

	"github.com/inorder/inorder/cursor"
)

// holdReason is SQL for the reason that stands for a row of holds, given the
// version at its cursor. It is NULL if nothing is owed any more.
func holdReason(hold, next string) string {
	return `inorder.hold_reason(` + hold + `.reason, ` + hold + `.version, ` + hold + `.through, ` + next + `)`
}

// dueAmong selects a shard's first due holds of one class, which has its own index range.
func dueAmong(class string) string {
	return `(SELECT aggregate_type, aggregate_id FROM inorder.holds
	         WHERE shard = s.shard AND ` + class + ` AND next_try <= now() ORDER BY next_try LIMIT $3::integer)`
}

// A plain "= false" would be rewritten into a form that the index does not match.
var dueHoldsSQL = stateSQL(`unnest($1::smallint[]) s(shard) CROSS JOIN LATERAL (` +
	dueAmong(`(reason <> 'behind') = (SELECT false)`) + ` UNION ALL ` +
	dueAmong(`$2::boolean AND (reason <> 'behind') = true`) + ` UNION ALL ` +
	dueAmong(`$2::boolean AND attempts + outages BETWEEN 1 AND 3`) + `) a(type, id)`)

// DueHolds returns the states of up to limit aggregates that are merely behind.
// If asked, it adds as many whose time for another try has come, and as many
// again that have only just begun to fail. An aggregate may be listed twice.
func (s *Store) DueHolds(ctx context.Context, shards []Shard, troubledToo bool, limit int) ([]cursor.State, error) {
	return s.readStates(ctx, dueHoldsSQL, shards, troubledToo, limit/len(shards))
}

// The parameters of these two are numbered for [saveSQL].

const releaseHoldsSQL = `
	-- Locking compares the row's own, latest "through", so a hold that was just raised stays.
	DELETE FROM inorder.holds WHERE ctid = ANY (ARRAY(
		SELECT h.ctid FROM unnest($6::text[], $7::text[], $8::bigint[]) a(type, id, next),
		LATERAL (SELECT ctid FROM inorder.holds
		         WHERE aggregate_type = a.type AND aggregate_id = a.id AND through < a.next FOR UPDATE SKIP LOCKED) h))`

const raiseHoldsSQL = `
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
			WHERE (excluded.version, excluded.reason <> 'behind') <= (h.version, false))`
