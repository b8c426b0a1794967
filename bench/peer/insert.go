package peer

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/outbox"
)

const oneRowSQL = `INSERT INTO outbox (aggregate_id, version, aggregate_type, event_type, payload) VALUES ($1, $2, $3, $4, $5)`

func oneRow(e outbox.Event) []any {
	return []any{e.Aggregate.ID, e.Version, e.Aggregate.Type, e.Type, e.Payload}
}

func writer(write func(context.Context, *rig.DB, outbox.Event) error) rig.Writer {
	return rig.Writer{
		Fixture: textbookTable.Empty(), CountSQL: `SELECT count(*) FROM outbox JOIN orders USING (aggregate_id, version)`,
		Open: func(db *rig.DB) rig.Write {
			return func(ctx context.Context, e outbox.Event) error { return write(ctx, db, e) }
		},
	}
}

// InsertFromGo is the textbook INSERT, as a statement of a transaction.
var InsertFromGo = writer(func(ctx context.Context, db *rig.DB, e outbox.Event) error {
	return pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, rig.OrderSQL, e.Aggregate.ID, e.Version); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, oneRowSQL, oneRow(e)...)
		return err
	})
})

// InsertPipelined is the same in two round trips, as Service.Tx makes them:
// BEGIN with the first statement, and the INSERT with COMMIT.
var InsertPipelined = writer(func(ctx context.Context, db *rig.DB, e outbox.Event) error {
	conn, err := db.Pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	var first, second pgx.Batch
	first.Queue(`BEGIN`)
	first.Queue(rig.OrderSQL, e.Aggregate.ID, e.Version)
	if err := conn.SendBatch(ctx, &first).Close(); err != nil {
		return err
	}
	second.Queue(oneRowSQL, oneRow(e)...)
	second.Queue(`COMMIT`)
	return conn.SendBatch(ctx, &second).Close()
})

// InsertFromSQL is the same in one statement, with no round trips to hide its cost.
var InsertFromSQL = writer(func(ctx context.Context, db *rig.DB, e outbox.Event) error {
	_, err := db.Pool.Exec(ctx, `WITH business AS (`+rig.OrderSQL+`) `+oneRowSQL, oneRow(e)...)
	return err
})

// WithInbox is the textbook INSERT, a relay, and the [Inbox].
func WithInbox(relay rig.Relay) rig.Pipeline {
	table := relay.Table.Empty()
	return rig.Pipeline{
		Fixture: rig.Fixture{Name: table.Name + ", and an inbox", Logical: table.Logical, Build: func(db *rig.DB) {
			Inbox.Fixture.Build(db)
			table.Build(db)
		}},
		KeptSQL: RowsSQL,
		Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics, handled func(int)) rig.Write {
			relay.Start(r, db, topics)
			Inbox.Start(r, db, topics, handled)
			return InsertFromGo.Open(db)
		},
	}
}
