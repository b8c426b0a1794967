package relay

import (
	"context"

	"github.com/inorder/inorder/internal/scan"
	"github.com/inorder/inorder/internal/store"
)

// source polls for new events, and reads a page ahead while there is a backlog.
type source struct {
	scan.Scans
	// next, if set, is already reading on from where the scans stand.
	next <-chan reading
}

type positions = scan.Positions

// progress is how far a page took its source. It holds once the page is settled.
type progress struct {
	positions positions
	lsn       store.LSN
}

// reading is a page of events, and the source as it stands once they are offered.
type reading struct {
	rows  []*store.Row
	after source
	moved positions
	err   error
}

func (s *source) add(position store.Position) { *s = source{Scans: s.With(position)} }

// read returns the next page, and starts on the one after if there is a backlog.
// It returns the same events again until the source is replaced by the reading's.
func (s *source) read(ctx context.Context, db *store.Store) (r reading) {
	if s.next != nil {
		r, s.next = <-s.next, nil
	} else {
		r = readOn(ctx, db, s.Scans)
	}
	if r.after.Behind() {
		scans, next := r.after.Scans, make(chan reading, 1)
		r.after.next = next
		go func() { next <- readOn(ctx, db, scans) }()
	}
	return r
}

func readOn(ctx context.Context, db *store.Store, scans scan.Scans) reading {
	page, err := scans.Read(ctx, db, store.PageRows)
	return reading{rows: page.Rows, after: source{Scans: page.After}, moved: page.Moved, err: err}
}

// jump moves every scan to a snapshot whose events have come by another way.
func (s *source) jump(to store.Snapshot) positions {
	after, moved := s.Jump(to)
	*s = source{Scans: after}
	return moved
}
