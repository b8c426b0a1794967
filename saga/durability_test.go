package saga_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
)

// lazyServer writes no commit to disk of its own accord for ten seconds.
func lazyServer(t *testing.T) (*localpg.Server, *inordertest.DB) {
	server := testharness.Postgres(t, localpg.Options{Settings: map[string]string{"synchronous_commit": "off", "wal_writer_delay": "10s"}})
	db := inordertest.NewDBAt(t, server.URL())
	exec(t, db.Pool, `CHECKPOINT`)
	return server, db
}

func TestStartCallAndResultSurviveACrashWithoutSynchronousCommit(t *testing.T) {
	t.Parallel()
	server, db := lazyServer(t)
	crash := func() {
		ok(t, server.Crash(t.Context()))
		db.Pool.Reset()
	}
	var keys []string
	var d *saga.Definition[job]
	var client *saga.Client
	d = saga.Define("job", saga.External[job]{
		Name: "pay", Timeout: time.Hour,
		Do: saga.Invoke(func(_ context.Context, a saga.Attempt, _ job) (string, error) {
			keys = append(keys, a.Key)
			crash()
			equal(t, start(t, db.Pool, client, d, "1", job{}), false)
			equal(t, historyOf(t, client, "1"), []string{"pay started"})
			return "receipt", nil
		}, (*job).note),
		Undo: func(_ context.Context, a saga.Attempt, _ job) error {
			keys = append(keys, a.Undoes)
			return nil
		},
	}, waiting("wait"))
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, d)
	client = e.Client
	start(t, db.Pool, client, d, "1", job{})
	must(engine.Unwrap(e).Step(t.Context()))
	crash()
	ok(t, client.Cancel(t.Context(), "1", ""))
	crash()
	settle(t, e)
	equal(t, string(await(t, client, "1", saga.Compensated).State), `{"Notes":["receipt"],"Items":null}`)
	equal(t, keys, []string{keys[0], keys[0]})
}

func TestNoCallIsMadeBeforeTheSynchronousStandbyHasItsRecord(t *testing.T) {
	t.Parallel()
	_, db := lazyServer(t)
	require := func(standby string) {
		exec(t, db.Pool, `ALTER SYSTEM SET synchronous_standby_names = '`+standby+`'`)
		exec(t, db.Pool, `SELECT pg_reload_conf()`)
		testharness.Eventually(t, "the setting is in force", func() bool {
			db.Pool.Reset()
			return column[string](t, db.Pool, `SHOW synchronous_standby_names`)[0] == standby
		})
		exec(t, db.Pool, `CHECKPOINT`) // It is the checkpointer that tells commits to wait.
	}
	var calls atomic.Int32
	d := saga.Define[job]("job", saga.External[job]{Name: "pay", Timeout: time.Hour, Retry: quickly,
		Do: saga.Invoke(func(context.Context, saga.Attempt, job) (int32, error) { return calls.Add(1), nil }, nil)})
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, d)
	start(t, db.Pool, e.Client, d, "1", job{})
	require("away")

	stepped := make(chan error, 1)
	go func() {
		_, err := engine.Unwrap(e).Step(t.Context())
		stepped <- err
	}()
	testharness.Eventually(t, "the turn has ended", func() bool {
		exec(t, db.Pool, `SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
		return len(stepped) > 0
	})
	equal(t, historyOf(t, e.Client, "1"), []string{"pay started"}) // The cancelled commit is visible.
	equal(t, calls.Load(), 0)

	require("")
	skip(t, db, "3 hours")
	background(t, e.Run)
	await(t, e.Client, "1", saga.Completed)
	equal(t, calls.Load(), 1)
}

func TestEngineLeavesReadOnlyConnectionsAtOnce(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	var readOnly atomic.Bool
	config := db.Pool.Config()
	config.MaxConns, config.MaxConnIdleTime = 20, time.Hour
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) (err error) {
		if readOnly.Load() {
			_, err = conn.Exec(ctx, `SET default_transaction_read_only = on`)
		}
		return err
	}
	pool := must(pgxpool.NewWithConfig(t.Context(), config))
	t.Cleanup(pool.Close)
	readOnly.Store(true)
	var conns []*pgxpool.Conn
	for range config.MaxConns {
		conns = append(conns, must(pool.Acquire(t.Context())))
	}
	for _, conn := range conns {
		conn.Release()
	}

	// With no poll to come, only the failure itself can make the worker try again.
	d := saga.Define[job]("job", step("a"))
	e := newEngine(t, pool, saga.Config{Schema: db.Schema, Workers: 1, PollInterval: time.Hour}, d)
	client := must(saga.NewClient(db.Pool, db.Schema))
	start(t, db.Pool, client, d, "1", job{})
	background(t, e.Run)
	testharness.Eventually(t, "every connection is replaced", func() bool { return pool.Stat().NewConnsCount() > int64(config.MaxConns)+1 })
	testharness.Eventually(t, "health says why", func() bool { return e.Health() != nil && contains(e.Health(), "read-only") })
	readOnly.Store(false)
	await(t, client, "1", saga.Completed)
	testharness.Eventually(t, "the engine is healthy", func() bool { return e.Health() == nil })
}

func TestDefaultEngineKeepsSagasAsLongAsItsNeighbourAsked(t *testing.T) {
	t.Parallel()
	d, db := saga.Define[job]("job", step("a")), newDB(t)
	keeper := newEngine(t, db.Pool, saga.Config{Schema: db.Schema, Retention: 90 * day}, d)
	stop := background(t, keeper.Run)
	start(t, db.Pool, keeper.Client, d, "1", job{}, saga.Labels{"customer": "ann"})
	await(t, keeper.Client, "1", saga.Completed)
	testharness.Eventually(t, "it has stated its retention", func() bool { return keeper.Health() == nil })
	stop()

	plain := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, d)
	background(t, plain.Run)
	testharness.Eventually(t, "the other has started", func() bool { return plain.Health() == nil })
	skip(t, db, "8 days")
	ok(t, engine.Unwrap(plain).Sweep(t.Context()))
	equal(t, start(t, db.Pool, plain.Client, d, "1", job{}), false)
	skip(t, db, "91 days")
	ok(t, engine.Unwrap(plain).Sweep(t.Context()))
	testharness.Eventually(t, "it is swept", func() bool {
		return column[int](t, db.Pool, `SELECT (SELECT count(*) FROM sagas) + (SELECT count(*) FROM saga_labels)`)[0] == 0
	})
}

func TestSettingThatCanNeverWorkIsRefusedByName(t *testing.T) {
	t.Parallel()
	d, db := saga.Define[job]("job", step("a")), newDB(t)
	for want, config := range map[string]saga.Config{
		"Retention is 30ns":     {Retention: 30},
		"PollInterval is 200ns": {PollInterval: 200},
		"Workers is -1":         {Workers: -1},
		"MaxCalls is -1":        {MaxCalls: -1},
		"ReplyTopic":            {ReplyTopic: "a b"},
	} {
		_, err := saga.NewEngine(db.Pool, config, d)
		wantError(t, err, want)
	}
}
