package inordertest_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// spy keeps a failure instead of failing the test.
type spy struct {
	*testing.T
	failure string
}

func (s *spy) Fatalf(format string, args ...any) { s.failure = fmt.Sprintf(format, args...) }

func exec(t *testing.T, db *inordertest.DB, sql string) {
	t.Helper()
	_, err := db.Pool.Exec(t.Context(), sql)
	check(t, err)
}

func TestSchemaIsPrivateAndDropped(t *testing.T) {
	t.Parallel()
	outer := inordertest.NewDB(t)
	exec(t, outer, "CREATE TABLE mine ()")
	use := func(t *testing.T, inner *inordertest.DB) string {
		exec(t, inner, "CREATE TABLE mine ()")
		conn, err := pgx.Connect(t.Context(), inner.URL)
		check(t, err)
		defer conn.Close(t.Context())
		var schema string
		check(t, conn.QueryRow(t.Context(), "SELECT current_schema()").Scan(&schema))
		if schema != inner.AppSchema {
			t.Fatalf("the URL leads to schema %q, want %q", schema, inner.AppSchema)
		}
		return inner.Schema
	}
	isGone := func(name string) (gone bool) {
		check(t, outer.Pool.QueryRow(t.Context(), `SELECT to_regnamespace($1) IS NULL AND to_regnamespace($1 || '_app') IS NULL
			AND NOT EXISTS (SELECT FROM pg_database WHERE datname = $1)`, name).Scan(&gone))
		return gone
	}
	var name string
	t.Run("in the caller's database", func(t *testing.T) {
		if name = use(t, inordertest.NewDBAt(t, outer.URL)); isGone(name) {
			t.Fatal("it is somewhere else")
		}
	})
	if !isGone(name) {
		t.Fatal("the schema outlived its test")
	}
	t.Run("on the shared server", func(t *testing.T) {
		if name = use(t, inordertest.NewDB(t)); isGone(name) {
			t.Fatal("it is somewhere else")
		}
	})
	testharness.Eventually(t, "the drop", func() bool { return isGone(name) })
}

func TestACopyOfTheTemplateIsLikeASchemaMigratedJustNow(t *testing.T) {
	t.Parallel()
	earlier := inordertest.NewDB(t)
	var began time.Time
	check(t, earlier.Pool.QueryRow(t.Context(), "SELECT clock_timestamp()").Scan(&began))
	times := regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+[+-][\d:]+`)
	describe := func(db *inordertest.DB) []string {
		rows, _ := db.Pool.Query(t.Context(), `
			WITH relations AS (SELECT oid, relkind FROM pg_class WHERE relnamespace = $1::text::regnamespace)
			SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = $1::text::regnamespace
			UNION ALL SELECT pg_get_viewdef(oid) FROM relations WHERE relkind = 'v'
			UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal AND tgrelid IN (SELECT oid FROM relations)
			UNION ALL SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = $1::text::regnamespace
			UNION ALL SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid IN (SELECT oid FROM relations)
			UNION ALL SELECT query_to_xml('SELECT to_jsonb(t) - ''writer'' FROM ' || oid::regclass || ' t', true, true, '')::text
			          FROM relations WHERE relkind = 'r'`, db.Schema)
		parts, err := pgx.CollectRows(rows, pgx.RowTo[string])
		check(t, err)
		for i, part := range parts {
			parts[i] = times.ReplaceAllStringFunc(strings.ReplaceAll(part, db.Schema, "schema"), func(text string) string {
				at, err := time.Parse(time.RFC3339, text)
				check(t, err)
				return fmt.Sprint("older than the test: ", at.Before(began))
			})
		}
		slices.Sort(parts)
		return parts
	}
	if diff := cmp.Diff(describe(inordertest.NewDBAt(t, earlier.URL)), describe(inordertest.NewDB(t))); diff != "" {
		t.Errorf("(-migrated +copied):\n%s", diff)
	}
}

func TestATestsTablesMayBeNamedLikeInorders(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	exec(t, db, `CREATE TABLE IF NOT EXISTS holds (seat text); CREATE TABLE events (name text);
		INSERT INTO holds VALUES ('12A'); SELECT append('order', '1', 'Placed', '')`)
	var counts []int
	check(t, db.Pool.QueryRow(t.Context(), `SELECT ARRAY[(SELECT count(*) FROM holds), (SELECT count(*) FROM events),
		(SELECT count(*) FROM `+db.Schema+`.holds), (SELECT count(*) FROM `+db.Schema+`.events)]`).Scan(&counts))
	if !slices.Equal(counts, []int{1, 0, 0, 1}) {
		t.Errorf("the test's holds and events, and inorder's, have %v rows", counts)
	}
}

func TestAppendedSeesOnlyItsTransactionAndScansNothing(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), inordertest.NewDB(t)
	box := outbox.Outbox{Schema: db.Schema}
	exec(t, db, "SELECT append('order', 'old-' || n, 'Placed', '') FROM generate_series(1, 500) n")
	tx, err := db.Pool.Begin(ctx)
	check(t, err)
	defer tx.Rollback(ctx)
	db.RequireAppended(t, tx)

	b, a := event("b", 1), event("a", 1)
	b.Payload, b.Headers = []byte("x"), map[string]string{"k": "v"}
	_, err = box.Append(ctx, tx, b)
	check(t, err)
	check(t, pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error {
		_, err := box.Append(ctx, savepoint, a)
		return err
	}))

	work := func() (rows int, seqscan string) {
		check(t, tx.QueryRow(ctx, `SELECT seq_tup_read + idx_tup_fetch, current_setting('enable_seqscan')
			FROM pg_stat_xact_user_tables WHERE relid = 'events'::regclass`).Scan(&rows, &seqscan))
		return rows, seqscan
	}
	before, _ := work()
	db.RequireAppended(t, tx, b, a)
	if after, seqscan := work(); after-before != 2 || seqscan != "on" {
		t.Fatalf("read %d rows to find 2, and left enable_seqscan %s", after-before, seqscan)
	}
	db.RequireAppended(t, tx, outbox.Event{Aggregate: b.Aggregate, Type: b.Type}, a)

	wrongPayload := b
	wrongPayload.Payload = []byte("y")
	for _, wrong := range [][]outbox.Event{{}, {b}, {a, b}, {wrongPayload, a}, {b, event("a", 2)}, {b, a, a}} {
		s := &spy{T: t}
		if db.RequireAppended(s, tx, wrong...); !strings.Contains(s.failure, "-want +got") {
			t.Errorf("%v passed: %q", wrong, s.failure)
		}
	}
}

func TestDrainSaysWhatIsStuck(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	billing := inordertest.Subscription{Consumer: "billing", AggregateType: "order"}
	wantStuck := func(says string, subscriptions ...inordertest.Subscription) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if err := db.Drain(ctx, subscriptions...); err == nil || !strings.Contains(err.Error(), says) {
			t.Fatalf("got %v, want an error that says %q", err, says)
		}
	}
	check(t, db.Drain(t.Context(), billing))

	exec(t, db, "SELECT append('order', 'a', 'Placed', '')")
	wantStuck(`order/"a": version 1 is not published`)
	exec(t, db, `INSERT INTO holds (shard, aggregate_type, aggregate_id, through, version, last_error)
		VALUES (0, 'order', 'a', 1, 1, 'too large')`)
	wantStuck("too large")

	exec(t, db, "INSERT INTO cursors (aggregate_type, aggregate_id, next_version) VALUES ('order', 'a', 2)")
	check(t, db.Drain(t.Context()))
	wantStuck(`version 1 has not reached "billing"`, billing)

	exec(t, db, `INSERT INTO parked (consumer, aggregate_type, aggregate_id, version, id, created_at, attempts, topic,
			cause, last_error, event_type, previous_id, headers, payload)
		VALUES ('billing', 'order', 'a', 1, 'x', now(), 3, 'order', 'failed', 'boom', 'Placed', '', '{}', '')`)
	wantStuck(`parked by "billing" (failed, 3 attempts, last error "boom")`)

	exec(t, db, `DELETE FROM parked;
		INSERT INTO consumer_cursors (consumer, aggregate_type, aggregate_id, next_version, latest_at, last_id)
		VALUES ('billing', 'order', 'a', 2, now(), 'x')`)
	check(t, db.Drain(t.Context(), billing))
}
