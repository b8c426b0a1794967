package relay_test

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/internal/wal"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

// awaitSource waits, if the source is the WAL, until the stream has taken over
// from polling. Only then do positions move without any event.
func (f *fixture) awaitSource() {
	f.t.Helper()
	if f.source == relay.WAL {
		var now string
		f.check(f.Pool.QueryRow(f.t.Context(), `SELECT pg_current_xact_id()::text`).Scan(&now))
		f.awaitSQL(`SELECT bool_and(pg_snapshot_xmax(snapshot) > '` + now + `') FROM positions`)
	}
}

func (f *fixture) requireStandby(name string) {
	f.t.Helper()
	f.exec(`ALTER SYSTEM SET synchronous_standby_names = '` + name + `'`)
	f.exec(`SELECT pg_reload_conf()`)
}

func newWALFixture(t *testing.T) *fixture {
	t.Helper()
	f, _ := newServerFixture(t)
	f.source = relay.WAL
	return f
}

// wholeBytes spares cmp seconds of reflection on each byte of a payload.
var wholeBytes = cmp.Comparer(func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) })

func TestStreamedEventsAreWholeAndNeedNoQueryOnTheTable(t *testing.T) {
	f := newWALFixture(t)
	f.start(relay.Config{})
	f.awaitSource()
	f.exec(`ALTER TABLE events RENAME COLUMN seq TO hidden`) // Polling would now fail.

	a := outbox.Aggregate{Type: "order", ID: "é"}
	want := []outbox.Event{
		{Aggregate: a, Type: "A", Version: 1, ID: "1", Payload: []byte{0, 255}, Headers: map[string]string{"k": `"v"`}},
		{Aggregate: a, Type: "B", Version: 2, ID: "2", PreviousID: "1", Payload: []byte{}},
		{Aggregate: a, Type: "C", Version: 3, ID: "3", PreviousID: "2", Payload: []byte(strings.Repeat("toasted", 100_000))},
	}
	f.check(pgx.BeginFunc(t.Context(), f.Pool, func(tx pgx.Tx) error {
		_, err := outbox.Outbox{Schema: f.Schema}.AppendAll(t.Context(), tx, want...)
		return err
	}))
	f.awaitVersions("é", 1, 2, 3)
	if diff := cmp.Diff(want, f.broker.confirmed(), cmpopts.IgnoreFields(outbox.Event{}, "CreatedAt", "Outbox"), wholeBytes); diff != "" {
		t.Errorf("events (-appended +published):\n%.2000s", diff)
	}
}

func TestAStreamedTransactionMayBeManyPagesLong(t *testing.T) {
	f := newWALFixture(t)
	f.start(relay.Config{})
	f.awaitSource()
	f.load("order", 5000, 3)
	f.appendMany("hot", 1, 1000)
	if report := f.drain(); report.Duplicated > 0 {
		t.Errorf("%d duplicates", report.Duplicated)
	}
}

func TestTheSlotIsConfirmedOnlyPastSettledEvents(t *testing.T) {
	f := newWALFixture(t)
	f.start(relay.Config{AckTimeout: never})
	f.awaitSource()
	release := f.broker.hang(func(e outbox.Event) bool { return e.Aggregate.ID == "slow" })
	f.append("slow")
	var lsn string
	f.check(f.Pool.QueryRow(t.Context(), `SELECT pg_current_wal_lsn()::text`).Scan(&lsn))
	confirmed := `SELECT bool_and(confirmed_flush_lsn >= '` + lsn + `') FROM pg_replication_slots`

	f.append("quick")
	f.awaitSQL(`SELECT count(*) = 1 FROM cursors`)
	f.awaitSQL(`SELECT bool_and(reply_time > (SELECT advanced_at + interval '2 s' FROM cursors)) FROM pg_stat_replication`)
	if f.holds(confirmed) {
		t.Error("the slot passed an event that the broker has not confirmed")
	}
	release()
	f.awaitSQL(confirmed)
}

func TestALostSlotIsReplaced(t *testing.T) {
	f := newWALFixture(t)
	f.start(relay.Config{})
	f.awaitSource()
	f.exec(`SELECT pg_terminate_backend(active_pid, 10000) FROM pg_replication_slots`)
	f.appendMany("order", 100, 2)
	f.drain()
	f.awaitSQL(`SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'`)
}

func TestSourcesCanBeSwitchedBothWays(t *testing.T) {
	f, _ := newServerFixture(t)
	for _, f.source = range []relay.Source{relay.WAL, relay.Poll, relay.WAL, relay.Poll} {
		f.appendMany("order", 100, 1)
		stop := f.start(relay.Config{})
		f.awaitSource()
		straddling := f.begin()
		f.appendIn(straddling, "straddling", 0)
		f.appendMany("order", 100, 1)
		stop()
		f.awaitSQL(`SELECT count(*) = 0 FROM pg_replication_slots`)
		f.check(straddling.Commit(t.Context()))
	}
	f.start(relay.Config{})
	f.drain()
}

func TestACommitThatAwaitsItsSynchronousStandbyIsNotPublished(t *testing.T) {
	f := newWALFixture(t)
	f.startOn(f.connect(f.URL+"&synchronous_commit=local"), relay.Config{})
	f.awaitSource()
	f.requireStandby("absent")
	committed := make(chan error, 1)
	testharness.Eventually(t, "a commit waits for the standby", func() bool {
		go func() {
			_, err := f.Pool.Exec(context.Background(), `SELECT append('order', 'a', 'E', '')`)
			committed <- err
		}()
		const waiting = `SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query LIKE 'SELECT append%'`
		testharness.Eventually(t, "it ends or waits", func() bool { return len(committed) > 0 || f.holds(waiting) })
		return len(committed) == 0 || <-committed != nil // The setting takes a moment to arrive.
	})
	f.awaitSQL(`SELECT bool_and(reply_time > (SELECT query_start + interval '1 s' FROM pg_stat_activity
		WHERE wait_event = 'SyncRep' AND query LIKE 'SELECT append%')) FROM pg_stat_replication`)
	var visible int64
	f.check(f.Pool.QueryRow(t.Context(), `SELECT count(*) FROM events`).Scan(&visible))
	// One that committed before the setting arrived may be published, or may wait for the standby too.
	if published := f.versions("a"); int64(len(published)) > visible {
		t.Fatalf("versions %v are published, and only %d are visible", published, visible)
	}

	f.requireStandby("")
	f.check(<-committed)
	f.awaitVersions("a", upTo(visible+1)...)
}

func TestTheWALSourceSaysWhatTheServerLacks(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDBAt(t, testharness.Postgres(t, localpg.Options{Settings: map[string]string{"wal_level": "replica"}}).URL())
	r, err := relay.New(db.Pool, &broker{}, relay.Config{Schema: db.Schema, Source: relay.WAL})
	if err == nil {
		err = r.Run(t.Context())
	}
	if err == nil || !strings.Contains(err.Error(), "wal_level = logical") {
		t.Errorf("Run: %v", err)
	}
}

func TestTheStreamDoesNotPassEventsThatLeftThePublication(t *testing.T) {
	f := newWALFixture(t)
	f.start(relay.Config{})
	f.awaitSource()
	f.exec(`ALTER PUBLICATION ` + wal.Name(pg.Schema(f.Schema)) + ` DROP TABLE events`)
	f.append("a")
	f.drain()
}

func TestTheStreamNeverStandsInForASynchronousStandby(t *testing.T) {
	f := newWALFixture(t)
	local := f.connect(f.URL + "&synchronous_commit=local")
	f.startOn(local, relay.Config{})
	f.awaitSource()
	f.requireStandby("*")
	defer f.requireStandby("")
	f.awaitSQL(`SELECT count(*) = 0 FROM pg_stat_replication`)
	r, err := relay.New(local, f.broker, relay.Config{Schema: f.Schema, Source: " WAL"})
	f.check(err)
	if err := r.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "synchronous_standby_names") {
		t.Errorf("Run: %v", err)
	}
}

func TestPollingFinishesTheBacklogBeforeTheStreamTakesOver(t *testing.T) {
	f := newWALFixture(t)
	release := f.broker.hang(func(outbox.Event) bool { return true })
	f.load("order", 18_000, 1) // more than the relay reads while the broker hangs
	f.start(relay.Config{AckTimeout: never, MaxInFlight: 500})
	f.awaitSQL(`SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'`)
	release()
	f.drain()
}

func TestARelayThatEndsWhileItsSlotWaitsLeavesNothingBehind(t *testing.T) {
	f, server := newServerFixture(t)
	f.source = relay.WAL
	f.appendIn(f.begin(), "long", 0)
	const waiting = `SELECT count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'walsender' AND wait_event = 'transactionid'`
	const nothing = `SELECT NOT EXISTS (SELECT FROM pg_replication_slots) AND NOT EXISTS (SELECT FROM pg_stat_replication)`

	stop := f.start(relay.Config{})
	f.awaitSQL(waiting)
	f.append("a")
	f.awaitVersions("a", 1)
	stop()
	f.awaitSQL(nothing)

	// A process that is killed sends no request to cancel. Its sockets just close.
	var (
		mu      sync.Mutex
		sockets []net.Conn
		killed  bool
	)
	config := f.Pool.Config()
	config.ConnConfig.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		mu.Lock()
		defer mu.Unlock()
		if killed {
			return nil, net.ErrClosed
		}
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", server.Addr())
		if err == nil {
			sockets = append(sockets, socket)
		}
		return socket, err
	}
	f.startOn(f.connectConfig(config), relay.Config{})
	f.awaitSQL(waiting)
	mu.Lock()
	killed = true
	for _, socket := range sockets {
		_ = socket.Close() // It may be closed already.
	}
	mu.Unlock()
	f.awaitSQL(nothing)
}

func TestWithoutAFreeSlotOrSenderARelayPolls(t *testing.T) {
	for _, scarce := range []string{"max_wal_senders", "max_replication_slots"} {
		t.Run(scarce, func(t *testing.T) {
			t.Parallel()
			server := testharness.Postgres(t, localpg.Options{Settings: map[string]string{"wal_level": "logical", scarce: "1"}})
			f := fixtureOn(t, inordertest.NewDBAt(t, server.URL()))
			f.source = relay.WAL
			f.start(relay.Config{})
			f.awaitSource()
			f.start(relay.Config{})
			f.awaitSQL(evenAmong(2))
			f.appendMany("order", 200, 2)
			f.drain()
		})
	}
}
