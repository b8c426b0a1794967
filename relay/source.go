package relay

import (
	"context"
	"slices"

	"github.com/inorder/inorder/internal/store"
)

// source finds new events by comparing snapshots. It only says where to look:
// it may offer an event twice, or out of version order.
type source struct {
	// scans are in the order of their turns.
	scans []*scan
}

// scan is the reading of one shard.
type scan struct {
	shard store.Shard
	// Everything that position sees has been offered; spans lead on to target.
	position, target store.Snapshot
	spans            []store.Span
	// found means that the position passes events. Other moves are not worth saving.
	found bool
}

// positions are shards' new positions, which hold once the events offered up
// to now are settled.
type positions = map[store.Shard]store.Snapshot

func (s *source) add(position store.Position) {
	s.scans = append(s.scans, &scan{shard: position.Shard, position: position.Snapshot})
}

// read returns the next page. It returns the same events again until the page
// is passed to advance.
func (s *source) read(ctx context.Context, db *store.Store) (store.Page, error) {
	// A scan keeps its target until it gets there, so that pages cannot miss rows.
	if slices.ContainsFunc(s.scans, func(sc *scan) bool { return len(sc.spans) == 0 }) {
		now, err := db.Snapshot(ctx)
		if err != nil {
			return store.Page{}, err
		}
		for _, sc := range s.scans {
			if len(sc.spans) == 0 {
				sc.target, sc.spans = now, sc.position.SpansTo(now, sc.shard)
			}
		}
	}
	var spans []store.Span
	for _, sc := range s.scans {
		spans = append(spans, sc.spans...)
	}
	if len(spans) == 0 {
		return store.Page{}, nil
	}
	return db.ReadSpans(ctx, spans)
}

// advance moves past the page that read returned.
func (s *source) advance(page store.Page) positions {
	moved := positions{}
	rows, request := page.Rows, 0
	for i, sc := range s.scans {
		for len(sc.spans) > 0 {
			for ; len(rows) > 0 && rows[0].Request == request; rows = rows[1:] {
				sc.spans[0].After, sc.found = rows[0].Mark, true
			}
			if page.Full && len(rows) == 0 {
				// Keep what was done, in case of a crash, and let the next shard go first.
				if xid := sc.spans[0].After.Xid; xid > sc.position.Xmax {
					sc.position = sc.target.Below(xid)
					moved[sc.shard] = sc.position
				}
				s.scans = slices.Concat(s.scans[i+1:], s.scans[:i+1])
				return moved
			}
			sc.spans = sc.spans[1:]
			request++
		}
		sc.position = sc.target
		if sc.found {
			moved[sc.shard], sc.found = sc.position, false
		}
	}
	return moved
}

// passed reports whether every transaction below xid has been read.
func (s *source) passed(xid int64) bool {
	return !slices.ContainsFunc(s.scans, func(sc *scan) bool { return sc.position.Xmin() < xid })
}

// jump moves every scan to a snapshot whose events have come by another way.
func (s *source) jump(to store.Snapshot) positions {
	moved := positions{}
	for _, sc := range s.scans {
		*sc, moved[sc.shard] = scan{shard: sc.shard, position: to}, to
	}
	return moved
}
