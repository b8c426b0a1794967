package inordertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/migrations"
)

// TB is what this package needs of a test. *testing.T, *testing.B and *rapid.T all have it.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// A DB is a migrated schema that belongs to one test.
type DB struct {
	// Pool has AppSchema and then Schema as its search_path.
	Pool *pgxpool.Pool
	// Schema is the name to give to the outbox, relays and consumers under test.
	Schema string
	// AppSchema gets the tables that the test creates, which may be named like inorder's.
	AppSchema string
	// URL connects as Pool does, search_path included.
	URL string
}

// setupTimeout allows for downloading PostgreSQL.
const setupTimeout = 5 * time.Minute

// NewDB returns a freshly migrated schema and another for the test's own tables, and drops both when the test ends.
//
// It uses DATABASE_URL if that is set. Otherwise the tests of one process share a private PostgreSQL on loopback,
// which goes away with the process, and each call gets a database of its own there. No TestMain is needed.
func NewDB(t TB) *DB {
	t.Helper()
	if url := localpg.UsersURL(); url != "" {
		return NewDBAt(t, url)
	}
	ctx, cancel := context.WithTimeout(context.Background(), setupTimeout)
	defer cancel()
	name := newName()
	server, err := localpg.SharedURL(ctx)
	if err == nil {
		err = copyTemplate(ctx, server, name)
	}
	if err != nil {
		t.Fatalf("inordertest: %v", err)
	}
	return open(t, inDatabase(server, name), name, adoptTemplate, func(ctx context.Context, _ *DB) error { return dropCopy(ctx, server, name) })
}

// NewDBAt is NewDB in a database of the caller's, such as a container's, or that of another DB's URL.
// The server must still be up at cleanup.
func NewDBAt(t TB, url string) *DB {
	t.Helper()
	return open(t, url, newName(), migrations.Up, dropSchemas)
}

func newName() string { return "test_" + strings.ToLower(rand.Text()[:16]) }

func open(t TB, url, schema string, migrate func(context.Context, *pgxpool.Pool, string) error, drop func(context.Context, *DB) error) *DB {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), setupTimeout)
	defer cancel()

	db := &DB{Schema: schema, AppSchema: schema + "_app"}
	db.URL = withSearchPath(url, db.AppSchema+","+db.Schema)
	config, err := pg.ParseURL(db.URL)
	if err != nil {
		t.Fatalf("inordertest: %v", err)
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 24 // the default of 4 deadlocks tests that hold several transactions open
	}
	config.ConnConfig.RuntimeParams["application_name"] = db.Schema
	if db.Pool, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		t.Fatalf("inordertest: %v", err)
	}
	if err = migrate(ctx, db.Pool, db.Schema); err == nil {
		_, err = db.Pool.Exec(ctx, "CREATE SCHEMA "+db.AppSchema)
	}
	if err != nil {
		db.Pool.Close()
		t.Fatalf("inordertest: migrate: %v", err)
	}
	t.Cleanup(func() {
		leak := db.closePool()
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := errors.Join(leak, drop(ctx, db)); err != nil {
			t.Fatalf("inordertest: clean up schema %s: %v", db.Schema, err)
		}
	})
	return db
}

func withSearchPath(url, schema string) string {
	separator := " " // the keyword=value form
	if strings.HasPrefix(url, "postgres://") || strings.HasPrefix(url, "postgresql://") {
		separator = "?"
		if strings.Contains(url, "?") {
			separator = "&"
		}
	}
	return url + separator + "search_path=" + schema
}

// closePool must not hang on a transaction that a failed test left open, or the failure would never be shown.
func (db *DB) closePool() error {
	if pg.CloseWithin(db.Pool, closeTimeout) {
		return nil
	}
	return fmt.Errorf("%d connections are still in use: end every transaction and stop every relay first",
		db.Pool.Stat().AcquiredConns())
}

func dropSchemas(ctx context.Context, db *DB) error {
	conn, err := pgx.ConnectConfig(ctx, db.Pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, killErr := conn.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE application_name = $1::text AND usename = session_user AND pid <> pg_backend_pid()`, db.Schema)
	_, err = conn.Exec(ctx, "DROP SCHEMA IF EXISTS "+db.AppSchema+", "+db.Schema+" CASCADE")
	return errors.Join(killErr, err)
}

// closeTimeout exceeds the 15 s for which pgx may wait on a connection whose query was cancelled.
const closeTimeout = 20 * time.Second
