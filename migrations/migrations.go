// Package migrations creates and upgrades inorder's schema.
//
// In every function, an empty schema name stands for "inorder".
package migrations

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
)

var (
	// ErrNotMigrated means that the schema is missing, or older than this code.
	ErrNotMigrated = pg.ErrNotMigrated
	// ErrTooNew means that a later release of inorder has migrated the schema,
	// in a way that this one cannot work with.
	ErrTooNew = errors.New("schema is newer than this program")
)

//go:embed 0*.sql
var files embed.FS

//go:embed before_upgrade.sql
var beforeUpgrade string

// afterUpgrade undoes the change of role, for tools that go on in the same transaction.
const afterUpgrade = `
DO $$ BEGIN PERFORM set_config('role', nullif(current_setting('inorder_upgrade.role'), ''), true); END $$;
`

// names lists the files in order. A file's place in it, from 1, is its version.
var names, _ = fs.Glob(files, "*.sql") // Glob fails only on a bad pattern.

// Latest returns the version that this code needs.
func Latest() int { return len(names) }

// SQL returns the script that takes a schema from version from, which is 0 for
// none, to [Latest]. It is for other migration tools, which should run it in
// one transaction.
func SQL(schema string, from int) (string, error) {
	s := pg.Schema(schema)
	if err := s.Validate(); err != nil {
		return "", err
	}
	if from < 0 || from > Latest() {
		return "", fmt.Errorf("cannot migrate from version %d: this program knows 0 to %d", from, Latest())
	}
	return scriptFor(s, from, Latest()), nil
}

func scriptFor(s pg.Schema, from, to int) string {
	var script strings.Builder
	if from == 0 {
		// CREATE SCHEMA IF NOT EXISTS needs a privilege even when the schema is there.
		fmt.Fprintf(&script, `DO $$ BEGIN CREATE SCHEMA %[1]s;
EXCEPTION WHEN duplicate_schema OR insufficient_privilege THEN
	IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = convert_from(decode('%[2]x', 'hex'), 'UTF8')) THEN RAISE; END IF;
END $$;
CREATE TABLE %[1]s.inorder_migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());
`, s.Quoted(), s.Name())
	}
	upgrade := from > 0 && from < to
	if upgrade {
		script.WriteString(s.SQL(strings.Replace(beforeUpgrade, "@names", strings.Join(objectsIn(names[from:to]), ","), 1)))
	}
	for i := from; i < to; i++ {
		// The row comes first, so that the migration can set its oldest_program.
		fmt.Fprintf(&script, "\n-- %s\n\nINSERT INTO %s.inorder_migrations (version) VALUES (%d);\n\n%s",
			names[i], s.Quoted(), i+1, s.SQL(read(names[i])))
	}
	if upgrade {
		script.WriteString(afterUpgrade)
	}
	return script.String()
}

func read(name string) string {
	body, _ := files.ReadFile(name) // It is embedded.
	return string(body)
}

var qualifiedName = regexp.MustCompile(`\binorder\.(\w+)`)

// objectsIn lists all that some migrations name.
func objectsIn(names []string) []string {
	var objects []string
	for _, name := range names {
		for _, match := range qualifiedName.FindAllStringSubmatch(read(name), -1) {
			objects = append(objects, match[1])
		}
	}
	slices.Sort(objects)
	return slices.Compact(objects)
}

// Up brings the schema to [Latest]. Any number of processes may call it at once.
// With nothing to do, it blocks no other work. Otherwise writers wait for each
// migration, and none fails. It leaves a newer schema as it is.
func Up(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	s := pg.Schema(schema)
	for {
		if err := Check(ctx, pool, schema); !errors.Is(err, ErrNotMigrated) {
			return err
		}
		err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return step(ctx, tx, s) })
		if err != nil {
			return fmt.Errorf("migrate schema %q: %w", s.Name(), err)
		}
	}
}

// step creates the schema whole, or else applies its next migration. Busy writers
// that take the outbox and the sagas in both orders would never yield both at once.
func step(ctx context.Context, tx pgx.Tx, s pg.Schema) error {
	const lock = `SELECT pg_advisory_xact_lock(hashtextextended('inorder migrate ' || $1::text, 0))`
	if _, err := tx.Exec(ctx, lock, s.Name()); err != nil {
		return err
	}
	from, err := version(ctx, tx, s)
	if err != nil || from >= Latest() {
		return err
	}
	to := from + 1
	if from == 0 {
		to = Latest()
	}
	_, err = tx.Conn().PgConn().Exec(ctx, scriptFor(s, from, to)).ReadAll()
	return err
}

// Check returns nil if the schema is at [Latest], or is newer and says that this
// code may run on it. [ErrNotMigrated] and [ErrTooNew] say what to do otherwise.
func Check(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	current, err := Version(ctx, pool, schema)
	if err == nil && current < Latest() {
		return pg.Schema(schema).NotMigrated()
	}
	return err
}

// Version returns the schema's version, which is 0 for none. It is past [Latest]
// after a rollback; if this code may not run on it, the error is [ErrTooNew].
func Version(ctx context.Context, pool *pgxpool.Pool, schema string) (int, error) {
	s := pg.Schema(schema)
	if err := s.Validate(); err != nil {
		return 0, err
	}
	current, err := version(ctx, pool, s)
	return current, pg.HidePassword(err)
}

type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

func version(ctx context.Context, db querier, s pg.Schema) (int, error) {
	// A query on the catalog, unlike to_regclass, sees what committed while we waited for the lock.
	const alike = `SELECT ARRAY(SELECT schemaname::text FROM pg_catalog.pg_tables WHERE tablename = 'inorder_migrations'
		AND lower(btrim(schemaname, $2::text)) = lower(btrim($1::name, $2::text)))`
	var found []string
	if err := db.QueryRow(ctx, alike, s.Name(), ` "'`).Scan(&found); err != nil || len(found) == 0 {
		return 0, err
	}
	if !slices.Contains(found, s.Name()) {
		// A second schema would take events that no relay looks for.
		return 0, fmt.Errorf("there is no schema %q, but there is %q: letter case, spaces and quotes count in its name", s.Name(), found[0])
	}
	var current int
	if err := db.QueryRow(ctx, s.SQL(`SELECT max(version) FROM inorder.inorder_migrations`)).Scan(&current); err != nil {
		return 0, err
	}
	if current <= Latest() {
		return current, nil
	}
	var oldest int
	if err := db.QueryRow(ctx, s.SQL(`SELECT max(coalesce(oldest_program, version)) FROM inorder.inorder_migrations`)).Scan(&oldest); err != nil {
		return 0, err
	}
	if oldest > Latest() {
		return 0, fmt.Errorf("%w: %q is at version %d and needs a program that knows %d, and this one knows %d; upgrade inorder",
			ErrTooNew, s.Name(), current, oldest, Latest())
	}
	return current, nil
}
