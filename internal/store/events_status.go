package store

import (
	"strconv"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// countedEvents bounds the rows read for an exact count of the backlog.
const countedEvents = 50_000

const oldestWaitingSQL = `greatest(extract(epoch FROM clock_timestamp() - min(created_at) FILTER (WHERE waiting)), 0)::float8`

// CountBacklog counts the unconfirmed events, and finds the age of the oldest. If cut, there were too many.
func CountBacklog(events *int64, oldestSeconds *float64, cut *bool) pg.Statement {
	return pg.Exec(`
		SELECT count(*) FILTER (WHERE waiting), `+oldestWaitingSQL+`, count(*) > $1::bigint
		FROM (SELECT created_at, waiting FROM inorder.backlog_candidates LIMIT $1::bigint + 1) e`, countedEvents).Into(events, oldestSeconds, cut)
}

// EstimateBacklog is [CountBacklog] from a sample.
func EstimateBacklog(events *int64, oldestSeconds *float64) pg.Statement {
	return pg.Exec(`
		SELECT coalesce(sum(weight) FILTER (WHERE waiting), 0)::bigint, `+oldestWaitingSQL+`
		FROM (SELECT weight, created_at, version >= `+nextVersionOf("t")+` AS waiting
		      FROM `+sampleOf("inorder.events", sampledPages)+` OFFSET 0) e`).Into(events, oldestSeconds)
}

// NewestSequence reads the sequence number of the newest event, roughly: connections take them in blocks.
func NewestSequence(seq *int64) pg.Statement {
	return pg.Exec(`SELECT coalesce(max(seq), 0) FROM inorder.shards s, LATERAL (
		SELECT seq FROM inorder.events WHERE shard = s.shard AND xid < pg_snapshot_xmax(pg_current_snapshot())
		ORDER BY xid DESC, seq DESC LIMIT 1) e`).Into(seq)
}

var aggregateTypesSQL = distinctOf("inorder.cursors", "aggregate_type") + ` UNION ` + distinctOf("inorder.holds", "aggregate_type") +
	` UNION (SELECT aggregate_type FROM inorder.backlog_candidates LIMIT ` + strconv.Itoa(countedEvents) + `)`

// AggregateTypes selects the types that have been appended to.
func AggregateTypes() pg.Statement { return pg.Exec(aggregateTypesSQL) }

// eventsOf is a FROM and WHERE clause for the hot events of the aggregate of a row
// that has the columns aggregate_type and aggregate_id.
func eventsOf(row string) string {
	return `inorder.events e WHERE e.hash = inorder.aggregate_hash(` + row + `.aggregate_type, ` + row + `.aggregate_id)
		AND e.aggregate_type = ` + row + `.aggregate_type AND e.aggregate_id = ` + row + `.aggregate_id`
}

// givenAggregate is the aggregate of type $1 and id $2, as the row t.
const givenAggregate = `(SELECT $1::text COLLATE "C", $2::text COLLATE "C") t(aggregate_type, aggregate_id)`

// NextVersion reads an aggregate's cursor.
func NextVersion(a outbox.Aggregate, next *int64) pg.Statement {
	return pg.Exec(`SELECT `+nextVersionOf("t")+` FROM `+givenAggregate, a.Type, a.ID).Into(next)
}

// EventsNear describes an aggregate's events on either side of its cursor, up to 20 of each.
func EventsNear(a outbox.Aggregate, next int64) pg.Statement {
	const near = `SELECT version, id, event_type AS type, size AS bytes, created_at, version < $3::bigint AS published, skipped, shard, block FROM `
	// Unless the twentieth version back is there, the range has to reach past a hole.
	from := `coalesce((SELECT version FROM ` + retainedOf("t", "$3::bigint - 20", "$3::bigint - 20") + `), 1)`
	return pg.Exec(`SELECT near.version, id, type, near.bytes, created_at, published, skipped, CASE WHEN published THEN greatest(created_at, least(
			(SELECT least(advanced_at, created_at + longest_wait) FROM inorder.cursors WHERE aggregate_type = t.aggregate_type AND aggregate_id = t.aggregate_id),
			(SELECT published_by FROM inorder.blocks WHERE shard = near.shard AND number = near.block))) ELSE '0001-01-01 00:00Z' END AS published_by,
			skipped AND inorder.erased_at(t.aggregate_type, t.aggregate_id, near.version, created_at) IS NOT NULL AS erased
		FROM `+givenAggregate+`, LATERAL (SELECT `+from+` OFFSET 0) f(version), LATERAL (
		(`+near+retainedOf("t", "f.version", "$3::bigint - 1")+` ORDER BY version DESC LIMIT 20) UNION ALL
		(`+near+`inorder.retained_events_of(t.aggregate_type, t.aggregate_id, $3::bigint) LIMIT 20)) near ORDER BY near.version`, a.Type, a.ID, next)
}

// Standings selects where each consumer stands that has met an aggregate, or handles its type.
func Standings(a outbox.Aggregate) pg.Statement {
	return pg.Exec(`SELECT DISTINCT ON (consumer) * FROM (
			SELECT consumer, next_version, first_version FROM inorder.consumer_cursors WHERE aggregate_type = $1::text AND aggregate_id = $2::text
			UNION ALL SELECT consumer, 1, 1 FROM inorder.consumer_types WHERE aggregate_type = $1::text AND state = 'handled') s
		ORDER BY consumer, next_version DESC`, a.Type, a.ID)
}
