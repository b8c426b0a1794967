package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
)

// Reconciliation walks all of one shard's events, looking for strays: events
// that no cursor or hold accounts for and that the position will not lead to.
type Reconciliation struct {
	Position Position
	// DryRun counts strays without placing holds.
	DryRun bool

	Checked, Strays int64
	Done            bool
	after           Mark
}

var reconcileSQL = `
WITH page AS MATERIALIZED (
	SELECT xid, seq, aggregate_type, aggregate_id, version FROM inorder.events
	WHERE shard = $1::smallint AND (xid, seq) > ($2::bigint::text::xid8, $3::bigint) ORDER BY xid, seq LIMIT $4::integer
), stray AS (
	SELECT aggregate_type AS type, aggregate_id AS id, min(next) AS next, max(version) AS through, count(*) AS events
	FROM page e,
	LATERAL (SELECT ` + nextVersionOf("e") + ` AS next OFFSET 0) c
	WHERE version >= next
	  -- Restored rows may carry ids that this cluster has yet to issue.
	  AND (pg_visible_in_snapshot(xid, (SELECT $5::text::pg_snapshot)) OR xid >= (SELECT pg_snapshot_xmax(pg_current_snapshot())))
	  AND NOT EXISTS (SELECT FROM inorder.holds h
	                  WHERE aggregate_type = e.aggregate_type AND aggregate_id = e.aggregate_id AND through >= greatest(e.version, c.next)
	                    -- A dead letter that a former owner got through after all never comes due.
	                    AND (next_try IS NOT NULL OR ` + holdReason("h", "c.next") + ` = 'dead_letter') OFFSET 0)
	GROUP BY 1, 2
)
SELECT last.*, coalesce(type, ''), coalesce(id, ''), coalesce(next, 0), coalesce(through, 0), coalesce(events, 0)
FROM (SELECT xid::text::bigint, seq, (SELECT count(*) FROM page) FROM page ORDER BY page.xid DESC, seq DESC LIMIT 1) last
LEFT JOIN stray ON true`

// Reconcile takes r one page further, and covers the strays in it with holds.
func (s *Store) Reconcile(ctx context.Context, r *Reconciliation) error {
	var (
		last            = r.after
		checked, strays int64
		changes         Changes
	)
	page := pg.Exec(reconcileSQL, r.Position.Shard, r.after.Xid, r.after.Seq, PageRows, r.Position.Snapshot.String())
	err := s.Run(ctx, page.Each(func(rows pgx.Rows) error {
		raise := Raise{Hold: cursor.Hold{Reason: cursor.Behind}}
		var events int64
		err := rows.Scan(&last.Xid, &last.Seq, &checked,
			&raise.Aggregate.Type, &raise.Aggregate.ID, &raise.Version, &raise.Hold.Through, &events)
		strays += events
		if events > 0 && !r.DryRun {
			changes.Raises = append(changes.Raises, raise)
		}
		return err
	}))
	if err == nil {
		err = s.Save(ctx, changes)
	}
	if err != nil {
		return err
	}
	r.after, r.Checked, r.Strays, r.Done = last, r.Checked+checked, r.Strays+strays, checked < PageRows
	return nil
}
