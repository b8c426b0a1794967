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
	scans []scan
	// next, if set, is already reading on from where the scans stand.
	next <-chan reading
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

func (sc scan) behind() bool { return len(sc.spans) > 0 }

// positions are shards' new positions, which hold once the events offered up
// to now are settled.
type positions = map[store.Shard]store.Snapshot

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

func (s *source) add(position store.Position) {
	*s = source{scans: append(slices.Clip(s.scans), scan{shard: position.Shard, position: position.Snapshot})}
}

// read returns the next page, and starts on the one after if there is a backlog.
// It returns the same events again until the source is replaced by the reading's.
func (s *source) read(ctx context.Context, db *store.Store) (r reading) {
	if s.next != nil {
		r, s.next = <-s.next, nil
	} else {
		r = readOn(ctx, db, s.scans)
	}
	if r.after.behind() {
		scans, next := r.after.scans, make(chan reading, 1)
		r.after.next = next
		go func() { next <- readOn(ctx, db, scans) }()
	}
	return r
}

// readOn reads the page that follows the scans, and leaves them as they are.
func readOn(ctx context.Context, db *store.Store, scans []scan) reading {
	scans = slices.Clone(scans)
	// Shards that the last page left behind go on abreast, with a share for each span.
	// Their events lie side by side in the table, which is then read once, not once a shard.
	behind := 0
	for _, sc := range scans {
		if sc.behind() {
			behind++
		}
	}
	share := store.PageRows / max(behind, 1)

	// A scan keeps its target until it gets there, so that pages cannot miss rows.
	if behind < len(scans) {
		now, err := db.Snapshot(ctx)
		if err != nil {
			return reading{err: err}
		}
		for i, sc := range scans {
			if !sc.behind() {
				scans[i].target, scans[i].spans = now, sc.position.SpansTo(now, sc.shard)
			}
		}
	}
	var spans []store.Span
	for _, sc := range scans {
		spans = append(spans, sc.spans...)
	}
	page, err := db.ReadSpans(ctx, spans, share)
	if err != nil {
		return reading{err: err}
	}
	return advance(scans, page, share)
}

// advance moves the scans past the page that was read for their spans.
func advance(scans []scan, page store.Page, share int) reading {
	moved := positions{}
	rows, request := page.Rows, 0
	reached := 0 // scans that had their turn
	for ; reached < len(scans) && (!page.Full || len(rows) > 0); reached++ {
		sc := &scans[reached]
		var left []store.Span
		for _, span := range sc.spans {
			read := 0
			for ; len(rows) > 0 && rows[0].Request == request; rows = rows[1:] {
				span.After, sc.found = rows[0].Mark, true
				read++
			}
			if read == share || page.Full && len(rows) == 0 {
				left = append(left, span)
			}
			request++
		}
		// Even part of the way is worth keeping, in case of a crash.
		if sc.spans = left; !sc.behind() {
			sc.position = sc.target
		} else if xid := left[0].After.Xid; xid > sc.position.Xmax {
			sc.position = sc.target.Below(xid)
		}
		if sc.found {
			moved[sc.shard] = sc.position
			sc.found = sc.behind() // The position may yet have to pass what was found.
		}
	}
	return reading{rows: page.Rows, moved: moved, after: source{scans: slices.Concat(scans[reached:], scans[:reached])}}
}

// behind reports whether the last page left events unread.
func (s *source) behind() bool { return slices.ContainsFunc(s.scans, scan.behind) }

// passed reports whether every transaction below xid has been read.
func (s *source) passed(xid int64) bool {
	return !slices.ContainsFunc(s.scans, func(sc scan) bool { return sc.position.Xmin() < xid })
}

// reached reports whether everything that the snapshot sees has been read.
func (s *source) reached(snapshot store.Snapshot) bool {
	return !slices.ContainsFunc(s.scans, func(sc scan) bool { return len(sc.position.SpansTo(snapshot, sc.shard)) > 0 })
}

// jump moves every scan to a snapshot whose events have come by another way.
func (s *source) jump(to store.Snapshot) positions {
	moved, scans := positions{}, s.scans
	*s = source{}
	for _, sc := range scans {
		s.add(store.Position{Shard: sc.shard, Snapshot: to})
		moved[sc.shard] = to
	}
	return moved
}
