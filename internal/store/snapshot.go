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
	err := s.Run(ctx, ReadSnapshot(&now))
	return now, err
}

// ReadSnapshot reads the database's current snapshot.
func ReadSnapshot(now *Snapshot) pg.Statement {
	return pg.Exec(`SELECT pg_current_snapshot()::text`).Into(now)
}

// LSN is a place in the WAL.
type LSN uint64

// Checkpoint is a snapshot, and a place that all the commits which it sees lie before.
type Checkpoint struct {
	Snapshot Snapshot
	LSN      LSN
}

// Checkpoint returns the current one.
func (s *Store) Checkpoint(ctx context.Context) (Checkpoint, error) {
	var now Checkpoint
	err := s.Run(ctx, pg.Exec(`SELECT pg_current_snapshot()::text, (pg_current_wal_insert_lsn() - '0/0')::bigint`).
		Into(&now.Snapshot, &now.LSN))
	return now, err
}

// NextTransaction returns an id above that of every transaction so far.
func (s *Store) NextTransaction(ctx context.Context) (xid int64, err error) {
	err = s.Run(ctx, pg.Exec(`SELECT pg_current_xact_id()::text::bigint`).Into(&xid))
	return xid, err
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
		if _, stillOpen := slices.BinarySearch(later.Open, xid); !stillOpen && xid < later.Xmax {
			add(xid, xid+1)
		}
	}
	add(s.Xmax, later.Xmax)
	return spans
}

// Xmin returns the lowest id that had not ended.
func (s Snapshot) Xmin() int64 {
	if len(s.Open) > 0 {
		return s.Open[0]
	}
	return s.Xmax
}

// Sees reports whether a recent transaction had ended, given the low half of its id.
func (s Snapshot) Sees(xid uint32) bool {
	full := s.Xmax + int64(int32(xid-uint32(s.Xmax))) //nolint:gosec // The counter is meant to wrap.
	_, open := slices.BinarySearch(s.Open, full)
	return full < s.Xmax && !open
}

// Below returns the snapshot that sees what s sees below xid.
func (s Snapshot) Below(xid int64) Snapshot {
	open, _ := slices.BinarySearch(s.Open, xid)
	return Snapshot{Xmax: xid, Open: s.Open[:open]}
}

// String returns PostgreSQL's text form, xmin:xmax:open,open.
func (s Snapshot) String() string {
	open := column(s.Open, func(xid *int64) string { return strconv.FormatInt(*xid, 10) })
	return fmt.Sprintf("%d:%d:%s", s.Xmin(), s.Xmax, strings.Join(open, ","))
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
		// Searching the open ones rests on this, and so does the order of reading.
		if open := len(xids) - 2; xid < 0 || open >= 0 && xid >= xids[1] || open > 0 && xid <= xids[len(xids)-1] {
			return fmt.Errorf("snapshot %q: transaction %d is out of place", text, xid)
		}
		xids = append(xids, xid)
	}
	if len(xids) < 2 {
		return fmt.Errorf("%v is not a snapshot", src)
	}
	*s = Snapshot{Xmax: xids[1], Open: xids[2:]}
	return nil
}
