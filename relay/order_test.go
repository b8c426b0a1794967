package relay_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

func TestAnOpenTransactionDelaysOnlyItsOwnEvents(t *testing.T) {
	f := newFixture(t)
	stop := f.start(relay.Config{})
	slow, doomed := f.begin(), f.begin()
	f.appendIn(slow, "a", 0)
	f.appendIn(doomed, "r", 0)
	f.append("b")
	f.awaitVersions("b", 1)

	stop() // The saved position now lists both as open.
	f.start(relay.Config{})
	f.append("b")
	f.awaitVersions("b", 1, 2)
	f.wantVersions("a")

	f.check(errors.Join(slow.Commit(t.Context()), doomed.Rollback(t.Context())))
	f.append("r")
	f.awaitVersions("a", 1)
	f.awaitVersions("r", 1)
	f.drain()
}

func TestVersionElevenWaitsForTenAndOthersDoNot(t *testing.T) {
	f := newFixture(t)
	f.appendMany("order", 1, 9)
	stop := f.start(relay.Config{})
	ten := f.begin()
	f.appendIn(ten, "0", 10)
	f.appendIn(f.Pool, "0", 11)
	f.append("other")

	f.awaitVersions("other", 1)
	f.awaitSQL(`SELECT count(*) = 1 FROM holds WHERE reason = 'gap' AND version = 10 AND through = 11`)
	stop() // The position has passed 11, so only the hold remembers it.
	f.start(relay.Config{})
	f.wantVersions("0", upTo(9)...)

	f.check(ten.Commit(t.Context()))
	f.awaitVersions("0", upTo(11)...)
	f.drain()
}

func TestAnEventThatCommitsAsItsAggregateDrainsIsPublished(t *testing.T) {
	f := newFixture(t)
	const last = 60
	f.broker.react(func(ctx context.Context, e outbox.Event) error {
		if e.Version == last {
			return nil
		}
		_, err := f.Pool.Exec(ctx, `SELECT append('order', 'a', 'E', '', $1, event_id => $2)`, e.Version+1, fmt.Sprint(e.Version))
		return err
	})
	f.start(relay.Config{})
	f.append("a")
	f.awaitVersions("a", upTo(last)...)
	f.drain()
}

func TestABacklogOfManyPagesGoesOutOnce(t *testing.T) {
	f := newFixture(t)
	f.appendMany("hot", 1, 2000)
	f.load("order", store.PageRows, 3)
	f.exec(`SELECT append('large', (n % 3)::text, 'E', repeat('x', 900000)::bytea) FROM generate_series(1, 24) n`)
	f.exec(`SELECT append('backwards', '1', 'E', '', n) FROM generate_series(500, 1, -1) n`)
	f.start(relay.Config{})
	if report := f.drain(); report.Duplicated > 0 {
		t.Errorf("%d duplicates without any fault", report.Duplicated)
	}
}

func TestAHotAggregateDoesNotHoldUpColdOnes(t *testing.T) {
	f := newFixture(t)
	release := f.broker.hang(func(e outbox.Event) bool { return e.Aggregate.Type == "hot" })
	f.load("hot", 1, 40_000)                                                                                    // more than the relay keeps in memory
	f.exec(`SELECT count(append('hot', 'large', 'E', repeat('x', 900000)::bytea)) FROM generate_series(1, 45)`) // likewise
	f.start(relay.Config{AckTimeout: never})
	f.awaitSQL(`SELECT count(*) = 2 FROM holds WHERE through IN (40000, 45)`)
	f.append("cold")
	f.awaitVersions("cold", 1)
	release()
	f.awaitSQL(`SELECT count(*) = 2 FROM cursors WHERE aggregate_type = 'hot'`)
}

func TestManyAggregatesOnASlowPartitionDoNotHoldUpOthers(t *testing.T) {
	f := newFixture(t)
	var hanging atomic.Int64
	release := f.broker.hang(func(e outbox.Event) bool { return e.Aggregate.Type == "slow" && hanging.Add(1) > 0 })
	const aggregates = 300 // over a quarter of MaxInFlight, with more events than are read ahead
	f.load("slow", aggregates, 30)
	f.start(relay.Config{MaxInFlight: 1000, AckTimeout: never})
	testharness.Eventually(t, "all hang", func() bool { return hanging.Load() == aggregates })
	f.append("first") // It may share the last page with them.
	f.awaitVersions("first", 1)
	f.append("second")
	f.awaitVersions("second", 1)
	release()
	f.drain()
}

func TestMessagesChainByPreviousIDAcrossRestarts(t *testing.T) {
	f := newFixture(t)
	for version := range int64(3) {
		f.append("a")
		stop := f.start(relay.Config{})
		f.awaitVersions("a", upTo(version+1)...)
		stop()
	}
	previous := ""
	for _, e := range f.broker.confirmed() {
		if e.PreviousID != previous {
			t.Errorf("version %d has previous id %q, want %q", e.Version, e.PreviousID, previous)
		}
		previous = e.ID
	}
}

func TestNoMoreThanMaxInFlightAwaitTheBroker(t *testing.T) {
	f := newFixture(t)
	var inFlight, most atomic.Int64
	f.broker.react(func(ctx context.Context, _ outbox.Event) error {
		if n := inFlight.Add(1); n > most.Load() {
			most.Store(n)
		}
		defer inFlight.Add(-1)
		return f.Pool.Ping(ctx) // long enough for calls to overlap
	})
	f.appendMany("order", 500, 1)
	f.start(relay.Config{MaxInFlight: 3})
	f.drain()
	if most.Load() > 3 {
		t.Errorf("%d events were in flight at once", most.Load())
	}
}

func TestRelaysLeaveSerializableProducersAlone(t *testing.T) {
	f := newFixture(t)
	f.startOn(f.connect(f.URL+"&default_transaction_isolation=serializable"), relay.Config{})
	for version := range int64(5) {
		// A serializable relay would close a cycle: we read the cursor that it then
		// writes, and it reads where we then insert.
		tx, err := f.Pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.Serializable})
		f.check(err)
		f.appendIn(tx, "a", 0)
		f.append("b")
		f.awaitSQL(fmt.Sprintf(`SELECT count(*) = 1 FROM cursors WHERE aggregate_id = 'b' AND next_version = %d`, version+2))
		f.awaitSQL(`SELECT count(DISTINCT virtualtransaction) = 1 FROM pg_locks WHERE mode = 'SIReadLock'
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
			AND relation IN (SELECT oid FROM pg_class WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'events'::regclass))`)
		f.appendIn(tx, "a", 0)
		f.check(tx.Commit(t.Context()))
	}
	f.drain()
}

func TestABadStartSaysWhatIsWrong(t *testing.T) {
	f := newFixture(t)
	for field, config := range map[string]relay.Config{
		"Schema": {Schema: "a\x00"}, "Topics": {Topics: map[string]string{"order": ""}},
		"MaxInFlight": {MaxInFlight: -1}, "Retention": {Retention: 30}, "Retention is 2.592s; did you mean": {Retention: 30 * 24 * 3600 * 1000}, "AckTimeout": {AckTimeout: 10},
		"IdlePoll": {IdlePoll: 200}, "ReconcileEvery": {ReconcileEvery: 6}, "ArchiveTimeout": {ArchiveTimeout: -1},
	} {
		if _, err := relay.New(f.Pool, f.broker, config); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("bad %s: %v", field, err)
		}
	}
	r, err := relay.New(f.Pool, f.broker, relay.Config{Schema: "absent"})
	f.check(err)
	if err := r.Run(t.Context()); !errors.Is(err, migrations.ErrNotMigrated) {
		t.Errorf("Run without a schema: %v", err)
	}
}
