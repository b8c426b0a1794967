package saga_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

// poolOf returns another pool on db. The zero mode is pgx's default.
func poolOf(t testing.TB, db *inordertest.DB, size int32, mode pgx.QueryExecMode, adjust ...func(*pgx.ConnConfig)) *pgxpool.Pool {
	t.Helper()
	config := db.Pool.Config()
	config.MaxConns, config.ConnConfig.DefaultQueryExecMode = size, max(mode, pgx.QueryExecModeCacheStatement)
	for _, f := range adjust {
		f(config.ConnConfig)
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	ok(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func proxied(t *testing.T, db *inordertest.DB) (*testharness.Proxy, *pgxpool.Pool) {
	target := db.Pool.Config().ConnConfig
	proxy := testharness.NewProxy(t, net.JoinHostPort(target.Host, strconv.Itoa(int(target.Port))))
	address := netip.MustParseAddrPort(proxy.Addr())
	return proxy, poolOf(t, db, 2, 0, func(c *pgx.ConnConfig) {
		c.Host, c.Port, c.TLSConfig, c.Fallbacks = address.Addr().String(), address.Port(), nil, nil
	})
}

func TestReplicasShareTheWorkAndEachStepTakesEffectOnce(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	var shares [3]atomic.Int32
	var client *saga.Client
	var d *saga.Definition[job]
	for i := range shares {
		d = saga.Define("job", step("a"), local{Name: "b", Undo: writing("-b"), Do: func(ctx context.Context, tx *saga.Tx, j *job) error {
			shares[i].Add(1)
			return writing("b")(ctx, tx, j)
		}}, refusal)
		client, _ = running(t, db, d)
	}
	n := 0
	testharness.Eventually(t, "every replica has had a share", func() bool {
		for range 50 {
			n++
			start(t, db.Pool, client, d, fmt.Sprint(n), job{})
		}
		return min(shares[0].Load(), shares[1].Load(), shares[2].Load()) > 0
	})
	for i := range n {
		await(t, client, fmt.Sprint(i+1), saga.Compensated)
	}
	const stories = `SELECT DISTINCT string_agg(what, ' ' ORDER BY n) FROM effects GROUP BY saga`
	equal(t, column[string](t, db.Pool, stories), []string{"a b -b -a"})
	equal(t, int(shares[0].Load()+shares[1].Load()+shares[2].Load()), n)
}

func TestStartIsIdempotentAndPartOfItsTransaction(t *testing.T) {
	t.Parallel()
	d, db := saga.Define[job]("job", step("a")), newDB(t)
	client, _ := running(t, db, d)
	is(t, pgx.BeginFunc(t.Context(), db.Pool, func(tx pgx.Tx) error {
		equal(t, must(d.Start(t.Context(), tx, client, "1", job{})), true)
		return errBroken
	}), errBroken)
	_, err := client.Get(t.Context(), "1")
	is(t, err, saga.ErrNotFound)

	var started atomic.Int32
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() {
			if start(t, db.Pool, client, d, "1", job{}) {
				started.Add(1)
			}
		})
	}
	callers.Wait()
	await(t, client, "1", saga.Completed)
	equal(t, started.Load(), 1)
	wantEffects(t, db.Pool, "1", "a")
}

func TestLostCommitReplyOfAStartOrAStepHasOneEffect(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	proxy, pool := proxied(t, db)
	d := saga.Define("job", local{Name: "a", Retry: saga.Retry{Attempts: 1}, Do: func(ctx context.Context, tx *saga.Tx, j *job) error {
		proxy.LoseNextCommitReply()
		return writing("a")(ctx, tx, j)
	}}, step("b"))
	client := must(saga.NewClient(db.Pool, db.Schema))

	proxy.LoseNextCommitReply()
	if pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
		_, err := d.Start(t.Context(), tx, client, "1", job{})
		return err
	}) == nil {
		t.Fatal("the reply was not lost")
	}
	equal(t, start(t, pool, client, d, "1", job{}), false)

	background(t, newEngine(t, pool, saga.Config{Schema: db.Schema}, d).Run)
	await(t, client, "1", saga.Completed)
	equal(t, proxy.LostCommitReplies(), 2)
	wantEffects(t, db.Pool, "1", "a", "b")
}

func TestDatabaseOutageCostsASagaNoAttempts(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	proxy, pool := proxied(t, db)
	var once sync.Once
	d := saga.Define("job", step("a"), local{Name: "b", Retry: saga.Retry{Attempts: 1}, Do: func(ctx context.Context, tx *saga.Tx, j *job) error {
		once.Do(proxy.Refuse)
		return writing("b")(ctx, tx, j)
	}})
	e := newEngine(t, pool, saga.Config{Schema: db.Schema}, d)
	background(t, e.Run)
	client := must(saga.NewClient(db.Pool, db.Schema))
	start(t, db.Pool, client, d, "1", job{})
	testharness.Eventually(t, "the engine has tried to reconnect", func() bool { return pool.Stat().NewConnsCount() > 4 })
	proxy.Restore()
	await(t, client, "1", saga.Completed)
	wantEffects(t, db.Pool, "1", "a", "b")
}

func TestDeadlinesAreInTheDatabasesTime(t *testing.T) {
	t.Parallel()
	for _, skew := range []string{"10 minutes", "-10 minutes"} {
		db := newDB(t)
		skip(t, db, skew)
		d := saga.Define[job]("job", saga.Wait[job]{Name: "short", Sleep: time.Millisecond}, saga.Wait[job]{Name: "long", Sleep: 5 * time.Minute})
		client, _ := running(t, db, d)
		start(t, db.Pool, client, d, "1", job{})
		awaitStep(t, client, "1", "long")
		const left = `SELECT due_at - saga_now() BETWEEN '3 minutes' AND '5 minutes' FROM sagas`
		equal(t, column[bool](t, db.Pool, left), []bool{true})
	}
}

func TestFinishedSagasAreSweptWithTheirHistory(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	d := saga.Define("job", local{Name: "a", Do: writing("a"), Undo: returning(errBroken), Retry: saga.Retry{Attempts: 1}}, waiting("wait"))
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema, Retention: time.Minute}, d)
	background(t, e.Run)
	for _, id := range []string{"waiting", "stuck", "finished"} {
		start(t, db.Pool, e.Client, d, id, job{})
		awaitStep(t, e.Client, id, "wait")
	}
	ok(t, e.Cancel(t.Context(), "stuck", ""))
	await(t, e.Client, "stuck", saga.Stuck)
	ok(t, goAhead.Send(t.Context(), e.Client, "finished", ""))
	await(t, e.Client, "finished", saga.Completed)

	skip(t, db, "2 minutes")
	running(t, db, d)
	testharness.Eventually(t, "the sweep", func() bool { return len(must(e.List(t.Context(), saga.Filter{}))) == 2 })
	equal(t, column[string](t, db.Pool, `SELECT DISTINCT saga FROM saga_history ORDER BY 1`), []string{"stuck", "waiting"})
	equal(t, must(e.List(t.Context(), saga.Filter{Limit: 1}))[0].ID, "stuck")
	equal(t, must(e.List(t.Context(), saga.Filter{After: "stuck", Definition: "job"}))[0].ID, "waiting")
	equal(t, len(must(e.List(t.Context(), saga.Filter{Status: " Running"}))), 1)
}

func TestUnreadableSagaHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	d := saga.Define[job]("job", step("a"))
	r := sagatest.New(t, d)
	exec(t, r.Pool, effectsTable)
	start(t, r.Pool, r.Client, d, "bad", job{})
	exec(t, r.Pool, `UPDATE sagas SET progress = 'garbage'`)
	equal(t, r.Start("good", job{}).Status, saga.Completed)
}

func TestStepsSeeThePlannerSettingsOfTheirOwnSession(t *testing.T) {
	t.Parallel()
	show := func(ctx context.Context, tx *saga.Tx, j *job) error {
		j.note("")
		const changed = `SELECT coalesce(string_agg(name, ' '), '') FROM pg_settings WHERE setting <> reset_val AND category LIKE 'Query Tuning%'`
		return tx.QueryRow(ctx, changed).Scan(&j.Notes[len(j.Notes)-1])
	}
	r := runner(t, local{Name: "a", Do: show}, local{Name: "b", Do: show})
	equal(t, r.Start("1", job{}).State.Notes, []string{"", ""})
}

func TestSagaLockedByAFrozenReplicaIsTakenOver(t *testing.T) {
	t.Parallel()
	db, frozen, thaw := newDB(t), make(chan struct{}), make(chan struct{})
	var first atomic.Bool
	d := saga.Define[job]("job", local{Name: "a", Timeout: time.Second, Retry: quickly, Do: func(ctx context.Context, tx *saga.Tx, j *job) error {
		err := writing("a")(ctx, tx, j)
		if !first.Swap(true) {
			close(frozen)
			<-thaw
		}
		return err
	}})
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema, Workers: 1}, d)
	stop := background(t, e.Run)
	start(t, db.Pool, e.Client, d, "1", job{})
	testharness.Receive(t, frozen)
	func() {
		defer close(thaw)
		client, _ := running(t, db, saga.Define[job]("job", local{Name: "a", Do: writing("a")}))
		await(t, client, "1", saga.Completed)
	}()
	stop()
	wantEffects(t, db.Pool, "1", "a")
}

func TestSagaThatCannotBeAdvancedIsOverdue(t *testing.T) {
	t.Parallel()
	r := runner(t, saga.Wait[job]{Name: "nap", Sleep: time.Second}, waiting("wait"))
	r.Start("1", job{})
	exec(t, r.Pool, `UPDATE sagas SET inbox = '{unreadable}'`)
	r.Advance(70 * time.Second)
	equal(t, must(r.Client.InFlight(t.Context())), []saga.Count{{Definition: "job.v1", Running: 1, Overdue: 1, Blocked: 1}})

	exec(t, r.Pool, `UPDATE sagas SET inbox = '{}'`)
	r.Advance(10 * time.Second)
	equal(t, must(r.Client.InFlight(t.Context())), []saga.Count{{Definition: "job.v1", Running: 1}})
}
