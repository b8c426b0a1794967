package consumer_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
)

func onConn(sql string) func(pgx.Tx) {
	return func(tx pgx.Tx) { _, _ = tx.Conn().Exec(ctx, sql) }
}

func TestHandlersOwnCommitOrRollbackLeavesNothingAndItsEventIsRetried(t *testing.T) {
	f := setUp(t)
	endings := map[string]func(pgx.Tx){
		"Exec":     func(tx pgx.Tx) { _, _ = tx.Exec(ctx, `COMMIT`) },
		"script":   func(tx pgx.Tx) { _, _ = tx.Exec(ctx, `BEGIN; SELECT 1; END; BEGIN`) },
		"rollback": func(tx pgx.Tx) { _, _ = tx.Exec(ctx, `ROLLBACK AND CHAIN`) },
		"QueryRow": func(tx pgx.Tx) { _ = tx.QueryRow(ctx, `commit`).Scan() },
		"Query": func(tx pgx.Tx) {
			rows, _ := tx.Query(ctx, `commit`)
			rows.Close()
		},
		"Prepare": func(tx pgx.Tx) {
			if _, err := tx.Prepare(ctx, "finish", `commit`); err == nil {
				_, _ = tx.Exec(ctx, "finish")
			}
		},
		"batch": func(tx pgx.Tx) {
			_ = tx.SendBatch(ctx, &pgx.Batch{QueuedQueries: []*pgx.QueuedQuery{{SQL: `commit`}}}).Close()
		},
		"Conn":          onConn(`COMMIT`),
		"Conn rollback": onConn(`ROLLBACK AND CHAIN`),
		"Conn's own Tx": func(tx pgx.Tx) { _ = pgx.BeginFunc(ctx, tx.Conn(), func(pgx.Tx) error { return nil }) },
		"Conn's own Tx rolled back, and a write": func(tx pgx.Tx) {
			_ = pgx.BeginFunc(ctx, tx.Conn(), func(pgx.Tx) error { return errBoom })
			_ = record(ctx, tx, event("later", 1))
		},
		"Conn after a savepoint": func(tx pgx.Tx) {
			_ = pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error { savepoint.Conn(); return errBoom })
			onConn(`COMMIT`)(tx)
		},
	}
	outcomes := map[string]func() error{"nil": func() error { return nil }, "error": func() error { return errBoom }, "panic": func() error { panic("oops") }}
	var misdeed func(pgx.Tx) error
	c := f.consumer(func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		return errors.Join(record(ctx, tx, e), misdeed(tx))
	})
	for how, end := range endings {
		for then, outcome := range outcomes {
			e := event(how+", then "+then, 1)
			misdeed = func(tx pgx.Tx) error { end(tx); return outcome() }
			if err := c.Apply(ctx, e); !errors.Is(err, consumer.ErrParked) {
				t.Fatalf("%s: Apply returned %v", e.Aggregate.ID, err)
			}
			f.wantEffects(e.Aggregate.ID)
			misdeed = func(tx pgx.Tx) error { onConn(`SELECT 1`)(tx); return nil }
			f.apply(c, e)
			f.wantEffects(e.Aggregate.ID, e.ID)
		}
	}
	f.wantEffects("later")
	equal(t, "records set aside", 0, f.count(`set_aside`))
}

func TestHandlerThatCommitsAndOverrunsLeavesNothing(t *testing.T) {
	f := setUp(t)
	g := newGate(t)
	c := f.consumerOn(f.Pool, consumer.Config{Timeout: time.Second}, failing("a1", new(atomic.Bool), func(_ context.Context, tx pgx.Tx) error {
		onConn(`COMMIT`)(tx)
		g.pass()
		return nil
	}))
	equal(t, "parked", true, errors.Is(c.Apply(ctx, event("a", 1)), consumer.ErrParked))
	f.wantEffects("a")
	f.wantParked("a1 failed")
}

func TestEventWhoseHandlerCommitsBehindTheGuardIsSetAside(t *testing.T) {
	f := setUp(t)
	f.feed(f.consumer(failing("a1", new(atomic.Bool), func(ctx context.Context, tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `SELECT 1`)
		rows.Close()
		_, _ = rows.Conn().Exec(ctx, `COMMIT`)
		panic("oops")
	}))).deliver(event("a", 1))
	equal(t, "records set aside", 1, f.count(`set_aside WHERE uuid = 'a1' AND reason LIKE '%ended the transaction%'`))
}
