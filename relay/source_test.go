package relay

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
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
			scans = advance(scans, unread.take(scans, share, 1+random.IntN(25)), share).after.scans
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
	scans := advance([]scan{{shard: 1, spans: spans}, {shard: 2, spans: spans}}, page, store.PageRows).after.scans
	if scans[0].shard != 2 {
		t.Errorf("the turns are %v", scans)
	}
}

func TestReadingAheadDropsNoFailedPageAndNoNewShard(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	exec := func(sql string) {
		t.Helper()
		_, err := db.Pool.Exec(t.Context(), sql, pgx.QueryExecModeSimpleProtocol)
		check(err)
	}
	exec(`INSERT INTO events (hash, shard, aggregate_type, aggregate_id, version, id, event_type, size, payload)
		SELECT 0, (n > 9000)::int, 'order', n, 1, n, 'E', 0, '' FROM generate_series(1, 9010) n`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r, err := New(db.Pool, inordertest.NewBroker(), Config{Schema: db.Schema, MaxInFlight: 100_000})
	check(err)
	opened, err := r.start(ctx, db.Pool)
	check(err)
	tm := r.newSession(ctx, db.Pool, opened)
	beginning := store.Snapshot{Xmax: 1}
	tm.source.add(store.Position{Shard: 0, Snapshot: beginning})

	exec(`ALTER TABLE cursors RENAME TO away`)
	if tm.poll(ctx) == nil {
		t.Fatal("a page was admitted without its cursors")
	}
	exec(`ALTER TABLE away RENAME TO cursors`)
	check(tm.poll(ctx))
	tm.source.add(store.Position{Shard: 1, Snapshot: beginning})
	for tm.source.next != nil || !tm.source.passed(2) {
		tm.pacer.next = tm.pacer.last
		check(tm.poll(ctx))
	}
	if got := r.dispatcher.load().Ready; got != 9010 {
		t.Errorf("the window has %d events, want 9010", got)
	}
}

func TestTheStreamMovesPositionsOnlyAsFarAsItHasBeenRead(t *testing.T) {
	t.Parallel()
	var s source
	s.add(store.Position{Shard: 7})
	f := follower{leads: true}
	first, later := store.Checkpoint{Snapshot: store.Snapshot{Xmax: 10}, LSN: 100}, store.Checkpoint{Snapshot: store.Snapshot{Xmax: 20}, LSN: 200}
	if moved := len(f.advance(&s, first, 50)) + len(f.advance(&s, later, 99)); moved > 0 {
		t.Error("a position moved past commits that are still on their way")
	}
	if moved := f.advance(&s, later, 100); moved[7].Xmax != 10 {
		t.Errorf("moved to %v, want the first checkpoint", moved)
	}
}

func TestAFlushPublishesWhatHasCommitted(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	r, err := New(db.Pool, inordertest.NewBroker(), Config{Schema: db.Schema})
	if err != nil {
		t.Fatal(err)
	}
	ctx := t.Context()
	go r.dispatcher.run(ctx)
	// One aggregate has more than the source may queue.
	_, appendErr := db.Pool.Exec(ctx, `SELECT append('order', least(n, 20)::text, 'E', '') FROM generate_series(1, 120) n`)
	opened, err := r.start(ctx, db.Pool)
	if err := errors.Join(appendErr, err); err != nil {
		t.Fatal(err)
	}
	s := r.newSession(ctx, db.Pool, opened)
	var published int
	err = errors.Join(s.flush(ctx), s.settle(ctx), db.Pool.QueryRow(ctx, `SELECT sum(next_version - 1) FROM cursors`).Scan(&published))
	if err != nil || published != 120 {
		t.Errorf("%d were published: %v", published, err)
	}
}
