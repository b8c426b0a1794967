package store

import (
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Selection picks among the retained events that have been published. Zero fields pick all.
type Selection struct {
	AggregateType, AggregateID string
	FromVersion                int64
	Since, Until               time.Time
}

func (s Selection) has(row *Row) bool {
	return (s.AggregateType == "" || s.AggregateType == row.Aggregate.Type) && row.Version >= s.FromVersion &&
		!row.CreatedAt.Before(s.Since.Truncate(time.Microsecond)) && (s.Until.IsZero() || row.CreatedAt.Before(s.Until.Truncate(time.Microsecond)))
}

// Run is consecutive versions of an aggregate, and the id of the event before them if that is retained.
type Run struct {
	outbox.Aggregate
	From, Through int64
	PreviousID    string
}

// retainedOf is a FROM clause for some versions, hot or cold, of the aggregate of a
// row that has the columns aggregate_type and aggregate_id.
func retainedOf(row, from, through string) string {
	return `inorder.retained_events_of(` + row + `.aggregate_type, ` + row + `.aggregate_id, ` + from + `, ` + through + `) e`
}

// retainedColumns makes a row of retained_events fit [pageSQL]. It has no mark.
const retainedColumns = `*, '0'::xid8 AS xid, 0 AS seq`

var readRunsSQL = pageSQL(`
	unnest($3::text[], $4::text[], $5::bigint[], $6::bigint[]) WITH ORDINALITY r(type, id, first, last, n),
	LATERAL (SELECT ` + retainedColumns + ` FROM inorder.retained_events_of(r.type, r.id, r.first, r.last) OFFSET 0) e`)

// ReadRuns passes on the runs' retained events in pages, each with its PreviousID. It uses the runs up.
func (s *Store) ReadRuns(ctx context.Context, runs []Run, use func([]*Row) error) error {
	return s.readRuns(ctx, readRunsSQL, runs, use)
}

func (s *Store) readRuns(ctx context.Context, sql string, runs []Run, use func([]*Row) error) error {
	for len(runs) > 0 {
		asked := runs[:min(len(runs), lookupsAtOnce)]
		page, err := s.readPage(ctx, sql,
			column(asked, func(r *Run) string { return r.Type }), column(asked, func(r *Run) string { return r.ID }),
			column(asked, func(r *Run) int64 { return r.From }), column(asked, func(r *Run) int64 { return r.Through }))
		if err != nil {
			return err
		}
		for _, row := range page.Rows {
			r := &runs[row.Request]
			if row.Version == r.From { // Otherwise its predecessor was swept.
				row.PreviousID = r.PreviousID
			}
			r.From, r.PreviousID = row.Version+1, row.ID
		}
		done := len(asked)
		if page.Full {
			done = page.Rows[len(page.Rows)-1].Request
		}
		if runs = runs[done:]; len(page.Rows) > 0 {
			if err := use(page.Rows); err != nil {
				return err
			}
		}
	}
	return nil
}

// lookupsAtOnce keeps a statement short that looks aggregates up among the cold events.
const lookupsAtOnce = 256

// WalkPublished passes the selected events on in pages, each aggregate's in version
// order and with their PreviousID. Unless contents is set, payloads and headers may be missing.
func (s *Store) WalkPublished(ctx context.Context, picked Selection, contents bool, use func([]*Row) error) error {
	usePicked := func(rows []*Row) error {
		return use(slices.DeleteFunc(rows, func(row *Row) bool { return !picked.has(row) }))
	}
	if picked.AggregateID != "" {
		// It starts one version early, for the previous id.
		run, next := Run{Aggregate: outbox.Aggregate{Type: picked.AggregateType, ID: picked.AggregateID}, From: picked.FromVersion - 1}, int64(0)
		if err := s.Run(ctx, NextVersion(run.Aggregate, &next)); err != nil {
			return err
		}
		run.Through = next - 1
		return s.ReadRuns(ctx, []Run{run}, usePicked)
	}
	return s.WithoutMoves(ctx, func() error {
		for shard := range Shard(Shards) {
			if err := s.walkBlocks(ctx, shard, contents, usePicked); err != nil {
				return err
			}
		}
		return s.walkHot(ctx, usePicked)
	})
}

// walkBlocks remembers the latest event of each of the shard's aggregates, so that it opens each block once.
func (s *Store) walkBlocks(ctx context.Context, shard Shard, contents bool, use func([]*Row) error) error {
	latest, contentsUpTo := map[outbox.Aggregate]cursor.Cursor{}, int64(-1)
	if contents {
		contentsUpTo = math.MaxInt64
	}
	return s.eachBlocks(ctx, shard, func(blocks Blocks) error {
		rows, err := s.readBlocks(ctx, blocks, contentsUpTo)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if before := latest[row.Aggregate]; before.Next == row.Version {
				row.PreviousID = before.LastID
			}
			latest[row.Aggregate] = cursor.Cursor{Next: row.Version + 1, LastID: row.ID}
		}
		return use(rows)
	})
}

// The walk follows the key, which brings each aggregate's events together and in order.
var hotRunsSQL = `
	WITH page AS MATERIALIZED (
		SELECT hash, aggregate_type, aggregate_id, version FROM inorder.events
		WHERE (hash, aggregate_type, aggregate_id, version) > ($1::integer, $2::text, $3::text, $4::bigint)
		ORDER BY hash, aggregate_type, aggregate_id, version LIMIT ` + strconv.Itoa(lookupsAtOnce) + `
	), run AS (
		SELECT aggregate_type, aggregate_id, min(version) AS first, max(version) AS last FROM page t
		WHERE version < ` + nextVersionOf("t") + ` GROUP BY 1, 2
	)
	SELECT mark.*, coalesce(r.aggregate_type, ''), coalesce(r.aggregate_id, ''), coalesce(r.first, 0), coalesce(r.last, 0),
	       coalesce((SELECT id FROM ` + retainedOf("r", "r.first - 1", "r.first - 1") + ` WHERE r.first > 1), '')
	FROM (SELECT * FROM page ORDER BY 1 DESC, 2 DESC, 3 DESC, 4 DESC LIMIT 1) mark
	LEFT JOIN run r ON true`

func (s *Store) walkHot(ctx context.Context, use func([]*Row) error) error {
	var (
		hash int32
		mark Versioned
	)
	for {
		var (
			runs []Run
			more bool
		)
		err := s.Run(ctx, pg.Exec(hotRunsSQL, hash, mark.Type, mark.ID, mark.Version).Each(func(rows pgx.Rows) error {
			var r Run
			err := rows.Scan(&hash, &mark.Type, &mark.ID, &mark.Version, &r.Type, &r.ID, &r.From, &r.Through, &r.PreviousID)
			if more = true; r.From > 0 {
				runs = append(runs, r)
			}
			return err
		}))
		if err != nil || !more {
			return err
		}
		if err := s.readRuns(ctx, readRangesSQL, runs, use); err != nil {
			return err
		}
	}
}
