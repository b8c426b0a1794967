package relay_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
)

// Any open snapshot in the database holds moves back, so these tests have a server each.

// awaitMoved waits until every event has moved. All must be published, and older than MoveAfter.
func (f *fixture) awaitMoved() {
	f.t.Helper()
	f.awaitSQL(`WITH hurried AS (UPDATE shards SET moved_at = '2000-01-01') SELECT NOT EXISTS (SELECT FROM events)`)
}

// awaitSweep waits until every shard has been moved and then swept, from start to end.
func (f *fixture) awaitSweep() {
	f.t.Helper()
	for range 2 { // The first may have been under way.
		f.exec(`UPDATE shards SET moved_at = '2000-01-01'`)
		f.awaitSQL(`SELECT min(moved_at) > '2000-01-01' FROM shards`)
	}
	for range 2 { // The first may have been under way.
		f.exec(`UPDATE shards SET swept_at = '2000-01-01'`)
		f.awaitSQL(`SELECT min(swept_at) > '2000-01-01' FROM shards`)
	}
}

func TestNumberingContinuesAfterTheSweep(t *testing.T) {
	f, _ := newServerFixture(t)
	f.appendMany("order", 1, 2500) // more than one page of a move
	f.appendIn(f.Pool, "gap", 2)
	f.start(relay.Config{Retention: time.Second})
	f.awaitSQL(`SELECT array_agg(aggregate_id) = '{gap}' FROM retained_events`)
	f.append("0")
	f.awaitVersions("0", upTo(2501)...)
}

func TestRetentionRunsFromPublication(t *testing.T) {
	f, _ := newServerFixture(t)
	f.append("late")
	f.append("busy")
	f.exec(`UPDATE events SET created_at = now() - interval '30 days' WHERE aggregate_id = 'late'`)
	stop := f.start(relay.Config{MoveAfter: never})
	f.drain()
	stop()

	// Eight days pass for the other aggregate, which then gets a new event.
	f.exec(`UPDATE events SET created_at = created_at - interval '8 days' WHERE aggregate_id = 'busy'`)
	f.start(relay.Config{MoveAfter: brief})
	f.append("busy")
	f.awaitVersions("busy", 1, 2)
	f.awaitMoved()
	f.awaitSweep()
	if !f.holds(`SELECT array_agg(aggregate_id || version ORDER BY aggregate_id) = '{busy2,late1}' FROM retained_events`) {
		t.Error("the sweep should take the old event of the busy aggregate, and no other")
	}
}

func TestTheSweepSparesWhatAnOldSnapshotCannotSee(t *testing.T) {
	f, _ := newServerFixture(t)
	f.start(relay.Config{Retention: time.Second})
	old, err := f.Pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	f.check(err)
	_, err = old.Exec(t.Context(), `SELECT 1`)
	f.check(err)

	f.append("a")
	f.drain()
	f.awaitSweep()
	if _, err := old.Exec(t.Context(), `SELECT append('order', 'a', 'E', '')`); err == nil {
		t.Error("the old snapshot appended version 1 again, under the cursor, where it is lost")
	}
	f.check(old.Rollback(t.Context()))
	f.awaitSQL(`SELECT count(*) = 0 FROM retained_events`)
}

func TestEventsAreArchivedBeforeTheyAreDeleted(t *testing.T) {
	f, _ := newServerFixture(t)
	f.exec(`SELECT append('order', 'a', 'E', repeat('x', 900000)::bytea) FROM generate_series(1, 12)`)
	var (
		mu       sync.Mutex
		failures int
		archived = map[int64]int{}
	)
	f.start(relay.Config{Retention: time.Second, Archive: func(_ context.Context, events []outbox.Event) error {
		mu.Lock()
		defer mu.Unlock()
		if failures++; failures <= 2 {
			return errors.New("archive is down")
		}
		for _, e := range events {
			archived[e.Version] = len(e.Payload)
		}
		return nil
	}})
	f.awaitSQL(`SELECT count(*) = 0 FROM retained_events`)
	mu.Lock()
	defer mu.Unlock()
	for _, version := range upTo(12) {
		if archived[version] != 900000 {
			t.Errorf("version %d was archived with %d bytes", version, archived[version])
		}
	}
}

func TestReconciliationPublishesStrayEvents(t *testing.T) {
	f := newFixture(t)
	f.appendMany("order", 50, 2)
	f.exec(`UPDATE positions SET snapshot = pg_current_snapshot(), writer = DEFAULT`) // as if they had been read
	f.start(relay.Config{ReconcileEvery: brief})
	f.drain()
}

func TestReconciliationWakesADeadLetterThatAFormerOwnerGotThrough(t *testing.T) {
	f := newFixture(t)
	f.broker.react(func(context.Context, outbox.Event) error { return publish.ErrRefused })
	f.appendMany("order", 1, 2)
	stop := f.start(relay.Config{MaxAttempts: 1})
	f.awaitSQL(`SELECT count(*) = 1 FROM holds WHERE reason = 'dead_letter'`)
	stop()
	f.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version) VALUES ('order', '0', 2)`)
	f.broker.react(nil)
	f.start(relay.Config{ReconcileEvery: brief})
	f.awaitVersions("0", 2)
}

func TestAnArchiveThatHangsOrPanicsStopsOnlyTheSweep(t *testing.T) {
	for trouble, fail := range map[string]func(end <-chan struct{}){
		"deadline": func(end <-chan struct{}) { <-end },
		"boom":     func(<-chan struct{}) { panic("boom") },
	} {
		t.Run(trouble, func(t *testing.T) {
			f, _ := newServerFixture(t)
			end := make(chan struct{})
			defer close(end)
			var mended atomic.Bool
			f.append("a")
			stop := f.start(relay.Config{
				Retention: time.Second, ReconcileEvery: brief, ArchiveTimeout: brief,
				Archive: func(context.Context, []outbox.Event) error {
					if !mended.Load() {
						fail(end)
					}
					return nil
				},
			})
			f.awaitProblem("relay_sweep", trouble)
			mended.Store(true)
			f.awaitSQL(`SELECT count(*) = 0 FROM retained_events`)
			f.awaitHealthy()
			stop()
		})
	}
}

func TestACallOfArchiveHoldsUpNeitherReconciliationNorTheStop(t *testing.T) {
	f, _ := newServerFixture(t)
	called, end := make(chan struct{}), make(chan struct{})
	defer close(end)
	f.append("a")
	stop := f.start(relay.Config{Retention: time.Second, ReconcileEvery: brief, ArchiveTimeout: never, Archive: func(context.Context, []outbox.Event) error {
		close(called)
		<-end
		return nil
	}})
	testharness.Receive(t, called)
	f.exec(`UPDATE shards SET reconciled_at = '2000-01-01'`)
	f.awaitSQL(`SELECT min(reconciled_at) > '2000-01-01' FROM shards`)
	stop()
	if !f.holds(`SELECT count(*) = 1 FROM retained_events`) {
		t.Error("the event was deleted")
	}
}

func TestEventsMoveWhileWritersAndTwoRelaysCarryOn(t *testing.T) {
	withEachSource(t, func(f *fixture, _ *localpg.Server) {
		for range 2 {
			f.start(relay.Config{MoveAfter: 100 * time.Millisecond})
		}
		rounds := 0
		for ; rounds < 10 || !f.holds(`SELECT coalesce(max(number), 0) > 100 FROM blocks`); rounds++ {
			f.appendMany("order", 50, 2)
			f.exec(`SELECT append('order', n::text, 'E', '', event_id => $1::integer || '/' || n) FROM generate_series(0, 49) n`, rounds/2)
			f.awaitSQL(`SELECT NOT EXISTS (SELECT FROM pending_events)`)
		}
		f.drain()
		f.awaitSQL(`SELECT count(*) = 0 FROM events`)
		f.wantRetained(100*rounds + 50*((rounds+1)/2))
		f.awaitHealthy()
	})
}

func TestParticipantsRepliesAreSweptAfterTheSagaRetention(t *testing.T) {
	f := newFixture(t)
	f.exec(`INSERT INTO saga_replies SELECT now() - interval '8 days', n, '{}' FROM generate_series(1, 2500) n`)
	f.exec(`INSERT INTO saga_replies VALUES (now() - interval '6 days', 'recent', '{}')`)
	f.start(relay.Config{Retention: relay.Forever})
	f.awaitSQL(`SELECT array_agg(id) = '{recent}' FROM saga_replies`)
}
