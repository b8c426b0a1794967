// Package ours holds inorder's sides of the benchmark. They use its defaults,
// except where a row says otherwise.
package ours

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
)

// RowsSQL counts the events that have not been swept.
const RowsSQL = `SELECT count(*) FROM inorder.events`

var table = rig.Table{
	Name:   "inorder's tables",
	Create: func(db *rig.DB) { rig.Check(migrations.Up(context.Background(), db.Pool, "")) },
	Load: `
		INSERT INTO inorder.events (hash, shard, size, aggregate_type, aggregate_id, version, id, event_type, payload)
		SELECT hash, inorder.shard_of(hash), length(payload), aggregate_type, aggregate_id, version, id, '` + rig.EventType + `', payload
		FROM (SELECT *, inorder.aggregate_hash(aggregate_type, aggregate_id) AS hash FROM ` + rig.Batch + `) e`,
	Append: `SELECT count(inorder.append(aggregate_type, aggregate_id, '` + rig.EventType + `', payload)) FROM ` + rig.Batch,
}

const countSQL = `SELECT count(*) FROM inorder.events JOIN effects e USING (version) WHERE e.aggregate_id = events.aggregate_id`

// AppendFromGo is [outbox.Append], with the version and the id left to it.
var AppendFromGo = rig.Writer{Table: table, CountSQL: countSQL, Write: func(ctx context.Context, db *rig.DB, e outbox.Event) error {
	return pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, rig.EffectSQL, e.Aggregate.ID, e.Version); err != nil {
			return err
		}
		_, err := outbox.Append(ctx, tx, outbox.Event{Aggregate: e.Aggregate, Type: e.Type, Payload: e.Payload})
		return err
	})
}}

// EmitFromGo is the same through [inorder.Service.Tx].
func EmitFromGo() rig.Writer {
	var services sync.Map // by pool
	return rig.Writer{Table: table, CountSQL: countSQL, Write: func(ctx context.Context, db *rig.DB, e outbox.Event) error {
		app, known := services.Load(db.Pool)
		if !known {
			app, _ = services.LoadOrStore(db.Pool, rig.Must(inorder.New(db.Pool, inorder.Config{Name: "bench", NoRelay: true})))
		}
		return app.(*inorder.Service).Tx(ctx, func(tx *inorder.Tx) error {
			if _, err := tx.Exec(ctx, rig.EffectSQL, e.Aggregate.ID, e.Version); err != nil {
				return err
			}
			return tx.Emit(outbox.Event{Aggregate: e.Aggregate, Type: e.Type, Payload: e.Payload})
		})
	}}
}

// AppendFromSQL is the same in one statement, with no round trips to hide its cost.
var AppendFromSQL = rig.Writer{Table: table, CountSQL: countSQL, Write: func(ctx context.Context, db *rig.DB, e outbox.Event) error {
	_, err := db.Pool.Exec(ctx, `WITH effect AS (`+rig.EffectSQL+`) SELECT inorder.append($3, $1, $4, $5)`,
		e.Aggregate.ID, e.Version, e.Aggregate.Type, e.Type, e.Payload)
	return err
}}
