// Package ours holds inorder's sides of the benchmark. They use its defaults,
// except where a row says otherwise.
package ours

import (
	"context"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/migrations"
)

// RowsSQL counts the events that have not been swept.
const RowsSQL = `SELECT count(*) FROM inorder.retained_events`

var table = rig.Table{
	Name:   "inorder's tables",
	Create: func(db *rig.DB) { rig.Check(migrations.Up(context.Background(), db.Pool, "")) },
	Load: `
		INSERT INTO inorder.events (hash, shard, size, aggregate_type, aggregate_id, version, id, event_type, payload)
		SELECT hash, inorder.shard_of(hash), length(payload), aggregate_type, aggregate_id, version, id, '` + rig.EventType + `', payload
		FROM (SELECT *, inorder.aggregate_hash(aggregate_type, aggregate_id) AS hash FROM ` + rig.Batch + `) e`,
	Append: `SELECT count(inorder.append(aggregate_type, aggregate_id, '` + rig.EventType + `', payload)) FROM ` + rig.Batch,
}

// Empty is inorder's tables with nothing in them.
var Empty = table.Empty()
