package store

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// ClaimLease is how long other replicas leave a claimed event alone. It need not
// cover the handler, under which the row is locked.
const ClaimLease = 5 * time.Second

// claim completes a query that has locked the rows named "chosen", and adds them to claimed.
func claim(chosen string, claimed *[]Parkable, consumer, second, third string, limit int, more ...any) pg.Statement {
	return pg.Exec(chosen+`
		UPDATE inorder.parked p SET next_try = now() + $5::bigint * interval '1 ms'
		WHERE p.ctid = ANY (ARRAY(SELECT ctid FROM chosen))
		RETURNING `+parkedEventColumns+`, p.topic`,
		append([]any{consumer, second, third, limit, ClaimLease.Milliseconds()}, more...)...,
	).Each(func(rows pgx.Rows) error {
		var p Parkable
		err := scanParkedEvent(rows, &p.Event, &p.Topic)
		*claimed = append(*claimed, p)
		return err
	})
}

// dueSQL locks the events of [topicsSQL] whose next try has come, of a kind that has an index.
func dueSQL(kind string) string {
	return `
		SELECT due.* FROM topics t, LATERAL (
			SELECT ctid, octet_length(payload) AS size FROM inorder.parked
			WHERE topic = t.topic AND consumer = $1::text AND ` + kind + ` AND next_try <= now()
			ORDER BY next_try LIMIT $4::bigint FOR UPDATE SKIP LOCKED) due`
}

const topicsSQL = `WITH topics(topic) AS (VALUES ($2::text), ($3::text))`

// ClaimFailed claims up to limit failed events that came by topic or by no router, and whose next try has come.
func ClaimFailed(consumer, topic string, limit int, claimed *[]Parkable) pg.Statement {
	return claim(topicsSQL+`, chosen AS (`+dueSQL("cause = 'failed'")+` LIMIT $4::bigint)`, claimed, consumer, "", topic, limit)
}

// ClaimPage is [ClaimFailed] for the other events that are due, and then for the unhandled
// ones of the given types. It claims no more once their payloads reach maxBytes.
func ClaimPage(consumer, topic string, unhandled []EventType, limit, maxBytes int, claimed *[]Parkable) pg.Statement {
	return claim(topicsSQL+`, page AS (`+dueSQL("cause <> 'failed'")+`
			UNION ALL
			SELECT due.* FROM topics t, unnest($6::text[], $7::text[]) k(aggregate_type, event_type), LATERAL (
				SELECT ctid, octet_length(payload) FROM inorder.parked WHERE topic = t.topic AND `+unhandledSQL+`
					AND aggregate_type = k.aggregate_type AND event_type = k.event_type
				LIMIT $4::bigint FOR UPDATE SKIP LOCKED) due
			LIMIT $4::bigint
		), chosen AS (
			SELECT ctid FROM (SELECT ctid, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS before FROM page) summed WHERE before < $8::bigint)`,
		claimed, consumer, "", topic, limit,
		column(unhandled, func(t *EventType) string { return t.Aggregate }), column(unhandled, func(t *EventType) string { return t.Event }), maxBytes)
}

// ClaimRun claims those of an aggregate's parked events that follow from its cursor
// without a gap: up to limit, and no more once their payloads reach maxBytes.
func ClaimRun(consumer string, a outbox.Aggregate, limit, maxBytes int, claimed *[]Parkable) pg.Statement {
	return claim(`
		WITH head AS (
			SELECT next_version FROM inorder.consumer_cursors WHERE `+ofAggregateSQL+`
		), run AS (
			SELECT ctid, version, octet_length(payload) AS size FROM inorder.parked
			WHERE `+ofAggregateSQL+` AND cause NOT IN ('fork', 'conflict')
				AND version >= (SELECT next_version FROM head) AND version < (SELECT next_version FROM head) + $4::bigint
			ORDER BY version LIMIT $4::bigint FOR UPDATE SKIP LOCKED
		), chosen AS (
			SELECT ctid FROM (
				SELECT ctid, version - dense_rank() OVER w + 1 AS start, sum(size) OVER (w ROWS UNBOUNDED PRECEDING) - size AS before
				FROM run WINDOW w AS (ORDER BY version)) ranked
			WHERE start = (SELECT next_version FROM head) AND before < $6::bigint)`,
		claimed, consumer, a.Type, a.ID, limit, maxBytes)
}

const unhandledSQL = `consumer = $1::text AND cause = 'unhandled' AND next_try IS NULL`

// UnhandledTypes sets, for each type of the unhandled events that came by topic or
// by no router, whether it is still owed. It hops along the index from type to type.
func UnhandledTypes(consumer, topic string, owed map[EventType]bool) pg.Statement {
	const next = `SELECT aggregate_type, event_type FROM inorder.parked WHERE topic = t.topic AND ` + unhandledSQL
	return pg.Exec(`
		WITH RECURSIVE types AS (
			SELECT t.topic, n.* FROM (VALUES (''), ($2::text)) t(topic), LATERAL (`+next+` ORDER BY 1, 2 LIMIT 1) n
			UNION ALL
			SELECT t.topic, n.* FROM types t,
			LATERAL (`+next+` AND (aggregate_type, event_type) > (t.aggregate_type, t.event_type) ORDER BY 1, 2 LIMIT 1) n)
		SELECT aggregate_type, event_type, inorder.is_owed($1::text, aggregate_type, event_type COLLATE "C") FROM types`,
		consumer, topic).Each(scanOwed(owed))
}
