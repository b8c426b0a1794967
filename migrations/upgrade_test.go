package migrations_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/migrations"
)

// releasedSchema creates a schema at version 4, as release 1d70eb5 did.
func releasedSchema(t *testing.T, db *inordertest.DB, suffix string) pg.Schema {
	t.Helper()
	schema := pg.Schema(unusedSchema(t, db, suffix))
	exec(t, db.Pool, `CREATE SCHEMA `+schema.Quoted())
	exec(t, db.Pool, schema.SQL(releasedSQL(t)))
	return schema
}

func releasedSQL(t *testing.T) string {
	t.Helper()
	script := `CREATE TABLE inorder.inorder_migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());
		INSERT INTO inorder.inorder_migrations SELECT generate_series(1, 4);`
	names, err := filepath.Glob("000[1-4]_*.sql")
	must(t, err)
	for _, name := range names {
		body, err := os.ReadFile(name)
		must(t, err)
		script += string(body)
	}
	return script
}

func begin(t *testing.T, pool *pgxpool.Pool) pgx.Tx {
	t.Helper()
	tx, err := pool.Begin(t.Context())
	must(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

const (
	appends = `SELECT inorder.append('order', gen_random_uuid()::text, 'Placed', '')`
	starts  = `SELECT inorder.saga_start(gen_random_uuid()::text, 'checkout', 1, '', false, '{}', NULL)`
)

func TestAnUpgradeGetsThroughWritersThatNeverPause(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	schema := releasedSchema(t, db, "_busy")
	const consumes = `SELECT FROM inorder.consumer_cursors`
	var migrated atomic.Bool
	var writing sync.WaitGroup
	var writers errgroup.Group
	for _, order := range slices.Repeat([][]string{{appends, starts}, {starts, appends}, {consumes, starts, appends}}, 2) {
		writing.Add(1)
		begun := sync.OnceFunc(writing.Done)
		writers.Go(func() (err error) {
			for err == nil && !migrated.Load() {
				_, err = db.Pool.Exec(t.Context(), schema.SQL(strings.Join(order, `; SELECT pg_sleep(0.01);`)))
				begun()
			}
			return err
		})
	}
	writing.Wait()
	err := migrations.Up(t.Context(), db.Pool, schema.Name())
	migrated.Store(true)
	must(t, errors.Join(err, writers.Wait()))
}

func TestThePrintedScriptUpgradesToo(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	schema := releasedSchema(t, db, "_printed")
	script, err := migrations.SQL(schema.Name(), 4)
	must(t, err)
	exec(t, db.Pool, script)
	wantUsable(t, db.Pool, schema.Name())
}

func TestAnUpgradeFailsNoWriterWhicheverTableItTakesFirst(t *testing.T) {
	t.Parallel()
	for i, order := range [][2]string{{appends, starts}, {starts, appends}} {
		db := inordertest.NewDB(t)
		schema := releasedSchema(t, db, fmt.Sprintf(`'$$%d`, i))
		writer := begin(t, db.Pool)
		_, err := writer.Exec(t.Context(), schema.SQL(order[0]))
		must(t, err)

		migrated := make(chan error, 1)
		go func() { migrated <- migrations.Up(t.Context(), db.Pool, schema.Name()) }()
		testharness.Eventually(t, "the upgrade waits for the writer", func() (waits bool) {
			must(t, db.Pool.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid)))`,
				writer.Conn().PgConn().PID()).Scan(&waits))
			return waits
		})
		_, err = writer.Exec(t.Context(), schema.SQL(order[1]))
		must(t, errors.Join(err, writer.Commit(t.Context()), <-migrated))
		wantUsable(t, db.Pool, schema.Name())
	}
}

func TestAnUpgradeThatGivesUpNamesOnlyItsOwnDatabasesProcesses(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	create := func(name, template string) *pgxpool.Pool {
		exec(t, db.Pool, `CREATE DATABASE `+name+` TEMPLATE `+template)
		config := db.Pool.Config()
		config.ConnConfig.Database = name
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		must(t, err)
		t.Cleanup(func() {
			pool.Close()
			_, err := db.Pool.Exec(context.Background(), `DROP DATABASE `+name+` WITH (FORCE)`)
			must(t, err)
		})
		return pool
	}
	ours := create(db.Schema+"_ours", "template0")
	exec(t, ours, `CREATE SCHEMA inorder;`+releasedSQL(t))
	ours.Reset()
	theirs := create(db.Schema+"_theirs", db.Schema+"_ours") // A copy's tables have the same oids.
	writer := begin(t, ours)
	for _, tx := range []pgx.Tx{writer, begin(t, theirs)} {
		_, err := tx.Exec(t.Context(), appends)
		must(t, err)
	}

	script, err := migrations.SQL("inorder", 4)
	must(t, err)
	_, err = ours.Exec(t.Context(), strings.Replace(script, "attempt IN 1 .. 50", "attempt IN 1 .. 1", 1))
	if want := fmt.Sprintf("by the processes {%d};", writer.Conn().PgConn().PID()); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAnUpgradeLeavesAUsersTablesInItsSchemaAlone(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	schema := releasedSchema(t, db, "_shared")
	exec(t, db.Pool, schema.SQL(`CREATE TABLE inorder.orders ()`))
	_, err := begin(t, db.Pool).Exec(t.Context(), schema.SQL(`SELECT FROM inorder.orders`))
	must(t, errors.Join(err, migrations.Up(t.Context(), db.Pool, schema.Name())))
}

func TestADatabaseInAnotherEncodingIsRefused(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	latin := db.Schema + "_latin"
	exec(t, db.Pool, `CREATE DATABASE `+latin+` ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0`)
	config := db.Pool.Config()
	config.ConnConfig.Database = latin
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	if err := migrations.Up(t.Context(), pool, ""); err == nil || !strings.Contains(err.Error(), "encoding is LATIN1") {
		t.Errorf("Up: %v", err)
	}
	pool.Close()
	exec(t, db.Pool, `DROP DATABASE `+latin+` WITH (FORCE)`)
}
