package peer

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/outbox"
)

const (
	oneRowSQL = `INSERT INTO outbox (aggregate_id, version, aggregate_type, event_type, payload) VALUES ($1, $2, $3, $4, $5)`
	countSQL  = `SELECT count(*) FROM outbox JOIN effects USING (aggregate_id, version)`
)

// InsertFromGo is the textbook INSERT, as a statement of a transaction.
var InsertFromGo = rig.Writer{Table: textbookTable, CountSQL: countSQL, Write: func(ctx context.Context, db *rig.DB, e outbox.Event) error {
	return pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, rig.EffectSQL, e.Aggregate.ID, e.Version); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, oneRowSQL, e.Aggregate.ID, e.Version, e.Aggregate.Type, e.Type, e.Payload)
		return err
	})
}}

// InsertFromSQL is the same in one statement, with no round trips to hide its cost.
var InsertFromSQL = rig.Writer{Table: textbookTable, CountSQL: countSQL, Write: func(ctx context.Context, db *rig.DB, e outbox.Event) error {
	_, err := db.Pool.Exec(ctx, `WITH effect AS (`+rig.EffectSQL+`) `+oneRowSQL, e.Aggregate.ID, e.Version, e.Aggregate.Type, e.Type, e.Payload)
	return err
}}
