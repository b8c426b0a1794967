package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

// hangingRetry returns a consumer at which a2 fails once, and is then held up at g.
func (f *fixture) hangingRetry(g *gate) *consumer.Consumer {
	var failed atomic.Bool
	c := f.consumerOn(f.Pool, consumer.Config{Timeout: time.Hour}, nil)
	c.HandleBatch("order", "", each(failing("a2", new(atomic.Bool), func(context.Context, pgx.Tx) error {
		if !failed.Swap(true) {
			return errBoom
		}
		g.pass()
		return nil
	})))
	return c
}

func TestHangingRetryHoldsUpNoPartition(t *testing.T) {
	for _, where := range []string{"same replica", "another replica"} {
		t.Run(where, func(t *testing.T) {
			f := setUp(t)
			g := newGate(t)
			c := f.hangingRetry(g)
			in := f.feed(c)
			in.deliver(event("a", 1), event("a", 2))
			testharness.Receive(t, g.reached)
			if where == "another replica" {
				in = f.feed(c)
			}
			in.deliver(event("a", 3), event("b", 1), event("a", 2), event("a", 1))
			awaitAcks(t, in.send(event("a", 4), event("b", 2), event("a", 3), event("c", 1))...)
			f.wantEffects("a", "a1")
			f.wantEffects("b", "b1", "b2")

			g.open()
			f.awaitEffects("a", ids("a", 4)...)
			testharness.Eventually(t, "nothing parked", func() bool { return len(f.parked()) == 0 })
			f.wantEffects("a", ids("a", 4)...)
		})
	}
}

func TestEventParkedBehindARetryAndAppliedFromARedeliveryIsNoFork(t *testing.T) {
	f := setUp(t)
	g := newGate(t)
	in := f.feed(f.hangingRetry(g))
	in.deliver(event("a", 1), event("a", 2))
	testharness.Receive(t, g.reached)
	in.deliver(event("a", 3))
	f.exec(`UPDATE parked SET next_try = 'tomorrow'::timestamptz + interval '1 day' WHERE version = 3`)
	g.open()
	f.awaitEffects("a", "a1", "a2")
	in.deliver(event("a", 3), event("a", 4))

	f.exec(`UPDATE parked SET next_try = now()`)
	testharness.Eventually(t, "nothing parked", func() bool { return len(f.parked()) == 0 })
	f.wantEffects("a", ids("a", 4)...)
}

func TestHandlerKeepsItsSessionsLockTimeout(t *testing.T) {
	f := setUp(t)
	pool := f.pool(f.URL, func(c *pgxpool.Config) {
		c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, `SET lock_timeout = '7min'`)
			return err
		}
	})
	var got string
	f.apply(f.consumerOn(pool, noRetries, func(ctx context.Context, tx pgx.Tx, _ outbox.Event) error {
		return tx.QueryRow(ctx, `SHOW lock_timeout`).Scan(&got)
	}), event("a", 1))
	equal(t, "lock_timeout", "7min", got)
}

func TestRebalanceIsNoFailureOfTheHandler(t *testing.T) {
	f := setUp(t)
	g := newGate(t)
	in := f.feed(f.consumerOn(f.Pool, noRetries, g.holding("a1")))
	first := event("a", 1)
	msg := first.Message()
	owned, disown := context.WithCancel(ctx)
	msg.SetContext(owned)
	in.messages <- msg
	testharness.Receive(t, g.reached)
	disown()
	g.open()
	awaitAcks(t, msg)
	f.wantEffects("a", "a1")
	f.wantParked()
}

func TestRedeliveryOfAFailedEventWaitsOutItsBackOff(t *testing.T) {
	f := setUp(t)
	in := f.feed(f.consumerOn(f.Pool, noRetries, failing("a1", new(atomic.Bool), boom)))
	in.deliver(event("a", 1), event("a", 1), event("a", 2), event("a", 1))
	f.wantParked("a1 failed", "a2 gap")
	equal(t, "attempts", 1, f.parked()[0].Attempts)
}
