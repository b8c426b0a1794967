package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Versioned is an aggregate and a version of it.
type Versioned struct {
	outbox.Aggregate
	Version int64
}

// usersRows stands for a user's query in a FROM clause, as t(aggregate_type,
// aggregate_id, version). No schema's name can hold it.
const usersRows = "\x00"

// aroundQuery runs SQL of ours around a user's query. Ours selects the query's
// three columns and a version. The query cannot write, and its text is not
// rewritten for the schema.
func aroundQuery(ctx context.Context, db pg.DB, ours, query string, use func(Versioned, int64) error) error {
	query = strings.TrimRight(query, "; \t\r\n")
	if query == "" {
		return errors.New("the query is empty")
	}
	before, after, _ := strings.Cut(db.Schema.SQL(ours), usersRows)
	sql := before + `(SELECT type::text COLLATE "C" AS aggregate_type, id::text COLLATE "C" AS aggregate_id, version::bigint
		FROM (` + "\n" + query + "\n" + `) query(type, id, version)) t` + after

	err := pgx.BeginTxFunc(ctx, db.Pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		var (
			aggregateType, id *string
			version           *int64
			ours              int64
		)
		rows, _ := tx.Query(ctx, sql, pgx.QueryExecModeExec) // The rows carry the error.
		_, err := pgx.ForEachRow(rows, []any{&aggregateType, &id, &version, &ours}, func() error {
			if aggregateType == nil || id == nil || version == nil {
				return errors.New("a row holds NULL")
			}
			return use(Versioned{outbox.Aggregate{Type: *aggregateType, ID: *id}, *version}, ours)
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("the query, which must select aggregate type, id and version: %w", pg.HidePassword(err))
	}
	return nil
}

// CompareWithEvents passes on each row of a user's query with the last version
// that its aggregate has reached. One statement sees both at one instant.
func CompareWithEvents(ctx context.Context, db pg.DB, query string, use func(row Versioned, reached int64) error) error {
	return aroundQuery(ctx, db, `SELECT t.*, greatest(`+nextVersionOf("t")+` - 1,
		(SELECT e.version FROM `+eventsOf("t")+` ORDER BY e.version DESC LIMIT 1)) FROM `+usersRows, query, use)
}

// CompareWithCursors passes on each aggregate of a user's query, in order, with its highest version and its cursor.
func CompareWithCursors(ctx context.Context, db pg.DB, query string, use func(row Versioned, next int64) error) error {
	return aroundQuery(ctx, db, `SELECT t.*, `+nextVersionOf("t")+`
		FROM (SELECT aggregate_type, aggregate_id, max(version) FROM `+usersRows+` GROUP BY 1, 2 ORDER BY 1, 2) t`, query, use)
}

const seedRows = `unnest($1::text[], $2::text[], $3::bigint[]) t(aggregate_type, aggregate_id, last)`

var unpublishedSQL = `
	SELECT t.aggregate_type, t.aggregate_id, e.version FROM ` + seedRows + `,
	LATERAL (SELECT version FROM ` + eventsOf("t") + ` AND version BETWEEN ` + nextVersionOf("t") + ` AND t.last ORDER BY version LIMIT 1) e
	LIMIT 1`

func withSeeds(sql string, seeds []Versioned, unpublished *Versioned) pg.Statement {
	return pg.Exec(sql,
		column(seeds, func(s *Versioned) string { return s.Type }),
		column(seeds, func(s *Versioned) string { return s.ID }),
		column(seeds, func(s *Versioned) int64 { return s.Version }),
	).Into(&unpublished.Type, &unpublished.ID, &unpublished.Version)
}

// CheckSeeds finds an unpublished event, if there is one, that [Seed] would pass.
func CheckSeeds(seeds []Versioned, unpublished *Versioned) pg.Statement {
	return withSeeds(unpublishedSQL, seeds, unpublished)
}

// Seed moves cursors past the given versions, unless [CheckSeeds] finds an event.
// To be sure of that, it waits for open appends and holds up new ones.
func Seed(seeds []Versioned, unpublished *Versioned) []pg.Statement {
	return []pg.Statement{
		pg.Exec(`LOCK TABLE inorder.events IN SHARE MODE`),
		pg.Exec(`UPDATE inorder.last_seed SET at = now()`),
		// The events before a seeded cursor were published no later than now, which
		// is all that the sweep may assume of them.
		withSeeds(`
			WITH unpublished AS (`+unpublishedSQL+`), moved AS (
				INSERT INTO inorder.cursors AS c (aggregate_type, aggregate_id, next_version, seeded)
				SELECT aggregate_type, aggregate_id, last + 1, int8range(1, last + 1) FROM `+seedRows+` WHERE NOT EXISTS (SELECT FROM unpublished)
				ON CONFLICT (aggregate_type, aggregate_id) DO UPDATE
				SET next_version = excluded.next_version, last_id = '', advanced_at = now(),
				    seeded = int8range(least(lower(c.seeded), c.next_version), excluded.next_version)
				WHERE c.next_version < excluded.next_version)
			SELECT * FROM unpublished`, seeds, unpublished),
		RestartHolds(column(seeds, func(s *Versioned) outbox.Aggregate { return s.Aggregate })...),
	}
}

// SeedQuery returns a query that selects one seed, for an operator to run.
func SeedQuery(seed Versioned) string {
	literal := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	return fmt.Sprintf("VALUES (%s, %s, %d)", literal(seed.Type), literal(seed.ID), seed.Version)
}
