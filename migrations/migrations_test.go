package migrations_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var must = testharness.NoError

func exec(t *testing.T, pool *pgxpool.Pool, sql string) {
	t.Helper()
	_, err := pool.Exec(t.Context(), sql)
	must(t, err)
}

// unusedSchema returns a name that ends in suffix, and drops it after the test.
func unusedSchema(t *testing.T, db *inordertest.DB, suffix string) string {
	t.Helper()
	name := db.Schema + suffix
	t.Cleanup(func() {
		_, err := db.Pool.Exec(context.Background(), `DROP SCHEMA IF EXISTS `+pgx.Identifier{name}.Sanitize()+` CASCADE`)
		must(t, err)
	})
	return name
}

func appendTo(ctx context.Context, tx pgx.Tx, schema, id string) error {
	_, err := outbox.Outbox{Schema: schema}.Append(ctx, tx, outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: id}, Type: "E"})
	return err
}

func wantUsable(t *testing.T, pool *pgxpool.Pool, schema string) {
	t.Helper()
	must(t, migrations.Check(t.Context(), pool, schema))
	must(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error { return appendTo(t.Context(), tx, schema, "usable") }))
}

func TestAnySchemaNameWorks(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	for _, suffix := range []string{" Mixed Case", `"; DROP TABLE x; --`, `$$'\$1`, "é.inorder.%s"} {
		schema := unusedSchema(t, db, suffix)
		must(t, migrations.Up(t.Context(), db.Pool, schema))
		wantUsable(t, db.Pool, schema)
	}
	for _, schema := range []string{strings.Repeat("a", 64), "a\nb"} {
		if err := migrations.Up(t.Context(), db.Pool, schema); err == nil || !strings.Contains(err.Error(), "schema name") {
			t.Errorf("schema %q: %v", schema, err)
		}
	}
}

func TestThePrintedScriptMakesTheSameSchema(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	schema := unusedSchema(t, db, "_printed")
	if err := migrations.Check(t.Context(), db.Pool, schema); !errors.Is(err, migrations.ErrNotMigrated) {
		t.Fatalf("before the script: %v", err)
	}
	script, err := migrations.SQL(schema, 0)
	must(t, err)
	exec(t, db.Pool, script)
	wantUsable(t, db.Pool, schema)
}

func TestANewerSchemaIsRefused(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	exec(t, db.Pool, fmt.Sprintf(`INSERT INTO inorder_migrations (version) VALUES (%d)`, migrations.Latest()+1))
	if err := migrations.Up(t.Context(), db.Pool, db.Schema); !errors.Is(err, migrations.ErrTooNew) {
		t.Errorf("Up: %v", err)
	}
}

func TestANewerSchemaIsAcceptedIfEveryNewerMigrationAllowsIt(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	latest := migrations.Latest()
	apply := func(version, oldest int) {
		exec(t, db.Pool, fmt.Sprintf(`INSERT INTO %s.inorder_migrations (version, oldest_program) VALUES (%d, %d)`, db.Schema, version, oldest))
	}
	apply(latest+1, latest)
	must(t, migrations.Up(t.Context(), db.Pool, db.Schema))
	wantUsable(t, db.Pool, db.Schema)

	apply(latest+2, latest+1)
	apply(latest+3, latest)
	if err := migrations.Check(t.Context(), db.Pool, db.Schema); !errors.Is(err, migrations.ErrTooNew) {
		t.Errorf("Check: %v", err)
	}
}

func TestManyMigrateAtOnceWhileOneIsKilled(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	schema := unusedSchema(t, db, "_raced")

	// An uncommitted schema of that name stops the winner halfway, with the rest queued behind it.
	obstacle, err := db.Pool.Begin(t.Context())
	must(t, err)
	defer obstacle.Rollback(t.Context())
	var obstaclePID int
	_, err = obstacle.Exec(t.Context(), `CREATE SCHEMA `+schema)
	must(t, errors.Join(err, obstacle.QueryRow(t.Context(), `SELECT pg_backend_pid()`).Scan(&obstaclePID)))

	errs := make([]error, 16)
	var group errgroup.Group
	for i := range errs {
		group.Go(func() error {
			pool, err := pgxpool.New(t.Context(), db.URL+"&default_transaction_isolation=serializable&application_name="+schema)
			if err == nil {
				defer pool.Close()
				errs[i] = migrations.Up(t.Context(), pool, schema)
			}
			return err
		})
	}
	testharness.Eventually(t, "the winner is killed while all wait", func() bool {
		tag, err := db.Pool.Exec(t.Context(), `
			SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE CASE WHEN $1 = ANY (pg_blocking_pids(pid))
			THEN (SELECT count(*) FROM pg_stat_activity WHERE application_name = $2 AND wait_event_type = 'Lock') = 16 END`,
			obstaclePID, schema)
		must(t, err)
		return tag.RowsAffected() == 1
	})
	must(t, obstacle.Rollback(t.Context()))
	must(t, group.Wait())

	if failed := strings.Count(fmt.Sprint(errors.Join(errs...)), "migrate schema"); failed != 1 {
		t.Errorf("%d failed, want only the one that was killed: %v", failed, errors.Join(errs...))
	}
	wantUsable(t, db.Pool, schema)
}

func TestMigratingAgainWaitsForNoWriter(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
	defer cancel()
	must(t, pgx.BeginFunc(ctx, db.Pool, func(open pgx.Tx) error {
		return errors.Join(appendTo(ctx, open, db.Schema, "1"), migrations.Up(ctx, db.Pool, db.Schema), appendTo(ctx, open, db.Schema, "1"))
	}))
}
