package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// The bounds of a page. The row that crosses PageBytes is included, so that an
// event of any size can be read.
const (
	PageRows  = 4096
	PageBytes = 4 << 20
)

// Row is a stored event.
type Row struct {
	outbox.Event
	Mark    Mark
	Size    int
	Skipped bool
	// Request is the index of the span, range or mark that asked for the row.
	Request int
}

// Outgoing returns what is published for the row: its event, or a marker.
func (r *Row) Outgoing() *outbox.Event {
	if r.Skipped {
		r.Type, r.Payload, r.Headers = outbox.Skipped, nil, nil
	}
	return &r.Event
}

// Page is the answer to a list of requests, in their order.
type Page struct {
	Rows []*Row
	// Full means that a bound cut the answer short after the last row.
	Full bool
}

// pageSQL bounds the rows of a FROM clause, which numbers its requests as r.n
// and calls their events e. Payloads past the bound are never detoasted.
func pageSQL(from string) string {
	return fmt.Sprintf(`
		SELECT n - 1, xid, seq, size, skipped, aggregate_type, aggregate_id, version, id, event_type, created_at, headers, payload
		FROM (SELECT r.n, e.*, sum(e.size) OVER (ROWS UNBOUNDED PRECEDING) AS total FROM %s LIMIT %d) page
		WHERE total - size < %d`, from, PageRows, PageBytes)
}

func (s *Store) readPage(ctx context.Context, sql string, args ...any) (Page, error) {
	var (
		page  Page
		bytes int
		row   Row
		xid   uint64
	)
	dest := []any{
		&row.Request, &xid, &row.Mark.Seq, &row.Size, &row.Skipped, &row.Aggregate.Type, &row.Aggregate.ID,
		&row.Version, &row.ID, &row.Type, &row.CreatedAt, &row.Headers, &row.Payload,
	}
	err := s.Run(ctx, pg.Exec(sql, args...).Each(func(rows pgx.Rows) error {
		row = Row{}
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		row.Mark.Xid = int64(xid) //nolint:gosec // Transaction ids do not reach 2^63.
		bytes += row.Size
		page.Rows = append(page.Rows, new(row))
		return nil
	}))
	page.Full = len(page.Rows) == PageRows || bytes >= PageBytes
	return page, err
}

// Each span is an index scan of its own. Joined by OR, they would be a filter.
var readSpansSQL = pageSQL(fmt.Sprintf(`
	unnest($1::smallint[], $2::bigint[], $3::bigint[], $4::bigint[]) WITH ORDINALITY r(shard, xid, seq, until, n),
	LATERAL (SELECT * FROM inorder.events
	         WHERE shard = r.shard AND (xid, seq) > (r.xid::text::xid8, r.seq) AND xid < r.until::text::xid8
	         ORDER BY xid, seq LIMIT %d) e`, PageRows))

// ReadSpans returns the first page of the spans' events.
func (s *Store) ReadSpans(ctx context.Context, spans []Span) (Page, error) {
	return s.readPage(ctx, readSpansSQL,
		column(spans, func(s *Span) Shard { return s.Shard }),
		column(spans, func(s *Span) int64 { return s.After.Xid }),
		column(spans, func(s *Span) int64 { return s.After.Seq }),
		column(spans, func(s *Span) int64 { return s.Until }))
}

// Range is some versions of an aggregate, both ends included.
type Range struct {
	Aggregate     outbox.Aggregate
	From, Through int64
}

var readRangesSQL = pageSQL(`
	unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[]) WITH ORDINALITY r(type, id, first, last, n),
	LATERAL (SELECT * FROM inorder.events
	         WHERE hash = inorder.aggregate_hash(r.type, r.id) AND aggregate_type = r.type AND aggregate_id = r.id
	           AND version BETWEEN r.first AND r.last
	         ORDER BY version OFFSET 0) e`)

// ReadRanges returns the first page of the ranges' events, each range in version order.
func (s *Store) ReadRanges(ctx context.Context, ranges []Range) (Page, error) {
	return s.readPage(ctx, readRangesSQL,
		column(ranges, func(r *Range) string { return r.Aggregate.Type }),
		column(ranges, func(r *Range) string { return r.Aggregate.ID }),
		column(ranges, func(r *Range) int64 { return r.From }),
		column(ranges, func(r *Range) int64 { return r.Through }))
}
