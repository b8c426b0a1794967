package consumer_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

var errBoom = errors.New("boom")

// failing returns record, which also does misdeed for one event until healed.
func failing(id string, healed *atomic.Bool, misdeed func(context.Context, pgx.Tx) error) consumer.Handler {
	return func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		if e.ID != id || healed.Load() {
			return record(ctx, tx, e)
		}
		err := record(context.WithoutCancel(ctx), tx, e) // A slow machine must not get ahead of the misdeed.
		return cmp.Or(misdeed(ctx, tx), err)
	}
}

func boom(context.Context, pgx.Tx) error { return errBoom }

// heedless runs sql past any deadline, and reports success whatever happens.
func heedless(sql string) func(context.Context, pgx.Tx) error {
	return func(_ context.Context, tx pgx.Tx) error {
		_, _ = tx.Exec(ctx, sql)
		return nil
	}
}

func TestFailingHandlerHoldsOnlyItsAggregateAndIsRetried(t *testing.T) {
	for name, tc := range map[string]struct {
		misdeed func(context.Context, pgx.Tx) error
		says    string
	}{
		"error":               {boom, "boom"},
		"panic":               {func(context.Context, pgx.Tx) error { panic("oops") }, "panic: oops"},
		"goexit":              {func(context.Context, pgx.Tx) error { runtime.Goexit(); return nil }, "goroutine"},
		"nil after deadline":  {func(ctx context.Context, _ pgx.Tx) error { <-ctx.Done(); return nil }, "deadline"},
		"endless query":       {heedless(`SELECT pg_sleep(600)`), "deadline"},
		"swallowed SQL error": {heedless(`SELECT 1/0`), "failed SQL statement"},
		"deferred constraint": {heedless(`INSERT INTO once VALUES (1), (1)`), "once_n_key"},
		"own ROLLBACK":        {heedless(`ROLLBACK`), "ended the transaction"},
		"kills its session":   {heedless(`SELECT pg_terminate_backend(pg_backend_pid())`), "connection was lost"},
		"rows left open": {func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Query(ctx, `SELECT 1`) //nolint:sqlclosecheck // That is the misdeed.
			return err
		}, "left rows"},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.exec(`CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
			var healed atomic.Bool
			c := f.consumerOn(f.Pool, patient, failing("a2", &healed, tc.misdeed))
			in := f.feed(c)
			in.deliver(event("a", 1))
			if tc.says == "deadline" {
				c.SetTimeout(time.Second)
			}
			in.deliver(event("a", 2))
			c.SetTimeout(patient.Timeout)
			in.deliver(event("a", 3), event("b", 1))
			f.wantEffects("a", "a1")
			f.wantEffects("b", "b1")
			f.wantParked("a2 failed", "a3 gap")
			if p := f.parked()[0]; p.Attempts != 1 || !strings.Contains(p.LastError, tc.says) {
				t.Fatalf("parked after %d attempts with %q", p.Attempts, p.LastError)
			}

			healed.Store(true)
			retried, err := f.operator.Retry(ctx, "billing", order("a"))
			f.must(err)
			equal(t, "retried", 1, retried)
			f.awaitEffects("a", ids("a", 3)...)
			f.wantParked()
		})
	}
}

func TestHandlerThatIgnoresItsDeadlineNeverCommits(t *testing.T) {
	f := setUp(t)
	pool := f.pool(f.URL, func(c *pgxpool.Config) { c.MaxConns = 1 })
	g, late := newGate(t), make(chan error, 1)
	config := consumer.Config{Timeout: 2 * time.Second, RetryDelay: time.Hour}
	c := f.consumerOn(pool, config, failing("a1", new(atomic.Bool), func(_ context.Context, tx pgx.Tx) error {
		g.pass()
		_, err := tx.Exec(ctx, `SELECT 1`)
		late <- err
		return nil
	}))
	in := f.feed(c)
	in.deliver(event("a", 1))
	c.SetTimeout(patient.Timeout)
	in.deliver(event("b", 1))
	f.wantEffects("b", "b1")
	g.open()
	if <-late == nil {
		t.Error("the overdue handler could still use its transaction")
	}
	f.wantEffects("a")
	f.wantParked("a1 failed")
}

func TestHandlerCannotEndItsTransaction(t *testing.T) {
	f := setUp(t)
	var leaked pgx.Tx
	c := f.consumer(func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		leaked = tx
		f.must(pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error { return record(ctx, savepoint, e) }))
		if !errors.Is(tx.Commit(ctx), consumer.ErrManagedTx) || !errors.Is(tx.Rollback(ctx), consumer.ErrManagedTx) {
			t.Error("Commit or Rollback was not refused")
		}
		if e.Version == 2 {
			return errBoom
		}
		return nil
	})
	f.apply(c, event("a", 1))
	if err := c.Apply(ctx, event("a", 2)); !errors.Is(err, errBoom) || !errors.Is(err, consumer.ErrParked) {
		t.Fatalf("Apply returned %v", err)
	}
	f.wantEffects("a", "a1")
	if err := record(ctx, leaked, event("a", 9)); !errors.Is(err, pgx.ErrTxClosed) {
		t.Fatalf("using the transaction afterwards gave %v", err)
	}
}

func TestBackOffGrowsToItsCap(t *testing.T) {
	f := setUp(t)
	config := consumer.Config{RetryDelay: time.Hour, MaxRetryDelay: 4 * time.Hour}
	c := f.consumerOn(f.Pool, config, failing("a1", new(atomic.Bool), boom))
	for i, hours := range []float64{1, 2, 4, 4} {
		_ = c.Apply(ctx, event("a", 1))
		p := f.parked()[0]
		if wait := p.NextTry.Sub(p.Since).Hours(); p.Attempts != i+1 || wait < 0.7*hours || wait > 1.3*hours {
			t.Fatalf("after %d attempts the wait is %.1f hours, not about %.0f", p.Attempts, wait, hours)
		}
	}
}

func TestEventThatOneReplicaCannotHandleIsLeftForAnother(t *testing.T) {
	f := setUp(t)
	f.feed(f.consumer(failing("a1", new(atomic.Bool), boom))).deliver(event("a", 1), event("a", 2))
	testharness.Eventually(t, "many attempts", func() bool { return f.parked()[0].Attempts > 3 })
	f.feed(f.consumer(record))
	f.awaitEffects("a", "a1", "a2")
}

func TestAnyErrorTextIsStored(t *testing.T) {
	f := setUp(t)
	for i, text := range []string{"nul\x00", "bad\xff\xfe", "x" + strings.Repeat("é", 3000), strings.Repeat("5", 5<<20)} {
		id, healed := fmt.Sprint("order", i, "-"), new(atomic.Bool)
		c := f.consumer(failing(id+"1", healed, func(context.Context, pgx.Tx) error { return errors.New(text) }))
		if err := c.Apply(ctx, event(id, 1)); !errors.Is(err, consumer.ErrParked) {
			t.Fatalf("text %d was not parked: %.100v", i, err)
		}
		if stored := f.parked()[0].LastError; stored[:3] != text[:3] || len(stored) > 4000 || !utf8.ValidString(stored) {
			t.Errorf("text %d was stored as %.100q", i, stored)
		}
		healed.Store(true)
		f.apply(c, event(id, 2))
		f.wantEffects(id, ids(id, 2)...)
	}
}
