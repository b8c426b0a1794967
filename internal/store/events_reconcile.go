package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
)

// Reconciliation walks one shard's hot events, looking for strays: events
// that no cursor or hold accounts for and that the position will not lead to.
type Reconciliation struct {
	Position Position
	// DryRun counts strays without placing holds.
	DryRun bool

	Checked, Strays int64
	Done            bool
	after           Mark
	began           Snapshot
}

// A transaction id that this cluster has yet to issue came with a restored row.
const fromElsewhereSQL = `e.xid >= (SELECT pg_snapshot_xmax(pg_current_snapshot()))`

// isStray is a condition on an event e, whose cursor is at c.next and whose shard is at the given position.
// A dead letter that a former owner got through after all never comes due. What it covers is stray
// wherever the stored position is, since the relay may have read further than it was able to save.
func isStray(position string) string {
	return `e.version >= c.next AND coalesce(
		(SELECT next_try IS NULL AND ` + holdReason("h", "c.next") + ` <> 'dead_letter' FROM inorder.holds h
		 WHERE aggregate_type = e.aggregate_type AND aggregate_id = e.aggregate_id AND through >= e.version OFFSET 0),
		pg_visible_in_snapshot(e.xid, ` + position + `) OR ` + fromElsewhereSQL + `)`
}

var withCursorSQL = `, LATERAL (SELECT ` + nextVersionOf("e") + ` AS next OFFSET 0) c`

// A restore of data alone leaves the positions as they were, and brings events
// with another cluster's transaction ids. Those sort to one end of the shard or
// the other, so a look at the two ends of the shard s notices it.
const endsSQL = `(
	(SELECT true AS first, xmin, xid, aggregate_type, aggregate_id, version FROM inorder.events
	 WHERE shard = s.shard ORDER BY xid, seq LIMIT 1)
	UNION ALL
	(SELECT false, xmin, xid, aggregate_type, aggregate_id, version FROM inorder.events
	 WHERE shard = s.shard ORDER BY xid DESC, seq DESC LIMIT 1)) e`

// A position that was itself restored is rebuilt before it is used.
var endsInStraySQL = `EXISTS (SELECT FROM ` + endsSQL + withCursorSQL + ` WHERE ` +
	isStray(`(SELECT snapshot FROM inorder.positions WHERE shard = s.shard AND NOT `+restoredSQL+`)`) + `)`

// A loaded row was written by another transaction than the one that it names. So
// is one appended under a savepoint, which costs a reconciliation that finds nothing.
var looksLoadedSQL = `(` + endsInStraySQL + ` OR EXISTS (
	SELECT FROM ` + endsSQL + `, CAST(pg_snapshot_xmax(pg_current_snapshot())::text AS bigint) now(xmax)
	WHERE (first AND e.xmin <> e.xid::xid OR ` + fromElsewhereSQL + `)
	  -- xmin has only the low half of its transaction's id.
	  AND NOT pg_visible_in_snapshot(greatest(now.xmax - ((now.xmax - e.xmin::text::bigint) & 4294967295), 0)::text::xid8, s.reconciled_to)))`

// SeesStrays reads whether any shard begins or ends in a stray, as after a restore of data alone.
func SeesStrays(seen *bool) pg.Statement {
	return pg.Exec(`SELECT EXISTS (SELECT FROM inorder.shards s WHERE ` + endsInStraySQL + `)`).Into(seen)
}

var reconcileSQL = `
WITH page AS MATERIALIZED (
	SELECT xid, seq, aggregate_type, aggregate_id, version FROM inorder.events
	WHERE shard = $1::smallint AND (xid, seq) > ($2::bigint::text::xid8, $3::bigint) ORDER BY xid, seq LIMIT $4::integer
), stray AS (
	SELECT aggregate_type AS type, aggregate_id AS id, min(next) AS next, max(version) AS through, count(*) AS events
	FROM page e` + withCursorSQL + ` WHERE ` + isStray(`(SELECT $5::text::pg_snapshot)`) + ` GROUP BY 1, 2
)
SELECT last.*, coalesce(type, ''), coalesce(id, ''), coalesce(next, 0), coalesce(through, 0), coalesce(events, 0)
FROM (SELECT xid::text::bigint, seq, (SELECT count(*) FROM page) FROM page ORDER BY page.xid DESC, seq DESC LIMIT 1) last
LEFT JOIN stray ON true`

// Reconciled records that r, which was no dry run, is done.
func (s *Store) Reconciled(ctx context.Context, r *Reconciliation) error {
	return s.Run(ctx, withoutFlush, pg.Exec(reconciledSQL, r.Position.Shard, r.began.String()))
}

// Reconcile takes r one page further, and covers the strays in it with holds.
func (s *Store) Reconcile(ctx context.Context, r *Reconciliation) error {
	var (
		last            = r.after
		checked, strays int64
		changes         cursor.Changes
		statements      []pg.Statement
	)
	if r.Checked == 0 {
		statements = append(statements, ReadSnapshot(&r.began))
	}
	page := pg.Exec(reconcileSQL, r.Position.Shard, r.after.Xid, r.after.Seq, PageRows, r.Position.Snapshot.String())
	err := s.Run(ctx, append(statements, page.Each(func(rows pgx.Rows) error {
		raise := cursor.Raise{Hold: cursor.Hold{Reason: cursor.Behind}}
		var events int64
		err := rows.Scan(&last.Xid, &last.Seq, &checked,
			&raise.Aggregate.Type, &raise.Aggregate.ID, &raise.Version, &raise.Hold.Through, &events)
		strays += events
		if events > 0 && !r.DryRun {
			changes.Raises = append(changes.Raises, raise)
		}
		return err
	}))...)
	if err == nil {
		err = s.Save(ctx, changes, Positions{})
	}
	if err != nil {
		return err
	}
	r.after, r.Checked, r.Strays, r.Done = last, r.Checked+checked, r.Strays+strays, checked < PageRows
	return nil
}
