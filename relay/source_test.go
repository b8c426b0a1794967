package relay

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/store"
)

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
	for tm.source.next != nil || !tm.source.Passed(2) {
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
