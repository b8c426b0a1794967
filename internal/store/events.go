package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// The bounds of a page. The row that crosses PageBytes is included, so that an
// event of any size can be read.
const (
	PageRows  = cursor.PageRows
	PageBytes = cursor.PageBytes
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

// smallEvent is the size up to which a full page of events is still a small read.
const smallEvent = 2 * PageBytes / PageRows

// pageSQL selects the rows of a FROM clause, which numbers its requests as r.n
// and calls their events e. It returns at most $1 rows, and leaves out the
// contents of those larger than $2. The clause's own parameters start at $3.
func pageSQL(from string) string {
	return `
		SELECT r.n - 1, e.xid, e.seq, size, skipped, aggregate_type, aggregate_id, version, e.id, event_type, created_at,
		       CASE WHEN size <= $2::bigint THEN headers END, CASE WHEN size <= $2::bigint THEN payload END
		FROM ` + from + ` LIMIT $1::bigint`
}

// readPage reads small events at once. If there are larger ones it reads again,
// now knowing how many fit: a running sum in SQL would double the cost of every row.
func (s *Store) readPage(ctx context.Context, sql string, args ...any) (Page, error) {
	limit, contentsUpTo := cmp.Or(int(s.rowsLately.Load()), PageRows), smallEvent
	for {
		rows, bytes, err := s.readRows(ctx, sql, append([]any{limit, contentsUpTo}, args...), PageBytes)
		if err != nil || len(rows) == 0 {
			return Page{}, err
		}
		largest := slices.MaxFunc(rows, func(a, b *Row) int { return a.Size - b.Size }).Size
		if largest > contentsUpTo {
			limit, contentsUpTo = len(rows), largest
			continue
		}
		s.rowsLately.Store(0)
		if bytes >= PageBytes {
			s.rowsLately.Store(int64(min(2*len(rows), PageRows)))
		}
		return Page{Rows: rows, Full: len(rows) == limit || bytes >= PageBytes}, nil
	}
}

// readRows keeps a query's rows until they reach enough bytes.
func (s *Store) readRows(ctx context.Context, sql string, args []any, enough int) (kept []*Row, bytes int, err error) {
	var (
		row Row
		xid uint64
	)
	dest := []any{
		&row.Request, &xid, &row.Mark.Seq, &row.Size, &row.Skipped, &row.Aggregate.Type, &row.Aggregate.ID,
		&row.Version, &row.ID, &row.Type, &row.CreatedAt, &row.Headers, &row.Payload,
	}
	err = s.Run(ctx, pg.Exec(sql, args...).Each(func(rows pgx.Rows) error {
		if bytes >= enough {
			return nil
		}
		row = Row{}
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		row.Mark.Xid = int64(xid) //nolint:gosec // Transaction ids do not reach 2^63.
		kept, bytes = append(kept, new(row)), bytes+row.Size
		return nil
	}))
	return kept, bytes, err
}

// inSpans is a FROM clause whose parameters, from the given number on, are spanArgs.
// Each span is an index scan of its own. Joined by OR, they would be a filter.
func inSpans(first int) string {
	return fmt.Sprintf(`
		unnest($%d::smallint[], $%d::bigint[], $%d::bigint[], $%d::bigint[]) WITH ORDINALITY r(shard, xid, seq, until, n),
		LATERAL (SELECT * FROM inorder.events
		         WHERE shard = r.shard AND (xid, seq) > (r.xid::text::xid8, r.seq) AND xid < r.until::text::xid8
		         ORDER BY xid, seq LIMIT $%d::bigint) e`, first, first+1, first+2, first+3, first+4)
}

func spanArgs(spans []Span, share int) []any {
	return []any{
		column(spans, func(s *Span) Shard { return s.Shard }),
		column(spans, func(s *Span) int64 { return s.After.Xid }),
		column(spans, func(s *Span) int64 { return s.After.Seq }),
		column(spans, func(s *Span) int64 { return s.Until }), share,
	}
}

var readSpansSQL = pageSQL(inSpans(3))

// ReadSpans returns the first page of the spans' events, with at most share from each.
func (s *Store) ReadSpans(ctx context.Context, spans []Span, share int) (Page, error) {
	if len(spans) == 0 {
		return Page{}, nil
	}
	return s.readPage(ctx, readSpansSQL, spanArgs(spans, share)...)
}

// CountAppended counts, up to limit, the events that now sees and since does not.
func CountAppended(since, now Snapshot, limit int, count *int64) pg.Statement {
	var spans []Span
	for shard := range Shard(Shards) {
		spans = append(spans, since.SpansTo(now, shard)...)
	}
	return pg.Exec(`SELECT count(*) FROM (SELECT FROM `+inSpans(1)+` LIMIT $5::bigint) e`, spanArgs(spans, limit)...).Into(count)
}

var readRangesSQL = pageSQL(`
	unnest($3::text[], $4::text[], $5::bigint[], $6::bigint[]) WITH ORDINALITY r(type, id, first, last, n),
	LATERAL (SELECT * FROM inorder.events
	         WHERE hash = inorder.aggregate_hash(r.type, r.id) AND aggregate_type = r.type AND aggregate_id = r.id
	           AND version BETWEEN r.first AND r.last
	         ORDER BY version OFFSET 0) e`)

// ReadRanges returns the first page of the ranges' hot events, each range in version order.
func (s *Store) ReadRanges(ctx context.Context, ranges []cursor.Range) (Page, error) {
	return s.readPage(ctx, readRangesSQL,
		column(ranges, func(r *cursor.Range) string { return r.Aggregate.Type }),
		column(ranges, func(r *cursor.Range) string { return r.Aggregate.ID }),
		column(ranges, func(r *cursor.Range) int64 { return r.From }),
		column(ranges, func(r *cursor.Range) int64 { return r.Through }))
}
