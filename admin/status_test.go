package admin_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/testharness"
)

func TestBacklogCountsEachWaitingEventOnce(t *testing.T) {
	f := setUp(t)
	late := f.begin(pgx.ReadCommitted)
	must(late.Exec(t.Context(), appendSQL, "late", nil, 1))
	f.append("a", 1, 2, 4, 5)
	stop := f.relay(nil)
	f.awaitHold(cursor.Gap)
	testharness.Eventually(t, "1 and 2 to go", func() bool { return f.status().Events == 2 })
	stop()
	equal(f, "commit", nil, late.Commit(t.Context()))
	f.append("a", 6)

	for _, positions := range []string{
		`SELECT`,
		`UPDATE positions SET snapshot = '1:1:', writer = DEFAULT`,             // stale
		`UPDATE positions SET snapshot = '999999999:999999999:', writer = '3'`, // from a dump
	} {
		f.exec(positions)
		s := f.status()
		equal(f, positions, []int64{4, 1, 0}, []int64{s.Events, s.Held, s.DeadLetters})
		equal(f, "problems", []string{"no_relay", "gap"}, codes(s.Problems)[:2])
		equal(f, "exact, and aged", true, !s.Estimated && s.OldestSeconds > 0)
		equal(f, "view", []string{"a4", "a5", "a6", "late1"}, must(pgx.CollectRows(
			must(f.db.Pool.Query(t.Context(), `SELECT aggregate_id || version FROM pending_events ORDER BY 1`)), pgx.RowTo[string])))
	}
}

func TestHoldThatTheCursorPassedIsVoid(t *testing.T) {
	f := setUp(t)
	f.append("a", 1, 2)
	f.exec(`INSERT INTO holds (shard, aggregate_type, aggregate_id, version, through, reason, attempts, next_try)
		VALUES (0, 'order', 'a', 1, 2, 'dead_letter', 5, NULL)`)
	equal(f, "dead letters", 1, f.status().DeadLetters)
	f.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version) VALUES ('order', 'a', 2)`)
	equal(f, "dead letters once passed", 0, f.status().DeadLetters)
	hold := must(f.Holds(t.Context(), admin.HoldFilter{}))[0]
	equal(f, "hold", "behind 2 0", fmt.Sprint(hold.Reason, " ", hold.Version, hold.Attempts))
}

func TestBacklogReadingsAreShared(t *testing.T) {
	f := setUp(t)
	f.append("a", 1, 2)
	before := f.db.Pool.Stat().AcquireCount()
	for range 10_000 {
		equal(f, "backlog", 2, must(f.Backlog(t.Context())).Events)
	}
	equal(f, "few queries", true, f.db.Pool.Stat().AcquireCount()-before < 100)
	f.append("a", 3)
	testharness.Eventually(t, "a fresh reading", func() bool { return must(f.Backlog(t.Context())).Events == 3 })
}

func TestStatusWorkIsBoundedThoughPlansComeFromEmptyTables(t *testing.T) {
	f := setUp(t)
	config := f.db.Pool.Config()
	config.MaxConns = 1 // So that it keeps its plans.
	config.ConnConfig.RuntimeParams["application_name"] = f.db.Schema + "_status"
	pool := must(pgxpool.NewWithConfig(context.Background(), config))
	defer pool.Close()
	a := must(admin.New(pool, admin.Config{Schema: f.db.Schema}))
	f.exec(`ALTER TABLE events SET (autovacuum_enabled = off); ALTER TABLE holds SET (autovacuum_enabled = off); ANALYZE events, holds, cursors`)
	for range 7 {
		must(a.Status(t.Context()))
	}

	const events, held = 200_000, 200_000
	f.load(events)
	f.exec(`INSERT INTO holds (shard, aggregate_type, aggregate_id, version, through, reason, next_try)
		SELECT i % 32, 'order', i::text, 1, 1, CASE WHEN i = 7 THEN 'dead_letter' ELSE 'unavailable' END, CASE WHEN i <> 7 THEN now() END
		FROM generate_series(1, $1::integer) i`, held)
	s := must(a.Status(t.Context()))
	near := func(got, want int64) bool { return got > want*3/4 && got < want*5/4 }
	if !s.Estimated || !near(s.Events, events) || !s.HeldEstimated || !near(s.Held, held) || s.DeadLetters != 1 {
		t.Errorf("status is %+v", s)
	}

	pool.Close() // A session reports its work when it ends.
	var read, holdsRead int64
	testharness.Eventually(t, "the statistics", func() bool {
		const sql = `SELECT max(seq_tup_read + idx_tup_fetch) FILTER (WHERE relname = 'events'),
			       max(seq_tup_read + idx_tup_fetch) FILTER (WHERE relname = 'holds')
			FROM pg_stat_user_tables WHERE schemaname = $1::text
			  AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = $1::text || '_status')`
		return f.db.Pool.QueryRow(t.Context(), sql, f.db.Schema).Scan(&read, &holdsRead) == nil && read >= 50_000
	})
	if read > 125_000 || holdsRead > 150_000 {
		t.Errorf("status read %d of %d events, and %d of %d holds", read, events, holdsRead, held)
	}
}

func TestReconcileFindsStraysAndForgottenAppends(t *testing.T) {
	f := setUp(t)
	f.append("a", 1, 2)
	equal(f, "waiting is no difference", 0, must(f.Reconcile(t.Context(), admin.Reconciliation{})).Difference)
	f.exec(`UPDATE positions SET snapshot = pg_current_snapshot(), writer = DEFAULT`)
	got := must(f.Reconcile(t.Context(), admin.Reconciliation{Query: `VALUES ('order', 'a', 2), ('order', 'inorder.b', 1)`}))
	equal(f, "counts", []int64{3, 2, 2, 1}, []int64{got.Difference, got.Strays, got.Rows, got.Unappended})
	equal(f, "finding", "order/inorder.b should be at version 1, and is at 0", got.Findings[0].What)

	equal(f, "repaired", 2, must(f.Reconcile(t.Context(), admin.Reconciliation{Repair: true})).Strays)
	f.relay(nil)
	f.awaitDrained()
	equal(f, "published", []string{"1 Changed", "2 Changed"}, f.broker.story("a"))
	equal(f, "difference", 0, must(f.Reconcile(t.Context(), admin.Reconciliation{})).Difference)
}
