package outbox_test

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/outbox"
)

// awaitWaiter waits until a transaction waits for holder.
func (f fixture) awaitWaiter(holder pgx.Tx) {
	f.t.Helper()
	testharness.Eventually(f.t, "a writer to wait", func() bool {
		return value[int](f.t, f.Pool, fmt.Sprintf(`SELECT count(*) FROM pg_stat_activity WHERE %d = ANY (pg_blocking_pids(pid))`,
			holder.Conn().PgConn().PID())) > 0
	})
}

func TestWritersOfOneAggregateQueue(t *testing.T) {
	const writers, each = 50, 10
	// An append takes 2 scans of the key, and an attempt in vain 3. With an id, each begins with an attempt.
	for ids, mostScans := range map[string]int64{"generated": 3, "given": 10} {
		t.Run(ids, func(t *testing.T) {
			t.Parallel()
			db := inordertest.NewDBAt(t, testharness.Postgres(t, localpg.Options{}).URL()) // It takes half the connections.
			f := fixture{db, t, outbox.Outbox{Schema: db.Schema}}
			holder := f.begin("")
			value[int](t, holder, `SELECT append('order', '1', 'E', '')`)
			var scans atomic.Int64
			done := make(chan []error)
			go func() {
				done <- f.race(writers, pgx.ReadCommitted, func(i int, tx pgx.Tx) (err error) {
					const count = `SELECT pg_stat_get_xact_numscans('events_pkey'::regclass)`
					for n := 0; n < each && err == nil; n++ {
						event := order("1")
						if ids == "given" {
							event.ID = fmt.Sprint(i, "/", n)
						}
						var before, after int64
						var batch pgx.Batch
						batch.Queue(count).QueryRow(func(row pgx.Row) error { return row.Scan(&before) })
						err = f.box.Queue(&batch, event, nil)
						batch.Queue(count).QueryRow(func(row pgx.Row) error { return row.Scan(&after) })
						batch.Queue(`COMMIT AND CHAIN`)
						err = errors.Join(err, tx.SendBatch(t.Context(), &batch).Close())
						scans.Add(after - before)
					}
					return err
				})
			}()
			testharness.Eventually(t, "the writers to wait", func() bool {
				return value[int](t, f.Pool, `SELECT count(*) FROM pg_locks WHERE NOT granted`) == writers
			})
			if err := errors.Join(holder.Commit(t.Context()), errors.Join(<-done...)); err != nil {
				t.Fatal(err)
			}
			if t.Logf("%d appends took %d scans", writers*each, scans.Load()); scans.Load() > mostScans*writers*each {
				t.Errorf("that is over %d each", mostScans)
			}
		})
	}
}

// beginQueueing begins a transaction on a connection that has lost a race before, and so queues.
func (f fixture) beginQueueing() pgx.Tx {
	f.t.Helper()
	winner, loser, done := f.begin(""), f.begin(""), make(chan error)
	value[int](f.t, winner, `SELECT append('order', 'raced', 'E', '')`)
	go func() {
		_, err := loser.Exec(f.t.Context(), `SELECT append('order', 'raced', 'E', ''); COMMIT AND CHAIN`)
		done <- err
	}()
	f.awaitWaiter(winner)
	if err := errors.Join(winner.Commit(f.t.Context()), <-done); err != nil {
		f.t.Fatal(err)
	}
	return loser
}

func TestABigTransactionTakesOneLock(t *testing.T) {
	f := newFixture(t)
	tx := f.beginQueueing()
	value[int](t, tx, `SELECT count(append('order', n::text, 'E', '')) FROM generate_series(1, 2000) n`)
	if got := value[int](t, tx, `SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'`); got != 1 {
		t.Errorf("it holds %d advisory locks", got)
	}
}

func TestAWriterThatHoldsAnAggregateNeverQueuesBehindThoseWhoWaitForIt(t *testing.T) {
	f := newFixture(t)
	for id, opening := range map[string]string{
		"second":  `append('order', 'other', 'E', '') * append('order', 'second', 'E', '')`,
		"version": `append('order', 'version', 'E', '', 1)`,
		"id":      `append('order', 'id', 'E', '', event_id => 'id')`,
	} {
		holder, waiter, done := f.beginQueueing(), f.beginQueueing(), make(chan error)
		value[int](t, holder, `SELECT `+opening)
		go func() {
			_, err := f.box.Append(t.Context(), waiter, order(id))
			done <- errors.Join(err, waiter.Commit(t.Context()))
		}()
		f.awaitWaiter(holder)
		_, err := f.box.Append(t.Context(), holder, order(id))
		if err := errors.Join(err, holder.Commit(t.Context()), <-done); err != nil {
			t.Errorf("%s: %v", id, err)
		}
	}
}

func TestARetryThatStoresNothingHoldsNoOneUp(t *testing.T) {
	f := newFixture(t)
	once := with(order("1"), func(e *outbox.Event) { e.ID = "request" })
	f.wantVersion(once, 1)
	retry := f.beginQueueing()
	if _, err := f.box.Append(t.Context(), retry, once); err != nil {
		t.Fatal(err)
	}
	value[int](t, f.beginQueueing(), `SELECT append('order', '1', 'E', '') FROM set_config('lock_timeout', '1s', true)`)
}

func TestGeneratedIDsAreUUIDsThatRiseWithTime(t *testing.T) {
	f := newFixture(t)
	f.exec(`SELECT append('order', '1', 'E', '', nullif(n % 2, 0) * n), pg_sleep(0.002) FROM generate_series(1, 10) n`)
	shape, previous := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`), ""
	for _, id := range value[[]string](t, f.Pool, `SELECT array_agg(id ORDER BY version) FROM events`) {
		ms, _ := strconv.ParseInt(strings.Replace(id[:13], "-", "", 1), 16, 64)
		if !shape.MatchString(id) || id <= previous || time.Since(time.UnixMilli(ms)).Abs() > time.Hour {
			t.Errorf("%s follows %s", id, previous)
		}
		previous = id
	}
}

func TestAnAppendUnderHiddenEventsFailsAndSaysWhy(t *testing.T) {
	f := newFixture(t)
	f.wantVersion(order("1"), 1)
	tx, role := f.begin(""), pgx.Identifier{f.Schema + "_writer"}.Sanitize()
	_, err := tx.Exec(t.Context(), fmt.Sprintf(`CREATE ROLE %[1]s; GRANT USAGE ON SCHEMA %[2]s TO %[1]s; GRANT SELECT, INSERT ON events, cursors TO %[1]s;
		ALTER TABLE events ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON events USING (event_type = 'Mine'); SET LOCAL ROLE %[1]s;
		SELECT append('order', '1', 'Mine', '')`, role, pgx.Identifier{f.Schema}.Sanitize()))
	if err == nil || !strings.Contains(err.Error(), "row-level security hides") {
		t.Errorf("got %v", err)
	}
}
