package store

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/inorder/inorder/internal/pg"
)

// Snapshot is a pg_snapshot: it sees the transactions below Xmax that are not Open.
type Snapshot struct {
	Xmax int64
	Open []int64 // ascending
}

// Mark is a place in the order in which a shard's events are read.
type Mark struct{ Xid, Seq int64 }

// Span is a shard's events after a mark, in transactions below Until.
type Span struct {
	Shard Shard
	After Mark
	Until int64
}

// Snapshot returns the database's current snapshot.
func (s *Store) Snapshot(ctx context.Context) (Snapshot, error) {
	var now Snapshot
	err := s.Run(ctx, pg.Exec(`SELECT pg_current_snapshot()::text`).Into(&now))
	return now, err
}

// SpansTo returns, in ascending order, spans that cover what the later
// snapshot sees and s does not. An open transaction thus delays only itself.
func (s Snapshot) SpansTo(later Snapshot, shard Shard) []Span {
	var spans []Span
	add := func(from, until int64) {
		if last := len(spans) - 1; last >= 0 && spans[last].Until == from {
			spans[last].Until = until
		} else if from < until {
			spans = append(spans, Span{Shard: shard, After: Mark{Xid: from}, Until: until})
		}
	}
	for _, xid := range s.Open {
		if _, stillOpen := slices.BinarySearch(later.Open, xid); !stillOpen {
			add(xid, xid+1)
		}
	}
	add(s.Xmax, later.Xmax)
	return spans
}

// Below returns the snapshot that sees what s sees below xid.
func (s Snapshot) Below(xid int64) Snapshot {
	open, _ := slices.BinarySearch(s.Open, xid)
	return Snapshot{Xmax: xid, Open: s.Open[:open]}
}

// String returns PostgreSQL's text form, xmin:xmax:open,open.
func (s Snapshot) String() string {
	xmin := s.Xmax
	if len(s.Open) > 0 {
		xmin = s.Open[0]
	}
	open := column(s.Open, func(xid *int64) string { return strconv.FormatInt(*xid, 10) })
	return fmt.Sprintf("%d:%d:%s", xmin, s.Xmax, strings.Join(open, ","))
}

// Scan reads PostgreSQL's text form.
func (s *Snapshot) Scan(src any) error {
	text, _ := src.(string)
	var xids []int64
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ':' || r == ',' }) {
		xid, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return fmt.Errorf("snapshot %q: %w", text, err)
		}
		xids = append(xids, xid)
	}
	if len(xids) < 2 {
		return fmt.Errorf("%v is not a snapshot", src)
	}
	*s = Snapshot{Xmax: xids[1], Open: xids[2:]}
	return nil
}
