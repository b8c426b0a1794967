package scan

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/inorder/inorder/internal/store"
)

// table stands in for the event table: each shard's unread marks, in order.
type table map[store.Shard][]store.Mark

// take answers as [store.Store.ReadSpans] does, and removes what it returns.
func (tb table) take(scans []scan, share, limit int) (page store.Page) {
	request := 0
	for _, sc := range scans {
		for _, span := range sc.spans {
			taken := 0
			tb[sc.shard] = slices.DeleteFunc(tb[sc.shard], func(mark store.Mark) bool {
				after := mark.Xid > span.After.Xid || mark.Xid == span.After.Xid && mark.Seq > span.After.Seq
				if !after || mark.Xid >= span.Until || taken == share || len(page.Rows) == limit {
					return false
				}
				taken++
				page.Rows = append(page.Rows, &store.Row{Mark: mark, Request: request})
				return true
			})
			request++
		}
	}
	page.Full = len(page.Rows) == limit
	return page
}

func TestNoPositionPassesAnUnreadEventWhereverPagesAreCut(t *testing.T) {
	t.Parallel()
	from, to := store.Snapshot{Xmax: 10, Open: []int64{3, 5, 7, 9}}, store.Snapshot{Xmax: 16, Open: []int64{5, 12}}
	for seed := range uint64(2000) {
		random, unread := rand.New(rand.NewPCG(seed, 0)), table{}
		var scans []scan
		for shard := range store.Shard(3) {
			scans = append(scans, scan{shard: shard, position: from, target: to, spans: from.SpansTo(to, shard)})
			for _, xid := range []int64{3, 7, 9, 10, 11, 13, 14, 15} {
				for seq := range random.Int64N(6) {
					unread[shard] = append(unread[shard], store.Mark{Xid: xid, Seq: seq + 1})
				}
			}
		}
		for slices.ContainsFunc(scans, scan.behind) {
			share := 1 + random.IntN(5)
			scans = advance(scans, unread.take(scans, share, 1+random.IntN(25)), share).After
			for _, sc := range scans {
				if slices.ContainsFunc(unread[sc.shard], func(m store.Mark) bool { return sc.position.Sees(uint32(m.Xid)) }) {
					t.Fatalf("seed %d: position %v passes one of %v", seed, sc.position, unread[sc.shard])
				}
			}
		}
	}
}

func TestAShardThatFillsAPageGoesLastNextTime(t *testing.T) {
	t.Parallel()
	spans := []store.Span{{Until: 9}}
	page := store.Page{Rows: []*store.Row{{Mark: store.Mark{Xid: 5, Seq: 1}}}, Full: true}
	scans := advance([]scan{{shard: 1, spans: spans}, {shard: 2, spans: spans}}, page, store.PageRows).After
	if scans[0].shard != 2 {
		t.Errorf("the turns are %v", scans)
	}
}
