package relay_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

// These tests count rows, not time.

func TestPlansMadeOnEmptyTablesStillFollowTheBatch(t *testing.T) {
	f, _ := newServerFixture(t)
	f.exec(`ALTER SYSTEM SET autovacuum = off`)
	f.exec(`SELECT pg_reload_conf()`)
	f.exec(`VACUUM ANALYZE`)
	pool := f.connect(f.URL + "&pool_max_conns=1&application_name=counted")
	var tries atomic.Int64
	f.broker.react(func(context.Context, outbox.Event) error {
		if tries.Add(1)%10 == 1 {
			return errDown // so that the holds are busy too
		}
		return nil
	})
	stop := f.startOn(pool, relay.Config{Retention: 3 * time.Second})
	sweptAll := func() { // It does not read the tables that are counted, until they are empty.
		f.awaitSQL(fmt.Sprintf(`SELECT min(swept_at) > '%s' FROM shards`, time.Now().Format(time.RFC3339Nano)))
	}
	f.appendMany("warm", 1, 100)
	sweptAll()

	const events = 20_000
	f.exec(`INSERT INTO events (hash, shard, aggregate_type, aggregate_id, version, id, event_type, size, payload)
		SELECT hash, shard_of(hash), 'order', id, n % 2 + 1, n, 'E', 0, ''
		FROM generate_series(0, $1 - 1) n, concat(n / 2) id, aggregate_hash('order', id) hash`, events)
	testharness.Eventually(t, "all are published", func() bool { return len(f.broker.confirmed()) >= events+100 })
	sweptAll()
	stop()
	pool.Close() // A backend reports its counts as it ends.
	f.awaitSQL(`SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'counted'`)

	var read int64
	testharness.Eventually(t, "the counts arrive", func() bool {
		f.check(f.Pool.QueryRow(t.Context(), `SELECT sum(pg_stat_get_tuples_returned(oid)) FROM pg_class
			WHERE relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'events'::regclass) AND relname ~ '^(events|cursors|holds)'`).Scan(&read))
		return read >= events
	})
	if read > 20*events {
		t.Errorf("publishing and sweeping %d events read %d rows", events, read)
	}
}

func TestAHotAggregateLeavesFewDeadRowsUnderAnOldSnapshot(t *testing.T) {
	f := newFixture(t)
	old, err := f.Pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	f.check(err)
	defer old.Rollback(t.Context())
	_, err = old.Exec(t.Context(), `SELECT 1`)
	f.check(err)

	f.appendMany("hot", 1, 3000)
	f.start(relay.Config{})
	f.drain()
	if !f.holds(`SELECT pg_relation_size('cursors') + pg_relation_size('holds') <= 8 * 8192`) {
		t.Error("row versions pile up with each event, and every lookup would have to walk them")
	}
}

func TestReadingStopsWhileTheBrokerHangs(t *testing.T) {
	f := newFixture(t)
	var handed atomic.Int64
	release := f.broker.hang(func(outbox.Event) bool { handed.Add(1); return true })
	const large = 100
	f.exec(`SELECT count(append('order', n::text, 'E', repeat('x', 900000)::bytea)) FROM generate_series(1, $1) n`, large)
	f.start(relay.Config{AckTimeout: brief})
	f.awaitSQL(`SELECT count(*) > 0 FROM holds WHERE reason = 'unavailable'`)
	f.awaitSQL(`SELECT bool_and(expires_at > started_at + interval '5.5 s') FROM relays`) // several timeouts on
	if bytes := handed.Load() * 900_000; bytes > 10*store.PageBytes {
		t.Errorf("the publisher holds %d MB", bytes>>20)
	}
	release()
	f.drain()
}
