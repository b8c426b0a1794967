package ours

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness/cold"
	"github.com/inorder/inorder/relay"
)

// Aged is a database that has retained so many events over six days, 4 for each of its rising
// ids. The relay and the consumer also have as many cursors again under random ids, and there
// is a given id for each event. So it is old for every kind of id.
func Aged(events int) rig.Fixture {
	return rig.Fixture{
		Name: strconv.Itoa(events) + " retained events",
		Build: func(db *rig.DB) {
			table.Create(db)
			r := db.Run()
			n := r.Size(events)
			aggregates := n / rig.PerAggregate
			cursors := func(table, columns, values string) string {
				return fmt.Sprintf(`INSERT INTO inorder.%s (aggregate_type, aggregate_id, next_version, last_id%s) SELECT '%s', id, %d, id%s
					FROM (%s UNION ALL %s) ids`, table, columns, rig.TopicName(0), rig.PerAggregate+1, values, spreadUUIDs(aggregates), risingIDs(0, aggregates))
			}
			jobs := []string{
				cursors("cursors", "", ""),
				cursors("consumer_cursors", ", consumer, latest_at", ", '"+consumerName+"', now()"),
				`INSERT INTO inorder.given_ids SELECT 1, id, '0123456789abcdef' FROM (` + spreadUUIDs(n) + `) ids`,
			}
			const perStatement = 4000 // That makes a block of about 500 events for each shard.
			for first := 0; first < aggregates; first += perStatement {
				jobs = append(jobs, fmt.Sprintf(blocksSQL, float64(aggregates-first)/float64(aggregates), risingIDs(first, min(first+perStatement, aggregates))))
			}
			r.Repeat(len(jobs), func(ctx context.Context, i int) error {
				_, err := db.Pool.Exec(ctx, `SET LOCAL jit = off; SET LOCAL work_mem = '64MB'; `+jobs[i])
				return err
			})
			retained := rig.Value[int](db, `SELECT sum(event_count) FROM inorder.blocks`)
			rig.Expect(retained == n, "%d of %d events are retained", retained, n)
		},
		// The next run has new topics and groups, and owes nothing to this one's appends.
		Reset: func(db *rig.DB) {
			db.Exec(`TRUNCATE inorder.events, inorder.consumers, inorder.consumer_topics, inorder.consumer_positions, inorder.consumer_replicas CASCADE`)
		},
	}
}

// blocksSQL takes an age, as a share of six days, and a query for ids. The payloads
// are all alike, which spares the disk: nothing that is timed opens an old block.
var blocksSQL = fmt.Sprintf(`
	SELECT inorder.add_block(shard, now() - %%f * interval '6 days', array_agg(
		(version, now(), false, false, '%s', id, id || version, '%s', NULL, '%s')::inorder.cold_event))
	FROM (SELECT id, inorder.shard_of(inorder.aggregate_hash('%[1]s', id)) AS shard FROM (%%s) ids OFFSET 0) a, generate_series(1, %[4]d) version
	GROUP BY shard`, rig.TopicName(0), rig.EventType, strings.Repeat(".", rig.PayloadBytes), rig.PerAggregate)

// risingIDs selects [rig.RisingIDs].
func risingIDs(first, until int) string {
	return fmt.Sprintf(`SELECT 'order-' || lpad(generate_series(%d, %d)::text, 9, '0') AS id`, first, until-1)
}

// spreadUUIDs selects n ids, spread evenly among all UUIDs. They come in order, which an index takes soonest.
func spreadUUIDs(n int) string {
	return fmt.Sprintf(`SELECT overlay(lpad(to_hex(generate_series(0::bigint, %d) * %d), 12, '0') PLACING '-' FROM 9 FOR 0)
		|| '-4000-8000-000000000000' AS id`, n-1, 1<<48/n)
}

// Disk is bytes of tables and indexes, for each event.
const Disk report.Metric = "disk B/event"

// orderJSON is 278 bytes, with the random ids and amounts that a real order has. Its four versions differ in status and time.
const orderJSON = `convert_to(format('{"order_id":"%s","customer_id":"%s","status":"%s","currency":"EUR","total_cents":%s,` +
	`"items":[{"sku":"SKU%s","quantity":%s,"price_cents":%s}],"via":"parcel","placed_at":"%s"}',
	md5((i / 4)::text)::uuid, md5((i / 4 % 50000) || 'c')::uuid, (ARRAY['created', 'charged', 'shipped', 'settled'])[i % 4 + 1],
	10000 + abs(hashint8(i / 4)) % 90000, 10000 + abs(hashint8(i / 4 + 1)) % 5000, 1 + i / 4 % 5, 1000 + abs(hashint8(i / 4 + 2)) % 9000,
	to_char(clock_timestamp(), 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')), 'UTF8')`

// Retained measures the disk that JSON events take, once a relay has published them and
// has moved them into blocks, or has not. The cursors, which outlast them, are apart.
func Retained(events int, ids EventIDs, moved bool) func(*rig.Run) {
	return func(r *rig.Run) {
		db, topics, n := r.Database(Empty), r.Topics(1, 0), r.Size(events)
		for first := 0; first < n; first += 1000 {
			db.Exec(`SELECT count(inorder.append($1, md5((i / 4)::text)::uuid::text, $2, `+orderJSON+`,
				event_id => CASE WHEN $3 THEN gen_random_uuid()::text END)) FROM generate_series($4::bigint, $5::bigint) i`,
				rig.TopicName(0), rig.EventType, bool(ids), first, min(first+1000, n)-1)
		}
		size := rig.Value[int](db, `SELECT max(size) FROM inorder.events`)
		config := relay.Config{MoveAfter: time.Hour}
		running := Relay(config).Start(r, db, topics)
		topics.Await(n)
		running.Stop()
		topics.Audit(rig.Audit{Events: n, PayloadBytes: size, Ordered: true})
		if moved {
			r.Await("the moves", func() bool {
				rig.Must(cold.Move(r.Ctx, pg.DB{Pool: db.Pool}))
				return rig.Value[bool](db, `SELECT NOT EXISTS (SELECT FROM inorder.events)`)
			})
			db.Exec(`TRUNCATE inorder.events`) // Its pages are there for the next minute's events, however many are retained.
		}
		rig.Expect(rig.Value[int](db, `SELECT count(*) FROM inorder.retained_events`) == n, "not all %d events are retained", n)
		each := func(tables ...string) float64 {
			return rig.Value[float64](db, `SELECT sum(pg_total_relation_size('inorder.' || t))::float8 FROM unnest($1::text[]) t`, tables) / float64(n)
		}
		r.Report(report.Sample{Disk: each("events", "blocks", "given_ids"), CursorDisk: each("cursors") * rig.PerAggregate, Payload: float64(size)})
	}
}

// What goes with [Disk].
const (
	CursorDisk report.Metric = "disk B/cursor"
	Payload    report.Metric = "payload B"
)
