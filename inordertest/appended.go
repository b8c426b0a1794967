package inordertest

import (
	"context"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Naming each shard lets the index on (shard, xid, seq) find the rows.
const appendedSQL = `
	SELECT aggregate_type, aggregate_id, version, id, event_type, payload, headers, created_at
	FROM inorder.events
	WHERE shard = ANY (ARRAY(SELECT shard FROM inorder.positions)) AND xid = pg_current_xact_id_if_assigned()
	ORDER BY seq`

// Appended returns the events that the open transaction tx has appended, by whatever means, in the order inserted.
// [outbox.Outbox.AppendAll] inserts by aggregate. Once tx commits, the events suit [History.Committed].
func (db *DB) Appended(t TB, tx pgx.Tx) []outbox.Event {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	events, err := db.appended(ctx, tx)
	if err != nil {
		t.Fatalf("inordertest: read the appended events: %v", err)
	}
	return events
}

func (db *DB) appended(ctx context.Context, tx pgx.Tx) ([]outbox.Event, error) {
	savepoint, err := tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer savepoint.Rollback(ctx) // gives the caller's planner settings back
	if _, err := savepoint.Exec(ctx, pg.PinPlans); err != nil {
		return nil, err
	}
	rows, _ := savepoint.Query(ctx, pg.Schema(db.Schema).SQL(appendedSQL))
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (e outbox.Event, err error) {
		err = row.Scan(&e.Aggregate.Type, &e.Aggregate.ID, &e.Version, &e.ID, &e.Type, &e.Payload, &e.Headers, &e.CreatedAt)
		return e, err
	})
}

// RequireAppended fails the test, with a diff, unless [DB.Appended] returns exactly the wanted events.
// A wanted event's Version, ID, Payload and Headers are compared only if set, and its CreatedAt never.
func (db *DB) RequireAppended(t TB, tx pgx.Tx, want ...outbox.Event) {
	t.Helper()
	got := db.Appended(t, tx)
	for i := range min(len(want), len(got)) {
		w, g := want[i], &got[i]
		if w.Version == 0 {
			g.Version = 0
		}
		if w.ID == "" {
			g.ID = ""
		}
		if w.Payload == nil {
			g.Payload = nil
		}
		if w.Headers == nil {
			g.Headers = nil
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreTypes(time.Time{})); diff != "" {
		t.Fatalf("appended events (-want +got):\n%s", diff)
	}
}
