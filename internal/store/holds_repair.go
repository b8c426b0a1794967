package store

import (
	"fmt"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// HoldFilter selects holds. An empty field matches all.
type HoldFilter struct {
	Reason                                cursor.Reason
	AggregateType, AggregateID, EventType string
	After                                 outbox.Aggregate
	Limit                                 int
}

// Holds selects holds, in the order of their aggregates.
func (f HoldFilter) Holds() pg.Statement {
	s := pg.Exec(`SELECT aggregate_type, aggregate_id, reason, version, through, missing, event_type, bytes, attempts, last_error, since
		FROM inorder.held_aggregates WHERE true`)
	matching(&s, "aggregate_type", f.AggregateType)
	matching(&s, "aggregate_id", f.AggregateID)
	matching(&s, "event_type", f.EventType)
	matching(&s, "reason", string(f.Reason))
	if f.Reason != cursor.Behind {
		matching(&s, "stored_reason", string(f.Reason))
	}
	following(&s, "aggregate_type, aggregate_id", f.After.Type, f.After.ID)
	return limited(s, "aggregate_type, aggregate_id", f.Limit)
}

// CountedHolds bounds the holds read of each kind: dead letters, other trouble, and no trouble.
const CountedHolds = 10_000

var holdReasonOrNone = `coalesce((SELECT ` + holdReason("t", "next") + ` FROM (SELECT ` + nextVersionOf("t") + ` OFFSET 0) c(next)), '')`

// CountHolds selects each reason, or "" for void holds, its count, and whether that was cut short.
func CountHolds() pg.Statement {
	among := func(class string) string {
		return `(SELECT h.*, row_number() OVER () AS n FROM inorder.shards s, LATERAL (
			SELECT * FROM inorder.holds WHERE shard = s.shard AND ` + class + ` OFFSET 0) h LIMIT $1::bigint + 1)`
	}
	// A plain false would be folded into a comparison that the index does not have.
	return pg.Exec(`SELECT `+holdReasonOrNone+`, count(*), max(n) > $1::bigint FROM (`+
		among(`(reason <> 'behind') = true AND next_try IS NULL`)+` UNION ALL `+
		among(`(reason <> 'behind') = true AND next_try IS NOT NULL`)+` UNION ALL `+
		among(`(reason <> 'behind') = (SELECT false)`)+`) t GROUP BY 1`, CountedHolds)
}

// EstimateHolds is [CountHolds] from a sample. A page has several times as many holds as events.
func EstimateHolds() pg.Statement {
	return pg.Exec(`SELECT ` + holdReasonOrNone + `, sum(weight)::bigint, true FROM ` + sampleOf("inorder.holds", sampledPages/2) + ` GROUP BY 1`)
}

// RestartHolds gives the aggregates' holds a fresh start. It locks them in the order that relays do.
func RestartHolds(aggregates ...outbox.Aggregate) pg.Statement {
	return pg.Exec(`
		UPDATE inorder.holds SET reason = 'behind', attempts = 0, outages = 0, next_try = now()
		FROM (SELECT h.* FROM (SELECT * FROM unnest($1::text[], $2::text[]) a(type, id) ORDER BY type COLLATE "C", id COLLATE "C") a,
		      LATERAL (SELECT aggregate_type AS type, aggregate_id AS id FROM inorder.holds
		               WHERE aggregate_type = a.type AND aggregate_id = a.id FOR UPDATE) h) locked
		WHERE aggregate_type = locked.type AND aggregate_id = locked.id`,
		column(aggregates, func(a *outbox.Aggregate) string { return a.Type }),
		column(aggregates, func(a *outbox.Aggregate) string { return a.ID }))
}

// SkipDeadLetter has a marker published in a dead letter's place, and counts it.
// The hold is locked and judged again, since a retry may have come between.
func SkipDeadLetter(a outbox.Aggregate, version int64, skipped *int64) pg.Statement {
	return pg.Exec(`
		WITH skipped AS (
			UPDATE inorder.events t SET skipped = true
			WHERE hash = inorder.aggregate_hash($1::text, $2::text) AND aggregate_type = $1::text AND aggregate_id = $2::text
			  AND version = $3::bigint AND version = `+nextVersionOf("t")+` AND NOT skipped
			  AND EXISTS (SELECT FROM inorder.holds WHERE aggregate_type = $1::text AND aggregate_id = $2::text
			              AND version = $3::bigint AND reason = 'dead_letter' FOR UPDATE)
			RETURNING 1)
		SELECT count(*) FROM skipped`, a.Type, a.ID, version).Into(skipped)
}

// SkipGap adds a marker for each of the versions that is still missing, and counts
// them. The unique key settles the race with a late producer: either its event
// is published, or its append fails.
func SkipGap(a outbox.Aggregate, from, through int64, skipped *int64) pg.Statement {
	return pg.Exec(`
		WITH skipped AS (
			INSERT INTO inorder.events (hash, shard, size, aggregate_type, aggregate_id, version, id, event_type, payload, skipped)
			SELECT hash, inorder.shard_of(hash), 0, aggregate_type, aggregate_id, version, gen_random_uuid()::text, $5::text, '', true
			FROM `+givenAggregate+`, inorder.aggregate_hash($1::text, $2::text) hash,
			LATERAL generate_series(greatest($3::bigint, `+nextVersionOf("t")+`), $4::bigint) version
			ON CONFLICT DO NOTHING RETURNING 1)
		SELECT count(*) FROM skipped`, a.Type, a.ID, from, through, outbox.Skipped).Into(skipped)
}

// WaitForLocks bounds how long the rest of the transaction waits for each lock.
func WaitForLocks(d time.Duration) pg.Statement {
	return pg.Exec(fmt.Sprintf(`SET LOCAL lock_timeout = %d`, d.Milliseconds()))
}
