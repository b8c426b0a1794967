package outbox_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// race runs n transactions, each on its own connection, that all take their
// snapshot before any does its work. It returns their errors.
func (f fixture) race(n int, level pgx.TxIsoLevel, work func(i int, tx pgx.Tx) error) []error {
	var started, done sync.WaitGroup
	started.Add(n)
	errs := make([]error, n)
	for i := range n {
		done.Go(func() {
			ctx := f.t.Context()
			arrive := sync.OnceFunc(started.Done)
			defer arrive()
			conn, err := pgx.Connect(ctx, f.URL)
			if err != nil {
				errs[i] = err
				return
			}
			defer conn.Close(ctx)
			errs[i] = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: level}, func(tx pgx.Tx) error {
				if _, err := tx.Exec(ctx, `SELECT 1`); err != nil {
					return err
				}
				arrive()
				started.Wait()
				return work(i, tx)
			})
		})
	}
	done.Wait()
	return errs
}

func TestWritersRacingForANewAggregateLeaveNoHole(t *testing.T) {
	f := newFixture(t)
	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable} {
		for _, version := range []int64{0, 1} {
			event := atVersion(order(fmt.Sprint(level, version)), version)
			var want []int64
			for _, err := range f.race(20, level, func(_ int, tx pgx.Tx) error {
				_, err := f.box.Append(t.Context(), tx, event)
				return err
			}) {
				switch {
				case err == nil:
					want = append(want, int64(len(want)+1))
				case version > 0 && errors.Is(err, outbox.ErrVersionConflict):
				case level != pgx.ReadCommitted && pg.Code(err) == pgerrcode.SerializationFailure:
				default:
					t.Errorf("%s, version %d: a loser got %v", level, version, err)
				}
			}
			got := value[[]int64](t, f.Pool, `SELECT array_agg(version ORDER BY version) FROM events WHERE aggregate_id = '`+event.Aggregate.ID+`'`)
			if diff := cmp.Diff(want, got); diff != "" || len(got) == 0 {
				t.Errorf("%s, version %d: stored versions (-successes +stored):\n%s", level, version, diff)
			}
		}
	}
}

func TestConcurrentRetriesOfOneEventStoreItOnce(t *testing.T) {
	f := newFixture(t)
	for round := range 5 {
		event := with(order("1"), func(e *outbox.Event) { e.ID = fmt.Sprint("request-", round) })
		err := errors.Join(f.race(10, pgx.ReadCommitted, func(_ int, tx pgx.Tx) error {
			version, err := f.box.Append(t.Context(), tx, event)
			if err == nil && version != int64(round+1) {
				return fmt.Errorf("got version %d, want %d", version, round+1)
			}
			return err
		})...)
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestAppendAllInOppositeOrdersDoesNotDeadlock(t *testing.T) {
	f := newFixture(t)
	err := errors.Join(f.race(6, pgx.ReadCommitted, func(i int, tx pgx.Tx) error {
		var events []outbox.Event
		for n := range 300 {
			events = append(events, order(fmt.Sprint(n)))
		}
		if i%2 == 1 {
			slices.Reverse(events)
		}
		_, err := f.box.AppendAll(t.Context(), tx, events...)
		return err
	})...)
	if err != nil {
		t.Fatal(err)
	}
}

// SERIALIZABLE locks whole index pages. Without the hash, each three here would share one.
func TestSerializableAppendsToNeighbouringIDsRarelyConflict(t *testing.T) {
	f := newFixture(t)
	f.exec(`SELECT append('order', to_char(n, 'FM000000'), 'E', '') FROM generate_series(1, 20000) n`)
	const rounds = 50
	failed := 0
	for round := range rounds {
		txs := []pgx.Tx{f.begin(pgx.Serializable), f.begin(pgx.Serializable), f.begin(pgx.Serializable)}
		var err error
		for i, tx := range txs {
			_, appendErr := f.box.Append(t.Context(), tx, order(fmt.Sprintf("%06d", 20001+3*round+i)))
			err = errors.Join(err, appendErr)
		}
		for _, tx := range slices.Backward(txs) { // The order in which a chain of three fails.
			err = errors.Join(err, tx.Commit(t.Context()))
		}
		if err != nil {
			failed++
		}
	}
	if failed > rounds/10 {
		t.Errorf("unrelated appends conflicted in %d of %d rounds", failed, rounds)
	}
}

func TestRetriesThatGiveVersionsInOppositeOrdersDoNotDeadlock(t *testing.T) {
	f := newFixture(t)
	err := errors.Join(f.race(6, pgx.ReadCommitted, func(i int, tx pgx.Tx) error {
		var events []outbox.Event
		for n := range int64(300) {
			events = append(events, with(atVersion(order("1"), n+1), func(e *outbox.Event) { e.ID = fmt.Sprint(n) }))
		}
		if i%2 == 1 {
			slices.Reverse(events)
		}
		_, err := f.box.AppendAll(t.Context(), tx, events...)
		return err
	})...)
	if err != nil {
		t.Fatal(err)
	}
}
