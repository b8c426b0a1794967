package relay_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

// moveTo points the fixture's own queries at another server.
func (f *fixture) moveTo(server *localpg.Server) {
	f.t.Helper()
	db := *f.DB
	db.URL = server.URL() + "&search_path=" + url.QueryEscape(f.AppSchema+","+f.Schema)
	db.Pool = f.connect(db.URL)
	f.DB = &db
}

// restoreInto moves to another server and takes the data along, by COPY, as
// pg_dump does. That program is not on every machine.
func (f *fixture) restoreInto(server *localpg.Server) {
	f.t.Helper()
	source := f.Pool
	f.moveTo(server)
	f.check(migrations.Up(f.t.Context(), f.Pool, f.Schema))
	f.exec(`TRUNCATE positions, shards`)
	f.copyFrom(source, "blocks", "cursors", "epoch", "events", "given_ids", "holds", "policy_statements", "positions", "relays", "shards")
}

// dataAlone is the tables that a restore into a migrated schema fills. The others have rows already, and fail.
var dataAlone = []string{"blocks", "cursors", "events", "given_ids", "holds", "policy_statements"}

func (f *fixture) copyFrom(source *pgxpool.Pool, tables ...string) {
	f.t.Helper()
	ctx := f.t.Context()
	from, err := source.Acquire(ctx)
	f.check(err)
	defer from.Release()
	to, err := f.Pool.Acquire(ctx)
	f.check(err)
	defer to.Release()
	for _, table := range tables {
		var dump bytes.Buffer
		_, err := from.Conn().PgConn().CopyTo(ctx, &dump, `COPY `+table+` TO STDOUT`)
		f.check(err)
		_, err = to.Conn().PgConn().CopyFrom(ctx, &dump, `COPY `+table+` FROM STDIN`)
		f.check(err)
	}
	f.exec(`SELECT setval(pg_get_serial_sequence('events', 'seq'), max(seq)) FROM events;
		SELECT setval(pg_get_serial_sequence('blocks', 'number'), max(number)) FROM blocks`)
}

// burn uses up transaction ids.
func (f *fixture) burn(transactions int) {
	f.t.Helper()
	f.exec(fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$`, transactions))
}

func TestARelayOutlastsDatabaseCrashesAndRestarts(t *testing.T) {
	withEachSource(t, func(f *fixture, server *localpg.Server) {
		f.startOn(f.connect(f.URL), relay.Config{})
		restart := func(ctx context.Context) error { return errors.Join(server.Stop(ctx), server.Start(ctx)) }
		for _, upset := range []func(context.Context) error{server.CrashBackend, server.Crash, restart} {
			f.awaitSource()
			before, err := store.Open(f.t.Context(), f.Pool, pg.Schema(f.Schema))
			f.check(err)
			f.appendMany("order", 50, 10)
			f.check(upset(f.t.Context()))
			f.Pool.Reset()
			if _, err := before.Snapshot(f.t.Context()); !errors.Is(err, store.ErrNewEpoch) {
				f.t.Fatalf("a read in the old epoch: %v", err)
			}
			f.appendMany("order", 50, 1)
			f.drain()
		}
	})
}

func TestEventsAfterFailoverToALaggingStandbyArePublished(t *testing.T) {
	withEachSource(t, func(f *fixture, primary *localpg.Server) {
		ctx := f.t.Context()
		standby := testharness.Standby(f.t, primary)
		proxy := testharness.NewProxy(f.t, primary.Addr())
		f.startOn(f.via(proxy), relay.Config{})
		f.append("kept")
		f.drain()
		f.awaitSource()
		f.check(errors.Join(standby.CatchUp(ctx), standby.Lag(ctx)))

		// The relay now remembers transaction ids, and a version, that the standby will issue again.
		f.burn(5000)
		f.append("reused")
		f.awaitVersions("reused", 1)
		f.check(standby.Promote(ctx))
		f.moveTo(standby.Server)
		f.append("reused")
		f.append("kept")
		proxy.SwitchTo(standby.Addr())
		proxy.Cut()

		f.awaitVersions("kept", 1, 2)
		f.awaitVersions("reused", 1, 1) // Consumers will see a fork.
	})
}

func TestARelayRefusesAStandby(t *testing.T) {
	f, primary := newServerFixture(t)
	f.moveTo(testharness.Standby(t, primary).Server)
	r, err := relay.New(f.Pool, f.broker, relay.Config{Schema: f.Schema})
	f.check(err)
	if err := r.Run(t.Context()); !errors.Is(err, store.ErrStandby) {
		t.Errorf("Run: %v", err)
	}
}

func TestADumpLoadedIntoANewClusterCarriesOn(t *testing.T) {
	f, _ := newServerFixture(t)
	f.burn(50_000) // The new cluster's ids will be far below these.
	f.appendMany("order", 100, 2)
	stop := f.start(relay.Config{MoveAfter: brief})
	f.drain()
	f.awaitMoved()
	stop()
	f.appendMany("order", 200, 2)

	f.restoreInto(startServer(t))
	f.appendMany("order", 300, 1)
	stop = f.start(relay.Config{})
	f.drain()
	f.appendMany("order", 300, 1)
	if report := f.drain(); report.Duplicated > 0 {
		t.Errorf("%d duplicates", report.Duplicated)
	}
	f.wantRetained(200 + 400 + 300 + 300)

	stop()
	f.awaitSQL(`SELECT bool_and(xmin = writer::xid) FROM positions`)
	f.setPolicy(admin.PolicyChange{Retention: admin.Retention(time.Second)})
	f.start(relay.Config{})
	f.awaitSQL(`SELECT count(*) = 0 FROM retained_events`)
}

func TestARestoreOfDataAloneIsNoticedAndHeals(t *testing.T) {
	for name, burnt := range map[string]struct{ source, target int }{"later ids": {5000, 0}, "earlier ids": {0, 5000}} {
		t.Run(name, func(t *testing.T) {
			f, _ := newServerFixture(t)
			f.burn(burnt.source)
			f.appendMany("order", 100, 2)
			stop := f.start(relay.Config{Retention: relay.Forever})
			f.drain()
			stop()
			f.appendMany("order", 200, 2)

			source := f.Pool
			f.moveTo(startServer(t))
			f.check(migrations.Up(t.Context(), f.Pool, f.Schema))
			f.burn(burnt.target)
			f.exec(`UPDATE positions SET snapshot = pg_current_snapshot(), writer = DEFAULT`) // A relay has run here.
			f.copyFrom(source, dataAlone...)
			f.awaitProblem("stray", "")

			f.appendMany("invoice", 200, 1) // With earlier ids, the strays now lie at neither end of their shards.
			f.start(relay.Config{})
			testharness.Eventually(t, "all are published", func() bool { return len(f.broker.confirmed()) >= 800 })
			f.drain()
			f.awaitHealthy()
			policy, err := f.admin().Policy(t.Context())
			if first := f.broker.confirmed()[0]; err != nil || policy.Retention != admin.Forever || policy.Outbox != first.Outbox {
				t.Errorf("the policy was not restored: %+v, %v", policy, err)
			}
		})
	}
}

func TestRowLevelSecurityIsNamed(t *testing.T) {
	f, _ := newServerFixture(t)
	f.exec(fmt.Sprintf(`CREATE ROLE plain; GRANT USAGE ON SCHEMA %[1]s TO plain; GRANT ALL ON ALL TABLES IN SCHEMA %[1]s TO plain`, f.Schema))
	plain := f.connect(f.URL + "&role=plain")
	f.startOn(plain, relay.Config{})
	f.exec(`ALTER TABLE events ENABLE ROW LEVEL SECURITY`)
	f.append("a")
	f.awaitProblem("relay_publishing", "row-level security")

	a, err := admin.New(plain, admin.Config{Schema: f.Schema})
	f.check(err)
	_, reconcileErr := a.Reconcile(t.Context(), admin.Reconciliation{})
	for _, err := range []error{reconcileErr, f.newRelay(plain, f.broker, relay.Config{}).Run(t.Context())} {
		if err == nil || !strings.Contains(err.Error(), "row-level security on events") {
			t.Errorf("got %v", err)
		}
	}
	status, err := a.Status(t.Context())
	if !slices.ContainsFunc(status.Problems, func(p admin.Finding) bool { return p.Code == "row_security" }) {
		t.Errorf("the status has %v, %v", status.Problems, err)
	}

	f.exec(`ALTER ROLE plain BYPASSRLS`)
	f.drain()
	f.awaitHealthy()
}

func TestACommitThatNoStandbyHasIsNotPublished(t *testing.T) {
	withEachSource(t, func(f *fixture, primary *localpg.Server) {
		ctx := f.t.Context()
		standby := testharness.Standby(f.t, primary)
		f.append("a")
		r, stop := f.run(f.Pool, f.broker, relay.Config{})
		f.awaitSource()
		f.requireStandby("walreceiver")
		defer f.requireStandby("")
		f.awaitSQL(`SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'`)
		f.append("a")
		f.awaitVersions("a", 1, 2)

		f.check(standby.Lag(ctx))
		committed := make(chan error, 1)
		go func() {
			_, err := f.Pool.Exec(ctx, `SELECT append('order', 'a', 'E', '')`)
			committed <- err
		}()
		// Cancelling the wait makes the commit visible.
		f.awaitSQL(`SELECT count(pg_cancel_backend(pid)) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE 'SELECT append%'`)
		f.check(<-committed)
		f.awaitProblem("relay_standby", "")
		if r.Health() == nil {
			f.t.Fatalf("the relay is healthy")
		}

		const confirming = ` FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE '%emit_message%'`
		f.awaitSQL(`SELECT count(pg_cancel_backend(pid)) > 0` + confirming)
		f.awaitProblem("relay_publishing", "cancelled")
		f.awaitSQL(`SELECT count(*) > 0` + confirming)
		stop()
		f.awaitSQL(`SELECT count(*) = 0` + confirming)
		f.wantVersions("a", 1, 2)

		f.check(standby.CatchUp(ctx))
		f.start(relay.Config{})
		f.awaitVersions("a", 1, 2, 3)
		f.awaitHealthy()
	})
}

func TestWorkResumesWhenConnectionsGoSilent(t *testing.T) {
	withEachSource(t, func(f *fixture, server *localpg.Server) {
		proxy := testharness.NewProxy(f.t, server.Addr())
		r, _ := f.run(f.via(proxy), f.broker, relay.Config{})
		f.t.Cleanup(proxy.Cut)
		f.awaitSource()
		proxy.Silence()
		f.append("a")
		testharness.Eventually(f.t, "health shows the stall", func() bool { return r.Health() != nil })
		f.drain()
		testharness.Eventually(f.t, "health returns", func() bool { return r.Health() == nil })
	})
}

func TestLostCommitRepliesCostTheRelayNothing(t *testing.T) {
	f, server := newServerFixture(t)
	proxy := testharness.NewProxy(t, server.Addr())
	f.startOn(f.via(proxy), relay.Config{})
	for lost := range 20 {
		f.appendMany("order", 200, 2)
		proxy.LoseNextCommitReply()
		testharness.Eventually(t, "a reply is lost", func() bool { return proxy.LostCommitReplies() > lost })
		if lost%4 == 0 {
			f.drain() // Errors in a row would only back off further.
		}
	}
	if report := f.drain(); report.Duplicated > 0 {
		t.Errorf("%d duplicates", report.Duplicated)
	}
}

func TestAnAppendRetriedAfterALostCommitReplyIsPublishedOnce(t *testing.T) {
	f, server := newServerFixture(t)
	proxy := testharness.NewProxy(t, server.Addr())
	pool := f.via(proxy)
	place := func(tx pgx.Tx) error {
		event := outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: "a"}, Type: "E", ID: "request-1"}
		_, err := outbox.Outbox{Schema: f.Schema}.Append(t.Context(), tx, event)
		return err
	}
	proxy.LoseNextCommitReply()
	if pgx.BeginFunc(t.Context(), pool, place) == nil {
		t.Fatal("the reply was not lost")
	}
	f.check(pgx.BeginFunc(t.Context(), pool, place))
	f.start(relay.Config{})
	f.drain()
	f.wantVersions("a", 1)
}
