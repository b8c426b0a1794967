package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Erased counts what an erasure has removed.
type Erased struct {
	Events, Parked, SetAside, Sagas, Replies, Errors, Notes int64
	ParkedKinds                                             []ParkedKind
}

// ParkedKind counts a consumer's parked events of one type and cause.
type ParkedKind struct {
	Consumer, EventType string
	Cause               cursor.Cause
	Events              int64
}

// counting returns a statement that changes rows, and adds their number to n.
func counting(n *int64, sql string, args ...any) pg.Statement {
	return adding(n, pg.Exec(`WITH changed AS (`+sql+` RETURNING 1) SELECT count(*) FROM changed`, args...))
}

func adding(n *int64, s pg.Statement) pg.Statement {
	return s.Each(func(rows pgx.Rows) error {
		var more int64
		err := rows.Scan(&more)
		*n += more
		return err
	})
}

// BeginErasure makes a transaction fit to erase in. Rows that a policy hid would stay,
// and a crash must not bring back what was reported erased.
var BeginErasure = pg.Exec(`SELECT set_config('row_security', 'off', true), ` + pg.Durable)

// Extent is all that the database has had of an aggregate, at one instant. Events that come after are new.
type Extent struct {
	outbox.Aggregate
	// Appended is its last version in the outbox, and Through the last that anything here has met.
	Appended, Through int64
	// CreatedBy is a time after which none of them was created.
	CreatedBy time.Time
	// Unpublished is the first version that has yet to be published, other than as a marker, or 0.
	Unpublished int64
}

// namedSetAsideSQL is the set-aside records, each with the event that its headers name.
const namedSetAsideSQL = `(SELECT s.id, n.aggregate_type COLLATE "C", n.aggregate_id COLLATE "C", n.version
	FROM inorder.set_aside s, inorder.named_event(s.headers) n) named(id, aggregate_type, aggregate_id, version)`

const (
	// listedAggregates has a row t for each of the types $1 and ids $2.
	listedAggregates = `(SELECT type COLLATE "C", id COLLATE "C" FROM unnest($1::text[], $2::text[]) a(type, id)) t(aggregate_type, aggregate_id)`
	// ofListed picks the rows x of the aggregate t.
	ofListed = `x.aggregate_type = t.aggregate_type AND x.aggregate_id = t.aggregate_id`
	// parkedOfListed joins t to its parked events x. Their key leads with the consumer.
	parkedOfListed = `x.consumer = parking.value AND ` + ofListed
)

var parkingConsumersSQL = distinctOf("inorder.parked", "consumer") + ` parking`

var extentsSQL = `
	WITH named AS MATERIALIZED (SELECT * FROM ` + namedSetAsideSQL + `)
	SELECT t.*, coalesce(max(version) FILTER (WHERE appended), 0), max(version), greatest(clock_timestamp(), max(created_at)), coalesce(min(unpublished), 0)
	FROM ` + listedAggregates + `, LATERAL (
		SELECT true, next_version - 1, advanced_at, NULL::bigint FROM inorder.cursors x WHERE ` + ofListed + `
		UNION ALL
		SELECT true, version, created_at, CASE WHEN NOT skipped AND version >= ` + nextVersionOf("t") + ` THEN version END FROM ` + eventsOf("t") + `
		UNION ALL
		SELECT true, version, created_at, NULL FROM ` + retainedOf("t", nextVersionOf("t"), "9223372036854775807") + `
		UNION ALL
		SELECT false, next_version - 1, latest_at, NULL FROM inorder.consumer_cursors x WHERE ` + ofListed + `
		UNION ALL
		SELECT false, version, created_at, NULL FROM ` + parkingConsumersSQL + `, LATERAL (SELECT * FROM inorder.parked x WHERE ` + parkedOfListed + ` OFFSET 0) p
		UNION ALL
		SELECT false, version, NULL, NULL FROM named x WHERE ` + ofListed + `
		UNION ALL
		SELECT false, through, created_by, NULL FROM inorder.erasures x WHERE ` + ofListed + `
	) met(appended, version, created_at, unpublished)
	GROUP BY 1, 2 ORDER BY 1, 2`

func aggregateArgs(aggregates []outbox.Aggregate, more ...any) []any {
	return append([]any{
		column(aggregates, func(a *outbox.Aggregate) string { return a.Type }),
		column(aggregates, func(a *outbox.Aggregate) string { return a.ID }),
	}, more...)
}

// Extents returns those of the aggregates of which the database has anything. Until
// the transaction ends, their events stay in the hot table or the block that they are in.
func (tx Tx) Extents(ctx context.Context, aggregates []outbox.Aggregate) (extents []Extent, err error) {
	err = tx.Run(ctx,
		pg.Exec(`SELECT pg_advisory_xact_lock(`+moveLock+`) FROM (SELECT tableoid, shard FROM inorder.shards WHERE shard = ANY (ARRAY(
			SELECT inorder.shard_of(inorder.aggregate_hash(aggregate_type, aggregate_id)) FROM `+listedAggregates+`)) ORDER BY shard) s`,
			aggregateArgs(aggregates)...),
		pg.Collect(&extents, pgx.RowToStructByPos, pg.Exec(extentsSQL, aggregateArgs(aggregates)...)))
	return extents, err
}

const (
	markerSQL = `'` + outbox.Skipped + `'`
	// listedExtents is [listedAggregates] with the versions $3.
	listedExtents = `(SELECT type COLLATE "C", id COLLATE "C", last FROM unnest($1::text[], $2::text[], $3::bigint[]) a(type, id, last)
		) t(aggregate_type, aggregate_id, last)`
	// forgetDigestsSQL ends a statement that has named its events "erased". A digest would confirm a guess at the payload.
	forgetDigestsSQL = `, digests AS (
			UPDATE inorder.given_ids g SET digest = inorder.event_digest(e.aggregate_type, e.aggregate_id, ` + markerSQL + `, '')
			FROM erased e WHERE e.id_given AND g.id = e.id)
		SELECT count(*) FROM erased`
)

// Unread is an event that a consumer has neither passed nor parked.
type Unread struct {
	outbox.Aggregate
	Consumer string
	Version  int64
}

// FirstUnread finds at most one such event in the outbox, of a type that its consumer handles.
func FirstUnread(extents []Extent, unread *[]Unread) pg.Statement {
	const next = `coalesce((SELECT next_version FROM inorder.consumer_cursors x WHERE x.consumer = c.name AND ` + ofListed + `), 1)`
	const handlers = `SELECT FROM inorder.consumer_types h WHERE h.consumer = c.name AND h.aggregate_type = t.aggregate_type AND h.state = 'handled'`
	return pg.Collect(unread, pgx.RowToStructByPos, pg.Exec(`
		SELECT t.aggregate_type, t.aggregate_id, c.name, e.version FROM `+listedExtents+`,
		LATERAL (SELECT name, start_at, `+next+` AS next FROM inorder.consumers c WHERE EXISTS (`+handlers+`) OFFSET 0) c,
		`+retainedOf("t", "c.next", "t.last")+`
		WHERE e.event_type <> `+markerSQL+` AND e.created_at >= coalesce(c.start_at, '-infinity')
		  AND EXISTS (`+handlers+` AND h.event_type IN ('', e.event_type))
		  AND NOT EXISTS (SELECT FROM inorder.parked x WHERE x.consumer = c.name AND `+ofListed+` AND x.version = e.version OFFSET 0)
		LIMIT 1`, appendedArgs(extents)...))
}

func aggregatesOf(extents []Extent) []outbox.Aggregate {
	return column(extents, func(e *Extent) outbox.Aggregate { return e.Aggregate })
}

// appendedArgs makes [listedExtents] list each aggregate with its last version in the outbox.
func appendedArgs(extents []Extent) []any {
	return aggregateArgs(aggregatesOf(extents), column(extents, func(e *Extent) int64 { return e.Appended }))
}

const eraseHotSQL = `
	WITH erased AS (
		UPDATE inorder.events x SET skipped = true, event_type = ` + markerSQL + `, headers = NULL, payload = '', size = 0
		FROM ` + listedExtents + `
		WHERE x.hash = inorder.aggregate_hash(t.aggregate_type, t.aggregate_id) AND ` + ofListed + `
		  AND x.version <= t.last AND x.event_type <> ` + markerSQL + `
		RETURNING x.*)` + forgetDigestsSQL

var blocksToEraseSQL = `SELECT DISTINCT e.shard, e.block FROM ` + listedExtents + `, ` + retainedOf("t", "1", "t.last") + `
	WHERE e.block IS NOT NULL AND e.event_type <> ` + markerSQL

// No version leaves the block, so its hashes and ranges stay true.
const eraseBlockSQL = `
	WITH event AS (
		SELECT x.*, x.event_type <> ` + markerSQL + ` AND EXISTS (SELECT FROM ` + listedExtents + ` WHERE ` + ofListed + ` AND x.version <= t.last) AS goes
		FROM inorder.blocks b, unnest(b.events) WITH ORDINALITY x WHERE b.shard = $4::smallint AND b.number = $5::bigint
	), erased AS (
		SELECT * FROM event WHERE goes
	), rewritten AS (
		UPDATE inorder.blocks SET (events, bytes) = (
			SELECT array_agg(CASE WHEN goes
					THEN (version, created_at, id_given, true, aggregate_type, aggregate_id, id, ` + markerSQL + `, NULL, '')::inorder.cold_event
					ELSE (version, created_at, id_given, skipped, aggregate_type, aggregate_id, id, event_type, headers, payload)::inorder.cold_event
				END ORDER BY ordinality),
			       coalesce(sum(inorder.event_size(payload, headers)) FILTER (WHERE NOT goes), 0)
			FROM event)
		WHERE shard = $4::smallint AND number = $5::bigint)` + forgetDigestsSQL

// parkedToEraseSQL ends a FROM list, and picks the parked events x that are erased and not yet markers.
var parkedToEraseSQL = listedAggregates + `, ` + parkingConsumersSQL + `
	WHERE ` + parkedOfListed + ` AND x.event_type <> ` + markerSQL + `
	  AND inorder.erased_at(x.aggregate_type, x.aggregate_id, x.version, x.created_at) IS NOT NULL`

// EraseAggregates turns the events of [Tx.Extents] into markers, wherever they are, and clears the
// errors and notes about them. It calls progress after each block. Nothing can be parked from its last
// step until the transaction ends, so little should follow it.
func (tx Tx) EraseAggregates(ctx context.Context, extents []Extent, n *Erased, progress func()) error {
	aggregates, appended := aggregatesOf(extents), appendedArgs(extents)

	var blocks []pg.Statement
	err := tx.Run(ctx, adding(&n.Events, pg.Exec(eraseHotSQL, appended...)),
		pg.Exec(blocksToEraseSQL, appended...).Each(func(rows pgx.Rows) error {
			var shard Shard
			var number int64
			err := rows.Scan(&shard, &number)
			blocks = append(blocks, adding(&n.Events, pg.Exec(eraseBlockSQL, slices.Concat(appended, []any{shard, number})...)))
			return err
		}))
	if err != nil {
		return err
	}
	for _, block := range blocks {
		if err := tx.Run(ctx, block); err != nil {
			return err
		}
		progress()
	}
	return tx.Run(ctx,
		eraseNotes(n, `NOT `+isSagaActionSQL, column(aggregates, (*outbox.Aggregate).String)),
		pg.Exec(`SELECT pg_advisory_xact_lock(inorder.erasure_lock(), 0)`),
		pg.Exec(`INSERT INTO inorder.erasures (aggregate_type, aggregate_id, through, created_by, own)
			SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::timestamptz[], $5::boolean[])`,
			aggregateArgs(aggregates, column(extents, func(e *Extent) int64 { return e.Through }),
				column(extents, func(e *Extent) time.Time { return e.CreatedBy }), column(extents, func(e *Extent) bool { return e.Appended > 0 }))...),
		pg.Collect(&n.ParkedKinds, pgx.RowToStructByPos, pg.Exec(`SELECT x.consumer, x.event_type, x.cause, count(*)
			FROM inorder.parked x, `+parkedToEraseSQL+` GROUP BY 1, 2, 3 ORDER BY 1, min(x.version), 2, 3`, aggregateArgs(aggregates)...)),
		// The table's trigger does the rest.
		counting(&n.Parked, `UPDATE inorder.parked x SET payload = '' FROM `+parkedToEraseSQL, aggregateArgs(aggregates)...),
		counting(&n.SetAside, `DELETE FROM inorder.set_aside WHERE id = ANY (ARRAY(SELECT id FROM `+namedSetAsideSQL+`
			WHERE inorder.erased_at(aggregate_type, aggregate_id, version, '-infinity') IS NOT NULL))`),
		counting(&n.Errors, `UPDATE inorder.holds x SET last_error = '' FROM `+listedAggregates+` WHERE `+ofListed+` AND last_error <> ''`,
			aggregateArgs(aggregates)...))
}

// isSagaActionSQL tells a saga's entries in the audit log from those of an aggregate with the same name.
const isSagaActionSQL = `(action LIKE '% saga' OR action LIKE 'mark % done')`

// eraseNotes leaves the notes of erasures, which say on whose request they were made.
func eraseNotes(n *Erased, kind string, subjects []string) pg.Statement {
	return counting(&n.Notes, `UPDATE inorder.audit SET note = ''
		WHERE subject = ANY ($1::text[]) AND note <> '' AND action NOT LIKE 'erase %' AND `+kind, subjects)
}

// FindErased adds to erased those of the events that had been erased when the consumer began to take their like.
func FindErased(consumer string, events []*Parkable, erased map[*outbox.Event]bool) pg.Statement {
	return pg.Exec(`
		SELECT n - 1 FROM unnest($2::text[], $3::text[], $4::text[], $5::text[], $6::bigint[], $7::timestamptz[])
			WITH ORDINALITY e(topic, type, id, event_type, version, created_at, n)
		WHERE inorder.erased_before($1::text, topic, type, id, event_type, version, created_at)`, consumer,
		column(events, func(p **Parkable) string { return (*p).Topic }),
		column(events, func(p **Parkable) string { return (*p).Event.Aggregate.Type }),
		column(events, func(p **Parkable) string { return (*p).Event.Aggregate.ID }),
		column(events, func(p **Parkable) string { return (*p).Event.Type }),
		column(events, func(p **Parkable) int64 { return (*p).Event.Version }),
		column(events, func(p **Parkable) time.Time { return (*p).Event.CreatedAt }),
	).Each(func(rows pgx.Rows) error {
		var i int
		err := rows.Scan(&i)
		erased[&events[i].Event] = true
		return err
	})
}
