package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Selection picks among the retained events that have been published. The zero value picks all.
type Selection struct {
	// AggregateType, if set, picks one type, and AggregateID one aggregate of it.
	AggregateType, AggregateID string
	// FromVersion, if set, leaves out earlier versions.
	FromVersion int64
	// Since and Until, if set, bound the time of the append: from Since, and before Until.
	Since, Until time.Time
}

// run is consecutive versions of an aggregate, and the id of the event before them if that is retained.
type run struct {
	outbox.Aggregate
	From, Through int64
	PreviousID    string
}

// No index has the time, since producers would pay for it. So the walk follows
// the key, which also brings each aggregate's events together and in order.
const runsSQL = `
WITH page AS MATERIALIZED (
	SELECT hash, aggregate_type, aggregate_id, version, created_at FROM inorder.events WHERE %s
	ORDER BY hash, aggregate_type, aggregate_id, version LIMIT %d
), run AS (
	SELECT hash, aggregate_type, aggregate_id, min(version) AS first, max(version) AS last FROM page t
	WHERE $5::text IN ('', aggregate_type) AND version >= $6::bigint
	  AND extract(epoch FROM created_at) * 1e6 BETWEEN $7::bigint AND $8::bigint AND version < ` + nextSQL + `
	GROUP BY 1, 2, 3
)
SELECT mark.*, coalesce(r.aggregate_type, ''), coalesce(r.aggregate_id, ''), coalesce(r.first, 0), coalesce(r.last, 0),
       coalesce((SELECT id FROM inorder.events WHERE hash = r.hash AND aggregate_type = r.aggregate_type
                 AND aggregate_id = r.aggregate_id AND version = r.first - 1), '')
FROM (SELECT hash, aggregate_type, aggregate_id, version FROM page ORDER BY 1 DESC, 2 DESC, 3 DESC, 4 DESC LIMIT 1) mark
LEFT JOIN run r ON true`

var (
	allRunsSQL = fmt.Sprintf(runsSQL,
		`(hash, aggregate_type, aggregate_id, version) > ($1::integer, $2::text, $3::text, $4::bigint)`, store.PageRows)
	oneRunSQL = fmt.Sprintf(runsSQL, `hash = inorder.aggregate_hash($2::text, $3::text) AND hash >= $1::integer
		AND aggregate_type = $2::text AND aggregate_id = $3::text AND version > $4::bigint`, store.PageRows)
)

// walkPublished passes the selected events on in pages. A page has at most one
// run of an aggregate, and later pages have later versions.
func walkPublished(ctx context.Context, db *store.Store, s Selection, use func([]run) error) error {
	var (
		hash         int32
		mark         outbox.Event
		sql          = allRunsSQL
		since, until = int64(math.MinInt64), int64(math.MaxInt64)
	)
	if s.AggregateID != "" {
		if s.AggregateType == "" {
			return errors.New("an aggregate id needs its aggregate type")
		}
		sql, mark.Aggregate = oneRunSQL, outbox.Aggregate{Type: s.AggregateType, ID: s.AggregateID}
	}
	if !s.Since.IsZero() {
		since = s.Since.UnixMicro()
	}
	if !s.Until.IsZero() {
		until = s.Until.UnixMicro() - 1
	}
	if until < since {
		return errors.New("the time range ends before it begins")
	}
	for {
		var (
			runs []run
			more bool
		)
		page := pg.Exec(sql, hash, mark.Aggregate.Type, mark.Aggregate.ID, mark.Version, s.AggregateType, s.FromVersion, since, until)
		err := db.Run(ctx, page.Each(func(rows pgx.Rows) error {
			var r run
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
