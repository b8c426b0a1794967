package consumer_test

import (
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
)

func TestWorkFollowsTheBatchWhenPlansComeFromEmptyTables(t *testing.T) {
	f := setUp(t)
	f.exec(`ALTER TABLE parked SET (autovacuum_enabled = false); ALTER TABLE consumer_cursors SET (autovacuum_enabled = false);
		ALTER TABLE set_aside SET (autovacuum_enabled = false)`)
	f.exec(`VACUUM ANALYZE parked, consumer_cursors, set_aside`)
	pool := f.pool(f.URL, func(c *pgxpool.Config) {
		c.MaxConns, c.ConnConfig.RuntimeParams["plan_cache_mode"] = 1, "force_generic_plan"
	})
	f.operator.Pool = pool

	// One round of every query, all on the one connection.
	exercise := func(id string) {
		var healed atomic.Bool
		in := f.feed(f.consumerOn(pool, noRetries, failing(id+"1", &healed, boom)))
		defer in.stop()
		in.deliver(event(id, 2), event(id, 1), event(id, 4))
		for _, query := range []consumer.ParkedQuery{{}, {Consumer: "billing"}, {Consumer: "billing", Aggregate: order(id)}} {
			query.Limit, query.After = 2, consumer.Parked{Consumer: "billing", Event: event("m5", 1)}
			_, err := f.operator.Parked(ctx, query)
			f.must(err)
		}
		for _, name := range []string{"", "billing"} {
			_, err := f.operator.SetAside(ctx, consumer.SetAsideQuery{Consumer: name, AfterID: 3000, Limit: 2})
			f.must(err)
		}
		healed.Store(true)
		_, err := f.operator.Retry(ctx, "billing", order(id))
		f.must(err)
		f.awaitEffects(id, id+"1", id+"2")
		_, err = f.operator.Skip(ctx, "billing", order(id), 3)
		f.must(err)
		f.awaitEffects(id, id+"1", id+"2", id+"4")
		forked := event(id, 4)
		forked.ID += "'"
		in.deliver(forked)
		_, err = f.operator.ResolveFork(ctx, "billing", order(id))
		f.must(err)
		f.awaitEffects(id, id+"1", id+"2", id+"4", id+"4'")
	}
	exercise("a")

	const backlog, mostRead = 10_000, 3000
	f.exec(`INSERT INTO consumer_cursors (consumer, aggregate_type, aggregate_id, next_version, last_id, latest_at, waiting)
		SELECT 'billing', 'order', 'm' || n, 1, '', now(), true FROM generate_series(1, $1::int) n`, backlog)
	f.exec(`INSERT INTO parked (consumer, aggregate_type, aggregate_id, version, id, created_at, next_try, attempts,
			topic, cause, last_error, event_type, previous_id, headers, payload)
		SELECT 'billing', 'order', 'm' || n, 1, n, now(), now() + interval '1 day', 1, 'order', 'failed', '', 'Changed', '', '{}', ''
		FROM generate_series(1, $1::int) n`, backlog)
	f.exec(`INSERT INTO set_aside (consumer, topic, reason, digest, uuid, headers)
		SELECT 'billing', 'order', '', int4send(n), '', '{}' FROM generate_series(1, $1::int) n`, backlog)
	exercise("z")

	// A session reports its statistics when it ends.
	pool.Close()
	var rowsRead, deleted int
	testharness.Eventually(t, "the session's statistics", func() bool {
		f.must(f.Pool.QueryRow(ctx, `SELECT
			(SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = $1 AND relname <> 'effects')
				+ (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = $1),
			(SELECT n_tup_del FROM pg_stat_user_tables WHERE schemaname = $1 AND relname = 'parked')`, f.Schema).Scan(&rowsRead, &deleted))
		return deleted == 8
	})
	if rowsRead > mostRead {
		t.Errorf("a few events read %d rows beside a backlog of %d", rowsRead, backlog)
	}
}
