package store_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/cold"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/outbox"
)

// outboxFixture has a server of its own, since any open snapshot holds moves back and all writers share the WAL.
type outboxFixture struct {
	*testing.T
	db    pg.DB
	store *store.Store
}

func newOutbox(t *testing.T) outboxFixture {
	t.Helper()
	t.Parallel()
	server := testharness.Postgres(t, localpg.Options{Settings: map[string]string{"autovacuum": "off", "full_page_writes": "on"}})
	db := inordertest.NewDBAt(t, server.URL())
	s, err := store.Open(t.Context(), db.Pool, pg.Schema(db.Schema))
	check(t, err)
	return outboxFixture{t, pg.DB{Pool: db.Pool, Schema: pg.Schema(db.Schema)}, s}
}

func (f outboxFixture) exec(sql string, args ...any) {
	f.Helper()
	_, err := f.db.Pool.Exec(f.Context(), sql, args...)
	check(f.T, err)
}

func valueOf[T any](f outboxFixture, sql string, args ...any) (value T) {
	f.Helper()
	check(f.T, f.db.Pool.QueryRow(f.Context(), sql, args...).Scan(&value))
	return value
}

func want[T any](f outboxFixture, wanted T, sql string) {
	f.Helper()
	if diff := cmp.Diff(wanted, valueOf[T](f, sql)); diff != "" {
		f.Fatalf("%s (-want +got):\n%s", sql, diff)
	}
}

// publish moves the cursors past every event.
func (f outboxFixture) publish() {
	f.Helper()
	f.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version) SELECT aggregate_type, aggregate_id, max(version) + 1 FROM events GROUP BY 1, 2
		ON CONFLICT (aggregate_type, aggregate_id) DO UPDATE SET next_version = excluded.next_version, advanced_at = now()`)
}

func (f outboxFixture) move() int64 {
	f.Helper()
	moved, err := cold.Move(f.Context(), f.db)
	check(f.T, err)
	return moved
}

func (f outboxFixture) moveAll() {
	f.Helper()
	f.publish()
	testharness.Eventually(f, "every event to move", func() bool {
		f.move()
		return valueOf[bool](f, `SELECT NOT EXISTS (SELECT FROM events)`)
	})
}

// begin returns a transaction that has taken its snapshot.
func (f outboxFixture) begin(level pgx.TxIsoLevel) pgx.Tx {
	f.Helper()
	tx, err := f.db.Pool.BeginTx(f.Context(), pgx.TxOptions{IsoLevel: level})
	check(f.T, err)
	f.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(f.Context(), `SELECT 1`)
	check(f.T, err)
	return tx
}

func (f outboxFixture) append(tx pgx.Tx, event outbox.Event) (int64, error) {
	return outbox.Outbox{Schema: string(f.db.Schema)}.Append(f.Context(), tx, event)
}

func (f outboxFixture) commit(event outbox.Event) (int64, error) {
	tx := f.begin(pgx.ReadCommitted)
	version, err := f.append(tx, event)
	return version, errors.Join(err, tx.Commit(f.Context()))
}

const everythingSQL = `SELECT array_agg(md5((aggregate_type, aggregate_id, version, id, event_type, headers, payload, created_at, skipped, size, hash, shard)::text)
	ORDER BY id) FROM retained_events`

func TestAMoveKeepsEveryFieldOfEveryEvent(t *testing.T) {
	f := newOutbox(t)
	f.exec(`SELECT append('order', (n % 40)::text, 'E', sha256(n::text::bytea), headers => CASE WHEN n % 3 = 0 THEN '{"a": "\"é,(\\"}'::jsonb END,
		event_id => CASE WHEN n % 7 = 0 THEN 'id ' || n END) FROM generate_series(1, 3000) n;
		SELECT append('order', 'long', 'E', '') FROM generate_series(1, 4500);
		SELECT append('order', 'large', 'E', repeat(chr(96 + n), 999000)::bytea) FROM generate_series(1, 20) n;
		UPDATE events SET skipped = true WHERE version = 2`)
	before := valueOf[[]string](f, everythingSQL)
	f.moveAll()
	want(f, before, everythingSQL)
	want(f, true, `SELECT max(event_count) < 700 AND max(bytes) < 2200000 FROM blocks`)
	want(f, true, `SELECT array_agg(version) = ARRAY(SELECT generate_series(490, 4100)::bigint) FROM retained_events_of('order', 'long', 490, 4100)`)
	want(f, 4501, `SELECT append('order', 'long', 'E', '')`)
}

func TestOnlyPublishedEventsMove(t *testing.T) {
	f := newOutbox(t)
	f.exec(`SELECT append('order', id, 'E', '') FROM unnest('{a,a,a,b}'::text[]) id;
		INSERT INTO cursors (aggregate_type, aggregate_id, next_version) VALUES ('order', 'a', 3)`)
	f.move()
	want(f, []string{"a3", "b1"}, `SELECT array_agg(aggregate_id || version ORDER BY aggregate_id) FROM events`)
}

func TestVersionsThatCommittedBackwardsMoveInOrder(t *testing.T) {
	f := newOutbox(t)
	f.exec(`SELECT append('order', 'a', 'E', '', version) FROM generate_series(5000, 2, -1) version`)
	old := f.begin(pgx.RepeatableRead)
	f.exec(`SELECT append('order', 'a', 'E', '', 1)`)
	f.publish()
	if moved := f.move(); moved > 0 {
		t.Fatalf("%d events overtook version 1, which an old snapshot keeps hot", moved)
	}
	if _, err := old.Exec(t.Context(), `SELECT append('order', 'a', 'E', '', 1)`); err == nil {
		t.Error("the old snapshot appended version 1 again, under the cursor, where it is lost")
	}
	check(t, old.Rollback(t.Context()))
	f.moveAll()
	want(f, true, `SELECT array_agg(version) = ARRAY(SELECT generate_series(1, 5000)::bigint) FROM retained_events_of('order', 'a')`)
}

var request = outbox.Event{Aggregate: order1, Type: "E", ID: "request", Payload: []byte("once")}

func TestARetryAcrossAMoveStoresNothingWheneverItsSnapshotWasTaken(t *testing.T) {
	f := newOutbox(t)
	for _, level := range []pgx.TxIsoLevel{pgx.RepeatableRead, pgx.Serializable} {
		for _, version := range []int64{0, 1} {
			for snapshotAt := range 5 {
				event := request
				event.ID = fmt.Sprint(level, version, snapshotAt)
				event.Aggregate.ID, event.Version = event.ID, version
				original := func() { _, err := f.commit(event); check(t, err) }
				move := func() { f.move() }
				var retry pgx.Tx
				for i, step := range []func(){original, f.publish, move, move, move} {
					if i == snapshotAt {
						retry = f.begin(level)
					}
					step()
				}
				got, err := f.append(retry, event)
				if seesOriginal := snapshotAt > 0; seesOriginal && (err != nil || got != 1) || !seesOriginal && pg.Code(err) != "40001" {
					t.Errorf("%s: the retry got version %d, %v", event.ID, got, err)
				}
				_ = retry.Commit(t.Context()) // It has failed, or stored nothing.
				f.moveAll()
			}
		}
	}
	want(f, []int{20, 20}, `SELECT ARRAY[count(*), count(DISTINCT id)] FROM retained_events`)
}

func TestAGivenIDHoldsUntilItsEventIsSwept(t *testing.T) {
	f := newOutbox(t)
	f.exec(`SELECT append('order', '1', 'E', '')`)
	wantVersion := func(wanted int64) {
		t.Helper()
		if got, err := f.commit(request); err != nil || got != wanted {
			t.Fatalf("version %d, %v; want %d", got, err, wanted)
		}
	}
	wantVersion(2)
	f.moveAll()
	wantVersion(2)
	for what, change := range map[string]func(*outbox.Event){
		"aggregate type": func(e *outbox.Event) { e.Aggregate.Type = "other" },
		"aggregate id":   func(e *outbox.Event) { e.Aggregate.ID = "other" },
		"type":           func(e *outbox.Event) { e.Type = "other" },
		"payload":        func(e *outbox.Event) { e.Payload = nil },
		"version":        func(e *outbox.Event) { e.Version = 3 },
		"boundary":       func(e *outbox.Event) { e.Type, e.Payload = "Eo", []byte("nce") },
	} {
		other := request
		change(&other)
		if _, err := f.commit(other); !errors.Is(err, outbox.ErrIDConflict) {
			t.Errorf("the same id with another %s: %v", what, err)
		}
	}

	const week = 7 * 24 * time.Hour
	f.exec(`UPDATE blocks SET published_by = published_by - interval '8 days'`)
	expired, err := f.store.Expired(t.Context(), valueOf[store.Shard](f, `SELECT shard FROM blocks`), week)
	check(t, err)
	_, err = f.store.Delete(t.Context(), expired, week, false)
	check(t, err)
	want(f, 0, `SELECT (SELECT count(*) FROM given_ids) + count(*) FROM retained_events`)
	wantVersion(3)
}

func TestAQuietShardsBlocksFillUp(t *testing.T) {
	f := newOutbox(t)
	walk := store.Move{Shard: valueOf[store.Shard](f, `SELECT shard_of(aggregate_hash('order', 'a'))`), Period: 1000 * 24 * time.Hour}
	for range 210 {
		f.exec(`SELECT append('order', 'a', 'E', '')`)
		f.publish()
		check(t, f.store.Move(t.Context(), new(walk)))
	}
	want(f, []int{200, 10}, `SELECT array_agg(event_count ORDER BY number) FROM blocks`)
	want(f, true, `SELECT array_agg(version) = ARRAY(SELECT generate_series(1, 210)::bigint) FROM retained_events_of('order', 'a')`)
}

func TestEventsOfDifferentPeriodsShareNoBlock(t *testing.T) {
	f := newOutbox(t)
	walk := store.Move{Shard: valueOf[store.Shard](f, `SELECT shard_of(aggregate_hash('order', 'a'))`), Period: 24 * time.Hour}
	for _, daysAgo := range [][]int{{9, 9, 7}, {7, 5}, {3}} {
		for _, days := range daysAgo {
			f.exec(`SELECT append('order', 'a', 'E', '')`)
			f.exec(`UPDATE events SET created_at = '2020-01-10 12:00Z'::timestamptz - $1 * interval '1 day' WHERE created_at > '2021-01-01'`, days)
		}
		f.publish()
		check(t, f.store.Move(t.Context(), new(walk)))
	}
	want(f, []string{"2 on 01", "2 on 03", "1 on 05", "1 on 07"},
		`SELECT array_agg(event_count || to_char(published_by AT TIME ZONE 'UTC', ' "on" DD') ORDER BY number) FROM blocks`)
}

func TestAWalkMeetsEachEventOnceAndInOrderWhileEventsMove(t *testing.T) {
	f := newOutbox(t)
	const appendSQL = `SELECT append('order', CASE WHEN n % 3 = 0 THEN (n % 50)::text ELSE 'long' END, 'E', n::text::bytea) FROM generate_series(1, 7500) n`
	for _, picked := range []store.Selection{{}, {AggregateType: "order", AggregateID: "long", FromVersion: 10}} {
		f.exec(appendSQL)
		f.moveAll()
		f.exec(appendSQL)
		f.publish()
		wanted := valueOf[[]string](f, `SELECT array_agg(concat_ws(' ', aggregate_id, version, id, previous, convert_from(payload, 'UTF8')) ORDER BY aggregate_id, version)
			FROM (SELECT *, lag(id, 1, '') OVER (PARTITION BY aggregate_id ORDER BY version) AS previous FROM retained_events) e
			WHERE $1::text IN ('', aggregate_id) AND version >= $2`, picked.AggregateID, picked.FromVersion)
		var met []*store.Row
		check(t, f.store.WalkPublished(t.Context(), picked, true, func(rows []*store.Row) error {
			met = append(met, rows...)
			f.move()
			return nil
		}))
		slices.SortStableFunc(met, func(a, b *store.Row) int { return a.Aggregate.Compare(b.Aggregate) })
		var got []string
		for _, e := range met {
			got = append(got, fmt.Sprintf("%s %d %s %s %s", e.Aggregate.ID, e.Version, e.ID, e.PreviousID, e.Payload))
		}
		if !slices.Equal(wanted, got) {
			t.Fatalf("%+v: met %d events, want %d, or they differ", picked, len(got), len(wanted))
		}
	}
	f.moveAll()
}
