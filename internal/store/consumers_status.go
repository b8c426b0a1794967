package store

import "github.com/inorder/inorder/internal/pg"

// secondsSince is SQL for the age of a time, and 0 for NULL.
func secondsSince(time string) string {
	return `greatest(extract(epoch FROM now() - ` + time + `), 0)::float8`
}

// ListConsumers selects the consumers that have ever run.
func ListConsumers() pg.Statement {
	return pg.Exec(`SELECT name, created_at, start_at, first_seen FROM inorder.consumers`)
}

// ListConsumerTopics selects who reads each topic, and how far behind its slowest
// partition is. A partition that nobody has read is behind since it was noticed,
// and a topic with no partition yet since its first replica started.
func ListConsumerTopics() pg.Statement {
	return pg.Exec(`
		SELECT consumer, topic, group_name AS group, positioned, seen_at, r.replicas, ` + secondsSince("r.stalled_since") + ` AS stalled_seconds,
		       coalesce(p.lag, 0)::bigint AS lag, coalesce(extract(epoch FROM p.retention), 0)::float8 AS retention_seconds,
		       ` + secondsSince("CASE WHEN positioned THEN coalesce(p.read_through, r.started_at, seen_at) END") + ` AS behind_seconds
		FROM inorder.consumer_topics t,
		LATERAL (SELECT count(*) AS replicas, min(stalled_since) AS stalled_since, min(started_at) AS started_at FROM inorder.consumer_replicas
		         WHERE consumer = t.consumer AND topic = t.topic AND expires_at >= now()) r,
		LATERAL (SELECT sum(greatest(end_offset - next_offset, 0)) AS lag, min(retention) AS retention,
		                min(` + readThroughSQL + `) AS read_through
		         FROM inorder.consumer_positions p WHERE consumer = t.consumer AND topic = t.topic AND t.positioned) p
		ORDER BY consumer, topic`)
}

// ListConsumerTypes selects what is handled, ignored or passed over. A handler is
// gone once its consumer has reported others, and not it, for as long as a replica lives.
func ListConsumerTypes() pg.Statement {
	return pg.Exec(`
		SELECT consumer, aggregate_type, event_type, state, passed, met OR passed > 0 AS met,
		       (state = 'handled' AND handled_at < max(handled_at) OVER (PARTITION BY consumer) - ` + replicaLifeSQL + `) IS TRUE AS gone
		FROM inorder.consumer_types ORDER BY consumer, aggregate_type, event_type`)
}

// ListConsumerLosses sums up the losses by topic and cause. After a truncation
// or in a new topic, the offsets do not say how many records were lost.
func ListConsumerLosses() pg.Statement {
	return pg.Exec(`
		SELECT consumer, topic, cause, array_remove(array_agg(DISTINCT partition), -1) AS partitions, count(*) AS times, max(at) AS at,
		       coalesce(sum(to_offset - from_offset) FILTER (WHERE cause = 'expired'), 0)::bigint AS records
		FROM inorder.consumer_losses GROUP BY 1, 2, 3 ORDER BY 1, 2, 3`)
}

// ListConsumerPositions selects each partition's position. An offset is -1 until the partition has been read.
func ListConsumerPositions(consumer string) pg.Statement {
	return pg.Exec(`
		SELECT topic, partition, coalesce(next_offset, -1) AS offset, coalesce(end_offset, -1) AS end,
		       coalesce(end_read_at, saved_at) AS end_read_at
		FROM inorder.consumer_positions WHERE consumer = $1::text ORDER BY topic, partition`, consumer)
}

// OnlyConsumes finds whether the schema has consumers, and has never been appended to.
func OnlyConsumes(only *bool) pg.Statement {
	return pg.Exec(`SELECT EXISTS (SELECT FROM inorder.consumers)
		AND NOT EXISTS (SELECT FROM inorder.cursors) AND NOT EXISTS (SELECT FROM inorder.events)`).Into(only)
}
