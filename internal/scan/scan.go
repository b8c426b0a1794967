// Package scan finds new events by comparing snapshots. It only says where to
// look: it may offer an event twice, or out of version order.
package scan

import (
	"context"
	"slices"

	"github.com/inorder/inorder/internal/store"
)

// Database is what scans read: a [store.Store], or the simulation's model.
type Database interface {
	Snapshot(ctx context.Context) (store.Snapshot, error)
	ReadSpans(ctx context.Context, spans []store.Span, share int) (store.Page, error)
}

// Scans are in the order of their turns. No method changes them.
type Scans []scan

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

// Positions are shards' new positions, which hold once the events offered up to now are settled.
type Positions = map[store.Shard]store.Snapshot

// Page is some events, and the scans as they stand once those are offered.
type Page struct {
	Rows  []*store.Row
	After Scans
	Moved Positions
}

// With adds a shard.
func (scans Scans) With(position store.Position) Scans {
	return append(slices.Clip(scans), scan{shard: position.Shard, position: position.Snapshot})
}

// Read reads the page that follows the scans. The shards that are behind share pageRows.
func (scans Scans) Read(ctx context.Context, db Database, pageRows int) (Page, error) {
	scans = slices.Clone(scans)
	// Shards that the last page left behind go on abreast, with a share for each span.
	// Their events lie side by side in the table, which is then read once, not once a shard.
	behind := 0
	for _, sc := range scans {
		if sc.behind() {
			behind++
		}
	}
	share := pageRows / max(behind, 1)

	// A scan keeps its target until it gets there, so that pages cannot miss rows.
	if behind < len(scans) {
		now, err := db.Snapshot(ctx)
		if err != nil {
			return Page{}, err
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
		return Page{}, err
	}
	return advance(scans, page, share), nil
}

// advance moves the scans past the page that was read for their spans.
func advance(scans Scans, page store.Page, share int) Page {
	moved := Positions{}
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
	return Page{Rows: page.Rows, Moved: moved, After: slices.Concat(scans[reached:], scans[:reached])}
}

// Behind reports whether the last page left events unread.
func (scans Scans) Behind() bool { return slices.ContainsFunc(scans, scan.behind) }

// Passed reports whether every transaction below xid has been read.
func (scans Scans) Passed(xid int64) bool {
	return !slices.ContainsFunc(scans, func(sc scan) bool { return sc.position.Xmin() < xid })
}

// Reached reports whether everything that the snapshot sees has been read.
func (scans Scans) Reached(snapshot store.Snapshot) bool {
	return !slices.ContainsFunc(scans, func(sc scan) bool { return len(sc.position.SpansTo(snapshot, sc.shard)) > 0 })
}

// Jump moves every scan to a snapshot whose events have come by another way.
func (scans Scans) Jump(to store.Snapshot) (after Scans, moved Positions) {
	moved = Positions{}
	for _, sc := range scans {
		after, moved[sc.shard] = append(after, scan{shard: sc.shard, position: to}), to
	}
	return after, moved
}
