package store

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Selection picks among the retained events that have been published. Zero fields pick all.
type Selection struct {
	AggregateType, AggregateID string
	FromVersion                int64
	Since, Until               time.Time
}

// Run is consecutive versions of an aggregate, and the id of the event before them if that is retained.
type Run struct {
	outbox.Aggregate
	From, Through int64
	PreviousID    string
}

// No index has the time, since producers would pay for it. So the walk follows
// the key, which also brings each aggregate's events together and in order.
func runsSQL(page string) string {
	return `
		WITH page AS MATERIALIZED (
			SELECT hash, aggregate_type, aggregate_id, version, created_at FROM inorder.events WHERE ` + page + `
			ORDER BY hash, aggregate_type, aggregate_id, version LIMIT ` + strconv.Itoa(PageRows) + `
		), run AS (
			SELECT aggregate_type, aggregate_id, min(version) AS first, max(version) AS last FROM page t
			WHERE $5::text IN ('', aggregate_type) AND version >= $6::bigint
			  AND extract(epoch FROM created_at) * 1e6 BETWEEN $7::bigint AND $8::bigint AND version < ` + nextVersionOf("t") + `
			GROUP BY 1, 2
		)
		SELECT mark.*, coalesce(r.aggregate_type, ''), coalesce(r.aggregate_id, ''), coalesce(r.first, 0), coalesce(r.last, 0),
		       coalesce((SELECT id FROM ` + eventsOf("r") + ` AND version = r.first - 1), '')
		FROM (SELECT hash, aggregate_type, aggregate_id, version FROM page ORDER BY 1 DESC, 2 DESC, 3 DESC, 4 DESC LIMIT 1) mark
		LEFT JOIN run r ON true`
}

// WalkPublished passes the selected events on in pages. A page has at most one
// run of an aggregate, and later pages have later versions.
func (s *Store) WalkPublished(ctx context.Context, picked Selection, use func([]Run) error) error {
	var (
		hash         int32
		mark         outbox.Event
		sql          = runsSQL(`(hash, aggregate_type, aggregate_id, version) > ($1::integer, $2::text, $3::text, $4::bigint)`)
		since, until = int64(math.MinInt64), int64(math.MaxInt64)
	)
	if picked.AggregateID != "" {
		mark.Aggregate = outbox.Aggregate{Type: picked.AggregateType, ID: picked.AggregateID}
		sql = runsSQL(`hash = inorder.aggregate_hash($2::text, $3::text) AND hash >= $1::integer
			AND aggregate_type = $2::text AND aggregate_id = $3::text AND version > $4::bigint`)
	}
	if !picked.Since.IsZero() {
		since = picked.Since.UnixMicro()
	}
	if !picked.Until.IsZero() {
		until = picked.Until.UnixMicro() - 1
	}
	for {
		var (
			runs []Run
			more bool
		)
		page := pg.Exec(sql, hash, mark.Aggregate.Type, mark.Aggregate.ID, mark.Version, picked.AggregateType, picked.FromVersion, since, until)
		err := s.Run(ctx, page.Each(func(rows pgx.Rows) error {
			var r Run
			err := rows.Scan(&hash, &mark.Aggregate.Type, &mark.Aggregate.ID, &mark.Version, &r.Type, &r.ID, &r.From, &r.Through, &r.PreviousID)
			if more = true; r.From > 0 {
				runs = append(runs, r)
			}
			return err
		}))
		if err != nil || !more {
			return err
		}
		if err := use(runs); err != nil {
			return err
		}
	}
}
