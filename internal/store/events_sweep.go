package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// sweepRows keeps each of the sweep's transactions short.
const sweepRows = 2000

// Expiry is one page of a shard's events, judged against the retention.
type Expiry struct {
	// Expired are the events that may be deleted.
	Expired []Mark
	// Last is where the next page starts.
	Last Mark
	// More means that the next page may hold old events too.
	More bool
}

const expirySQL = `
WITH bounds AS MATERIALIZED (
	SELECT now() - $5::bigint * interval '1 microsecond' AS cutoff,
	       -- A snapshot that cannot see an event would append its version again, under
	       -- the cursor, if the row were gone. So rows newer than any snapshot stay.
	       (SELECT coalesce(max(age(backend_xmin)), 0) FROM pg_stat_get_activity(NULL)
	        WHERE datid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND pid <> pg_backend_pid()) AS horizon
)
SELECT xid::text::bigint, seq, created_at < cutoff,
       -- A negative age belongs to a row so old that the counter has wrapped.
       created_at < cutoff AND age NOT BETWEEN 0 AND horizon AND EXISTS (
           SELECT FROM inorder.cursors c
           WHERE c.aggregate_type = e.aggregate_type AND c.aggregate_id = e.aggregate_id AND c.next_version > e.version
             AND least(c.advanced_at, e.created_at + c.longest_wait) < cutoff OFFSET 0)
FROM (SELECT *, age(xmin) FROM inorder.events
      WHERE shard = $1::smallint AND (xid, seq) > ($2::bigint::text::xid8, $3::bigint) ORDER BY xid, seq LIMIT $4::integer) e, bounds
ORDER BY e.xid, seq`

// Expiry judges the page of a shard's events that follows a mark.
func (s *Store) Expiry(ctx context.Context, shard Shard, after Mark, retention time.Duration) (Expiry, error) {
	var (
		page   Expiry
		read   int
		anyOld bool
	)
	err := s.Run(ctx, pg.Exec(expirySQL, shard, after.Xid, after.Seq, sweepRows, retention.Microseconds()).Each(func(rows pgx.Rows) error {
		var old, expired bool
		err := rows.Scan(&page.Last.Xid, &page.Last.Seq, &old, &expired)
		if expired {
			page.Expired = append(page.Expired, page.Last)
		}
		read++
		anyOld = anyOld || old
		return err
	}))
	page.More = anyOld && read == sweepRows
	return page, err
}

// atMarks is a FROM clause whose parameters, from the given number on, are markArgs.
func atMarks(first int) string {
	return fmt.Sprintf(`
		unnest($%[2]d::bigint[], $%[3]d::bigint[]) WITH ORDINALITY r(xid, seq, n),
		LATERAL (SELECT ctid, * FROM inorder.events WHERE shard = $%[1]d::smallint AND xid = r.xid::text::xid8 AND seq = r.seq OFFSET 0) e`,
		first, first+1, first+2)
}

func markArgs(shard Shard, marks []Mark) []any {
	return []any{shard, column(marks, func(m *Mark) int64 { return m.Xid }), column(marks, func(m *Mark) int64 { return m.Seq })}
}

// ReadMarks returns the first page of the events at the marks.
func (s *Store) ReadMarks(ctx context.Context, shard Shard, marks []Mark) (Page, error) {
	return s.readPage(ctx, pageSQL(atMarks(3)), markArgs(shard, marks)...)
}

// The policy may have changed since the events were judged, and an archive can take long.
var deleteSQL = `
	WITH allowed AS (SELECT FROM inorder.policy WHERE event_retention <= $4::bigint * interval '1 microsecond' AND ($5::boolean OR NOT archive))
	DELETE FROM inorder.events WHERE ctid = ANY (ARRAY(SELECT e.ctid FROM ` + atMarks(1) + ` WHERE EXISTS (SELECT FROM allowed)))`

// Delete deletes the events at the marks, which expired under the given
// retention, unless the policy now keeps more or wants them archived.
func (s *Store) Delete(ctx context.Context, shard Shard, marks []Mark, retention time.Duration, archived bool) error {
	return s.Run(ctx, withoutFlush, pg.Exec(deleteSQL, append(markArgs(shard, marks), retention.Microseconds(), archived)...))
}
