package consumer_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

func (f *fixture) poolOf(size int32) *pgxpool.Pool {
	return f.pool(f.URL, func(c *pgxpool.Config) { c.MaxConns = size })
}

// firsts returns version 1 of n orders whose ids start with prefix.
func firsts(prefix string, n int) (events []outbox.Event) {
	for i := range n {
		events = append(events, event(fmt.Sprint(prefix, i, "-"), 1))
	}
	return events
}

// hanging is record, held up at g for orders whose ids start with "hang".
func hanging(g *gate, hung *atomic.Int64) consumer.Handler {
	return func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		if strings.HasPrefix(e.ID, "hang") {
			hung.Add(1)
			g.pass()
		}
		return record(ctx, tx, e)
	}
}

var patient = consumer.Config{Timeout: time.Hour, RetryDelay: time.Hour}

func TestHandlersMayAlsoQueryThePool(t *testing.T) {
	for _, size := range []int32{1, 2, 4} {
		t.Run(fmt.Sprint("of ", size), func(t *testing.T) {
			f := setUp(t)
			pool := f.poolOf(size)
			var sent []*message.Message
			for _, name := range []string{"billing", "shipping"} {
				config := patient
				config.Name = name
				sent = append(sent, f.feed(f.consumerOn(pool, config, func(ctx context.Context, _ pgx.Tx, _ outbox.Event) error {
					return pool.Ping(ctx)
				})).send(firsts("a", 50)...)...)
			}
			awaitAcks(t, sent...)
			f.wantParked()
		})
	}
}

func TestHangingHandlersStarveNeitherTheApplicationNorAnotherConsumer(t *testing.T) {
	f := setUp(t)
	pool := f.poolOf(4)
	g, hung := newGate(t), new(atomic.Int64)
	slow := f.consumerOn(pool, patient, hanging(g, hung))
	f.feed(slow).send(firsts("hang", 10)...)
	defer g.open()
	testharness.Eventually(t, "every place to hang", func() bool { return hung.Load() == 4 })

	f.must(pool.Ping(ctx))
	f.feed(f.consumerOn(pool, consumer.Config{Name: "shipping"}, record)).deliver(event("a", 1))
	f.wantEffects("a", "a1")

	testharness.Eventually(t, "the stall to be reported", func() (stalled bool) {
		f.must(f.Pool.QueryRow(ctx, `SELECT count(stalled_since) = 1 FROM consumer_replicas WHERE consumer = 'billing'`).Scan(&stalled))
		return stalled
	})
	if err := slow.Health(); err == nil || !strings.Contains(err.Error(), "hanging") {
		t.Errorf("Health returned %v", err)
	}
	g.open()
	testharness.Eventually(t, "health", func() bool { return slow.Health() == nil })
}

func TestApplicationThatHoldsTheWholePoolDoesNotStopAConsumer(t *testing.T) {
	f := setUp(t)
	pool := f.poolOf(4)
	in := f.feed(f.consumerOn(pool, patient, record))
	for range 4 {
		conn, err := pool.Acquire(ctx)
		f.must(err)
		defer conn.Release()
	}
	awaitAcks(t, in.send(firsts("a", 20)...)...)
	in.deliver(event("b", 2), event("b", 1))
	f.awaitEffects("b", "b1", "b2")
}

func TestTenHangingAggregatesHoldUpNoOthersInAPoolOfSixteen(t *testing.T) {
	f := setUp(t)
	g := newGate(t)
	in := f.feed(f.consumerOn(f.poolOf(16), patient, hanging(g, new(atomic.Int64))))
	defer g.open()
	in.send(firsts("hang", 10)...)
	awaitAcks(t, in.send(firsts("a", 300)...)...)
}

func TestRetryDoesNotWaitBehindABacklog(t *testing.T) {
	f := setUp(t)
	var healed, retried atomic.Bool
	var ahead atomic.Int64
	const backlog = 3000
	in := f.feed(f.consumerOn(f.Pool, consumer.Config{Concurrency: 2, RetryDelay: time.Hour}, func(_ context.Context, _ pgx.Tx, e outbox.Event) error {
		switch {
		case e.ID == "a1" && !healed.Load():
			return errBoom
		case e.ID == "a2":
			retried.Store(true)
		case !retried.Load(): // The backlog would outlast the test's patience.
			ahead.Add(1)
			time.Sleep(100 * time.Millisecond)
		}
		return nil
	}))
	in.deliver(event("a", 1), event("a", 2))
	in.send(firsts("b", backlog)...)
	healed.Store(true)
	_, err := f.operator.Retry(ctx, "billing", order("a"))
	f.must(err)
	testharness.Eventually(t, "the retry and its successor", retried.Load)
	if ahead.Load() >= backlog {
		t.Fatal("the whole backlog went first")
	}
}

func TestWaitForAConnectionIsNotTheHandlersTime(t *testing.T) {
	f := setUp(t)
	f.forbidParking()
	g := newGate(t)
	config := patient
	config.Concurrency = 1
	var handled []string
	c := f.consumerOn(f.Pool, config, func(_ context.Context, _ pgx.Tx, e outbox.Event) error { // With no query, it needs no time.
		g.pass()
		handled = append(handled, e.ID)
		return nil
	})
	expired := newGate(t)
	in := f.feed(c, func(next message.HandlerFunc) message.HandlerFunc {
		limited := middleware.Timeout(2 * time.Second)(func(msg *message.Message) ([]*message.Message, error) {
			context.AfterFunc(msg.Context(), expired.arrive)
			return next(msg)
		})
		return func(msg *message.Message) ([]*message.Message, error) {
			if msg.UUID == "b1" {
				return limited(msg)
			}
			return next(msg)
		}
	})
	sent := in.send(event("a", 1))
	testharness.Receive(t, g.reached)
	sent = append(sent, in.send(event("b", 1))...)
	testharness.Receive(t, expired.reached)
	g.open()
	awaitAcks(t, sent...)
	equal(t, "handled", []string{"a1", "b1"}, handled)
	equal(t, "cursors moved", 2, f.count(`consumer_cursors WHERE next_version = 2`))
}
