package stacks_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

func TestABacklogSurvivesPgDumpIntoANewCluster(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), testharness.Postgres(t, localpg.Options{})
	old := inordertest.NewDBAt(t, server.URL())
	change := func(db *inordertest.DB, ids ...string) {
		for _, id := range ids {
			event := outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: id}, Type: "OrderChanged"}
			appendAll(t, db.Pool, outbox.Outbox{Schema: db.Schema}, event)
		}
	}
	// The relay's saved place must be ahead of every transaction id that the new cluster gives out.
	must(old.Pool.Exec(ctx, `DO $$ BEGIN FOR i IN 1..20000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$`))(t)
	change(old, "busy", "idle")
	stop := background(t, must(relay.New(old.Pool, inordertest.NewBroker(), relay.Config{Schema: old.Schema}))(t).Run)
	check(t, old.Drain(ctx))
	stop()
	change(old, "busy", "waiting", "busy", "waiting")

	target := must(server.DumpToNew(ctx))(t)
	t.Cleanup(func() { check(t, target.Close()) })
	restored := &inordertest.DB{Schema: old.Schema, Pool: connect(t, target.URL(), nil)}
	lastID := func(pool *pgxpool.Pool) int64 {
		return column[int64](t, pool, `SELECT pg_current_xact_id()::text::bigint`)[0]
	}
	if before, after := lastID(old.Pool), lastID(restored.Pool); after > before/2 {
		t.Fatalf("transaction ids went from %d to %d, which is not far back", before, after)
	}

	change(restored, "busy", "early")
	broker := inordertest.NewBroker()
	startRelay(t, restored, broker)
	check(t, restored.Drain(ctx))
	change(restored, "busy", "idle", "late")
	check(t, restored.Drain(ctx))

	got, seen := map[string][]int64{}, map[string]bool{}
	for _, e := range broker.Events() {
		if !seen[e.ID] { // A relay may repeat itself.
			seen[e.ID] = true
			got[e.Aggregate.ID] = append(got[e.Aggregate.ID], e.Version)
		}
	}
	equal(t, "versions published from the new cluster", got,
		map[string][]int64{"busy": {2, 3, 4, 5}, "waiting": {1, 2}, "idle": {2}, "early": {1}, "late": {1}})
}
