package ours

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
)

// withHistory drains a shape on tables that past has worked on.
func withHistory(shape rig.Shape, past func(*rig.Run, *rig.DB)) func(*rig.Run) {
	return func(r *rig.Run) {
		side := Relay(relay.Config{})
		side.Table.Create = func(db *rig.DB) { table.Create(db); past(r, db) }
		rig.Drain(side, shape, 0)(r)
	}
}

// AmongCursors drains events of random aggregates, out of many that have cursors.
func AmongCursors(events, cursors int) func(*rig.Run) {
	shape := rig.Shape{Name: "random UUID keys", Events: events, Known: cursors, Keys: func(int) func(int) int {
		random := rig.Random()
		return func(int) int { return random.Int() }
	}}
	return withHistory(shape, func(r *rig.Run, db *rig.DB) {
		// The rows lie in another order than their keys. The index is quicker to build at the end.
		db.Exec(`ALTER TABLE inorder.cursors DROP CONSTRAINT cursors_pkey`)
		db.Exec(`INSERT INTO inorder.cursors (aggregate_type, aggregate_id, next_version, last_id)
			SELECT $1, id, 2, id FROM (SELECT md5(n::text)::uuid::text AS id FROM generate_series(0, $2::integer - 1) n OFFSET 0) ids`,
			rig.TopicName(0), r.Size(cursors))
		db.Exec(`ALTER TABLE inorder.cursors ADD PRIMARY KEY (aggregate_type, aggregate_id) WITH (fillfactor = 70)`)
	})
}

// AmongHolds drains the usual events beside aggregates that wait for a missing version.
func AmongHolds(events, holds int) func(*rig.Run) {
	return withHistory(rig.Shape{Name: "beside holds", Events: events}, func(r *rig.Run, db *rig.DB) {
		holds := r.Size(holds)
		db.Exec(fmt.Sprintf(`SELECT count(inorder.append('%s', 'held-' || n, '%s', '', version => 2)) FROM generate_series(1, %d) n`,
			rig.TopicName(0), rig.EventType, holds))
		// A relay places the holds. Nothing can be published, so it needs no topic.
		brokers := r.Brokers(0)
		stop := r.Go(func(ctx context.Context) error {
			return runRelay(ctx, db.URL, kafka.Config{Brokers: brokers}, relay.Config{}, unwatched)
		})
		db.Await("the holds", `SELECT count(*) = $1 FROM inorder.holds WHERE reason = 'gap'`, holds)
		stop()
	})
}
