package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// ErrUnpublished means that seeding would move a cursor past an event that has not been published.
var ErrUnpublished = errors.New("seeding would pass an unpublished event")

// Seeding says which cursors to move.
type Seeding struct {
	// Query selects an aggregate type, an id, and the last version that the
	// aggregate used before it came to inorder. The next event is the one after.
	Query string
	// DryRun counts and checks, and changes nothing.
	DryRun bool
	// Note goes into the audit log.
	Note string
	// Progress, if set, is called after each batch.
	Progress func(Seeded)
}

// Seeded is the outcome of seeding.
type Seeded struct {
	// Aggregates counts those that the query selected, and Moved those whose cursor was behind.
	Aggregates int64 `json:"aggregates"`
	Moved      int64 `json:"moved"`
}

// seed is one cursor's move.
type seed struct {
	outbox.Aggregate
	from, to int64
}

const seedsSQL = `
	SELECT aggregate_type, aggregate_id, ` + nextSQL + `, version
	FROM (SELECT aggregate_type, aggregate_id, max(version) AS version FROM ` + usersRows + ` GROUP BY 1, 2 ORDER BY 1, 2) t`

// maxVersion is the highest that append accepts.
const maxVersion = 1<<62 - 1

const seedRows = `unnest($1::text[], $2::text[], $3::bigint[]) t(aggregate_type, aggregate_id, next)`

const unpublishedSQL = `
	SELECT t.aggregate_type, t.aggregate_id, e.version FROM ` + seedRows + `,
	LATERAL (SELECT version FROM inorder.events
	         WHERE hash = inorder.aggregate_hash(t.aggregate_type, t.aggregate_id) AND aggregate_type = t.aggregate_type
	           AND aggregate_id = t.aggregate_id AND version >= ` + nextSQL + ` AND version < t.next ORDER BY version LIMIT 1) e
	LIMIT 1`

// The events before a seeded cursor were published no later than now, which is
// all that the sweep may assume of them.
const seedSQL = `
	WITH unpublished AS (` + unpublishedSQL + `), moved AS (
		INSERT INTO inorder.cursors AS c (aggregate_type, aggregate_id, next_version)
		SELECT * FROM ` + seedRows + ` WHERE NOT EXISTS (SELECT FROM unpublished)
		ON CONFLICT (aggregate_type, aggregate_id) DO UPDATE
		SET next_version = excluded.next_version, last_id = '', advanced_at = now() WHERE c.next_version < excluded.next_version)
	SELECT * FROM unpublished`

// Seed moves cursors up, in bulk, for aggregates whose numbering is already
// past 1. It never moves one down, so it can be run again after a failure.
//
// If a cursor would pass an unpublished event, Seed returns [ErrUnpublished].
// To be sure of that, each batch waits for open appends and holds up new ones
// for a moment; see [ErrProducerOpen]. An append whose snapshot is older than
// the batch fails to serialize, and can be retried.
func (a *Admin) Seed(ctx context.Context, s Seeding) (Seeded, error) {
	var result Seeded
	if err := a.checkSchema(ctx); err != nil {
		return result, err
	}
	var seeds []seed
	err := a.usersQuery(ctx, s.Query, pg.Exec(seedsSQL).Each(func(rows pgx.Rows) error {
		next, err := scanSeed(rows)
		result.Aggregates++
		if next.to > next.from {
			seeds = append(seeds, next)
		}
		return err
	}))
	if err != nil {
		return Seeded{}, err
	}

	// Checking all first means that a wrong query moves nothing.
	for batch := range slices.Chunk(seeds, batchRows) {
		var refusal error
		if err := a.db.Run(ctx, withSeeds(unpublishedSQL, batch, &refusal)); err != nil || refusal != nil {
			return result, errors.Join(err, refusal)
		}
	}
	if s.DryRun || len(seeds) == 0 {
		result.Moved = int64(len(seeds))
		return result, nil
	}
	entry := AuditEntry{Action: "seed", Subject: count(int64(len(seeds)), "cursor"), Detail: s.Query, Note: s.Note}
	err = a.audited(ctx, entry, func() error { return a.move(ctx, seeds, &result, s.Progress) })
	return result, err
}

func (a *Admin) move(ctx context.Context, seeds []seed, result *Seeded, progress func(Seeded)) error {
	for batch := range slices.Chunk(seeds, batchRows) {
		var refusal error
		err := a.runBesideProducers(ctx,
			pg.Exec(`LOCK TABLE inorder.events IN SHARE MODE`),
			pg.Exec(`UPDATE inorder.last_seed SET at = now()`),
			withSeeds(seedSQL, batch, &refusal),
			wake(column(batch, func(s seed) outbox.Aggregate { return s.Aggregate })...))
		if err != nil || refusal != nil {
			return errors.Join(err, refusal)
		}
		if result.Moved += int64(len(batch)); progress != nil {
			progress(*result)
		}
	}
	return nil
}

func scanSeed(rows pgx.Rows) (seed, error) {
	var (
		aggregateType, id *string
		from              int64
		last              *int64
	)
	switch err := rows.Scan(&aggregateType, &id, &from, &last); {
	case err != nil:
		return seed{}, err
	case aggregateType == nil || id == nil || last == nil:
		return seed{}, errNull
	case *aggregateType == "" || *id == "":
		return seed{}, errors.New("a row has an empty type or id")
	case *last < 0 || *last >= maxVersion:
		return seed{}, fmt.Errorf("the version of %s/%.100q is %d; it must be from 0 and below 2^62-1", *aggregateType, *id, *last)
	}
	return seed{outbox.Aggregate{Type: *aggregateType, ID: *id}, from, *last + 1}, nil
}

// withSeeds returns a statement on a batch, which sets refusal if it selects an unpublished event.
func withSeeds(sql string, batch []seed, refusal *error) pg.Statement {
	return pg.Exec(sql,
		column(batch, func(s seed) string { return s.Type }),
		column(batch, func(s seed) string { return s.ID }),
		column(batch, func(s seed) int64 { return s.to }),
	).Each(func(rows pgx.Rows) error {
		var event outbox.Event
		err := rows.Scan(&event.Aggregate.Type, &event.Aggregate.ID, &event.Version)
		*refusal = fmt.Errorf("%w: version %d of %q; select the version before an aggregate's first event", ErrUnpublished, event.Version, event.Aggregate)
		return err
	})
}
