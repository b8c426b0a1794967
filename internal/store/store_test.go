package store_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var order1 = outbox.Aggregate{Type: "order", ID: "1"}

var check = testharness.NoError

func openStore(t *testing.T) (*inordertest.DB, *store.Store) {
	t.Helper()
	t.Parallel()
	db := inordertest.NewDB(t)
	s, err := store.Open(t.Context(), db.Pool, pg.Schema(db.Schema))
	check(t, err)
	return db, s
}

func wantState(t *testing.T, s *store.Store, next int64, hold cursor.Hold) {
	t.Helper()
	got, err := s.States(t.Context(), []outbox.Aggregate{order1})
	check(t, err)
	if diff := cmp.Diff([]cursor.State{{Aggregate: order1, Cursor: cursor.Cursor{Next: next}, Hold: hold}}, got); diff != "" {
		t.Fatalf("state (-want +got):\n%s", diff)
	}
}

func advanceTo(aggregate outbox.Aggregate, next int64) cursor.Advance {
	return cursor.Advance{Aggregate: aggregate, Cursor: cursor.Cursor{Next: next}, Oldest: time.Now()}
}

func save(t *testing.T, s *store.Store, changes cursor.Changes) error {
	t.Helper()
	return s.Save(t.Context(), changes, store.Positions{})
}

func raise(version int64, hold cursor.Hold) cursor.Changes {
	return cursor.Changes{Raises: []cursor.Raise{{Aggregate: order1, Version: version, Hold: hold}}}
}

func TestCursorsOnlyRise(t *testing.T) {
	_, s := openStore(t)
	for _, next := range []int64{3, 9, 5} {
		check(t, save(t, s, cursor.Changes{Advances: []cursor.Advance{advanceTo(order1, next)}}))
	}
	wantState(t, s, 9, cursor.Hold{Reason: cursor.Behind})
}

func TestADeadLetterThatGotThroughIsWokenEvenAheadOfThePosition(t *testing.T) {
	db, s := openStore(t)
	walk := store.Reconciliation{Position: store.Position{Snapshot: store.Snapshot{Xmax: 1}}}
	_, err := db.Pool.Exec(t.Context(), `SELECT append('order', '1', 'E', '') FROM generate_series(1, 2)`)
	check(t, err)
	check(t, db.Pool.QueryRow(t.Context(), `SELECT min(shard) FROM events`).Scan(&walk.Position.Shard))
	check(t, save(t, s, raise(1, cursor.Hold{Through: 2, Reason: cursor.DeadLetter})))
	check(t, save(t, s, cursor.Changes{Advances: []cursor.Advance{advanceTo(order1, 2)}}))

	check(t, s.Reconcile(t.Context(), &walk))
	due, err := s.DueHolds(t.Context(), []store.Shard{walk.Position.Shard}, false, 10)
	if check(t, err); len(due) != 1 {
		t.Errorf("the holds that are due are %+v, want the one", due)
	}
}

func TestCursorsWronglyThoughtNewAreStillSaved(t *testing.T) {
	db, s := openStore(t)
	check(t, save(t, s, cursor.Changes{Advances: []cursor.Advance{advanceTo(order1, 2)}}))
	for _, aggregateType := range []string{"order", "invoice"} { // Only among the orders has one a cursor.
		changes := cursor.Changes{Advances: []cursor.Advance{advanceTo(outbox.Aggregate{Type: aggregateType, ID: "other"}, 3)}}
		for id := range 500 {
			advance := advanceTo(outbox.Aggregate{Type: aggregateType, ID: fmt.Sprint(id)}, 3)
			advance.First = true
			changes.Advances = append(changes.Advances, advance)
		}
		check(t, save(t, s, changes))
	}
	var saved int
	check(t, db.Pool.QueryRow(t.Context(), `SELECT count(*) FROM cursors WHERE next_version = 3`).Scan(&saved))
	if saved != 2*501 {
		t.Errorf("%d cursors were saved, want %d", saved, 2*501)
	}
}

func TestAHoldKeepsItsTroubleUntilTheVersionMoves(t *testing.T) {
	_, s := openStore(t)
	dead := cursor.Hold{Through: 4, Reason: cursor.DeadLetter, Attempts: 5, LastError: "too large"}
	check(t, save(t, s, raise(2, dead)))
	check(t, save(t, s, raise(2, cursor.Hold{Through: 7, Reason: cursor.Behind})))
	check(t, save(t, s, raise(1, cursor.Hold{Through: 1, Reason: cursor.Unavailable}))) // from a stale relay
	dead.Through = 7
	wantState(t, s, 1, dead)

	check(t, save(t, s, raise(3, cursor.Hold{Through: 4, Reason: cursor.Behind})))
	wantState(t, s, 1, cursor.Hold{Through: 7, Reason: cursor.Behind})
}

func TestAHoldThatIsBeingRaisedIsNotReleased(t *testing.T) {
	db, s := openStore(t)
	check(t, save(t, s, raise(1, cursor.Hold{Through: 4, Reason: cursor.Behind})))
	other, err := db.Pool.Begin(t.Context())
	check(t, err)
	_, err = other.Exec(t.Context(), `UPDATE holds SET through = 9`)
	check(t, err)

	passed := []cursor.Advance{advanceTo(order1, 5)}
	check(t, save(t, s, cursor.Changes{Advances: passed, Releases: passed}))
	check(t, other.Commit(t.Context()))
	check(t, save(t, s, cursor.Changes{Releases: passed}))
	wantState(t, s, 5, cursor.Hold{Through: 9, Reason: cursor.Behind})

	check(t, save(t, s, cursor.Changes{Releases: []cursor.Advance{advanceTo(order1, 10)}}))
	wantState(t, s, 5, cursor.Hold{Reason: cursor.Behind})
}

func TestRelaysSavingTheSameAggregatesDoNotDeadlock(t *testing.T) {
	_, s := openStore(t)
	var relays errgroup.Group
	for range 3 {
		relays.Go(func() error {
			for round := range int64(5) {
				var changes cursor.Changes
				for _, id := range rand.Perm(2000) {
					changes.Advances = append(changes.Advances, advanceTo(outbox.Aggregate{Type: "order", ID: fmt.Sprint(id)}, round+2))
				}
				if err := save(t, s, changes); err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(t, relays.Wait())
}

func TestShardsAreSharedEvenlyAmongAbleReplicas(t *testing.T) {
	_, s := openStore(t)
	// share lets each replica renew and shed a few times, and returns how many shards each ends with.
	share := func(stalled map[string]bool, replicas ...string) (counts []int) {
		var owned []store.Shard
		for range 3 {
			counts, owned = nil, nil
			for _, replica := range replicas {
				lease, err := s.Renew(t.Context(), store.Replica{ID: replica, Stalled: stalled[replica]}, time.Hour)
				check(t, err)
				check(t, s.Release(t.Context(), replica, lease.Shards[min(lease.Quota, len(lease.Shards)):]))
				counts, owned = append(counts, len(lease.Shards)), append(owned, lease.Shards...)
			}
		}
		if slices.Sort(owned); len(slices.Compact(owned)) != store.Shards {
			t.Errorf("owned shards: %v", owned)
		}
		return counts
	}
	got := [][]int{
		share(nil, "a"),
		share(nil, "a", "b", "c"),
		share(map[string]bool{"b": true}, "a", "b", "c"),
		share(map[string]bool{"a": true, "b": true, "c": true}, "a", "b", "c"),
	}
	check(t, s.Leave(t.Context(), "a"))
	_, err := s.Renew(t.Context(), store.Replica{ID: "b"}, -time.Second) // Its lease has run out.
	check(t, err)
	got = append(got, share(nil, "c"))
	if diff := cmp.Diff([][]int{{32}, {11, 11, 10}, {16, 0, 16}, {11, 11, 10}, {32}}, got); diff != "" {
		t.Errorf("shards per replica (-want +got):\n%s", diff)
	}
}

func TestSpansCoverWhatBecameVisible(t *testing.T) {
	t.Parallel()
	var before, after store.Snapshot
	check(t, before.Scan("10:20:10,12,13,19"))
	check(t, after.Scan("10:25:10,22"))
	want := []store.Span{{Shard: 3, After: store.Mark{Xid: 12}, Until: 14}, {Shard: 3, After: store.Mark{Xid: 19}, Until: 25}}
	if diff := cmp.Diff(want, before.SpansTo(after, 3)); diff != "" {
		t.Errorf("spans (-want +got):\n%s", diff)
	}
	if got := after.Below(21).String(); got != "10:21:10" {
		t.Errorf("below 21: %s", got)
	}
}

func TestAFirstFailureDoesNotQueueBehindOldOnes(t *testing.T) {
	db, s := openStore(t)
	_, err := db.Pool.Exec(t.Context(), `
		INSERT INTO holds (shard, aggregate_type, aggregate_id, through, version, reason, outages, next_try)
		SELECT 0, 'order', n, 1, 1, 'unavailable', n, now() - n * interval '1 s' FROM generate_series(1, 100) n WHERE n NOT IN (2, 3)`)
	check(t, err)
	for troubledToo, want := range map[bool][]string{false: nil, true: {"1", "100", "99"}} {
		due, err := s.DueHolds(t.Context(), []store.Shard{0}, troubledToo, 2)
		check(t, err)
		var got []string
		for _, state := range due {
			got = append(got, state.Aggregate.ID)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("due holds: %v, want %v", got, want)
		}
	}
}
