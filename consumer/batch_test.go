package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// deliverBacklog has versions 1 to 3 of orders a to e, and a duplicate, pile up
// behind one busy worker, and waits until all are acked.
func (f *fixture) deliverBacklog(config consumer.Config, h consumer.BatchHandler, middleware ...message.HandlerMiddleware) {
	config.Concurrency, config.RetryDelay = 1, time.Hour
	c, g := f.consumerOn(f.Pool, config, nil), newGate(f.t)
	c.HandleBatch("order", "", h)
	c.Handle("order", "Blocker", g.holding("blocker1"))
	in := f.feed(c, middleware...)

	blocker := event("blocker", 1)
	blocker.Type = "Blocker"
	sent := in.send(blocker)
	for _, version := range []int64{2, 1, 3} {
		for _, id := range "edcba" {
			sent = append(sent, in.send(event(string(id), version))...)
		}
	}
	sent = append(sent, in.send(event("b", 2), blocker)...)
	g.open()
	awaitAcks(f.t, sent...)
}

func TestBatchesAreBoundedAndInOrder(t *testing.T) {
	f := setUp(t)
	f.forbidParking()
	var largest int
	f.deliverBacklog(consumer.Config{MaxBatch: 7, Timeout: time.Minute}, func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
		largest = max(largest, len(events))
		if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > time.Minute {
			t.Errorf("a batch's deadline is %v, which is not within the Timeout", deadline)
		}
		return each(record)(ctx, tx, events)
	})
	equal(t, "largest batch", 7, largest)
	for _, id := range "abcde" {
		f.wantEffects(string(id), ids(string(id), 3)...)
	}
}

type timeUpKey struct{}

// untilTimeUp stands in for a deadline that only overrun reaches, however slow the machine is.
func untilTimeUp(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		ctx, timeUp := context.WithCancel(msg.Context())
		defer timeUp()
		msg.SetContext(context.WithValue(ctx, timeUpKey{}, timeUp))
		return next(msg)
	}
}

func overrun(ctx context.Context, _ pgx.Tx) error {
	ctx.Value(timeUpKey{}).(context.CancelFunc)()
	<-ctx.Done()
	return ctx.Err()
}

func TestFailingEventIsIsolatedFromItsBatch(t *testing.T) {
	for name, misdeed := range map[string]func(context.Context, pgx.Tx) error{
		"error":               boom,
		"deferred constraint": heedless(`INSERT INTO once VALUES (1), (1)`),
		"overrun":             overrun,
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.exec(`CREATE TABLE once (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
			f.deliverBacklog(consumer.Config{}, each(failing("c2", new(atomic.Bool), misdeed)), untilTimeUp)
			for _, id := range "abde" {
				f.wantEffects(string(id), ids(string(id), 3)...)
			}
			f.wantEffects("c", "c1")
			f.wantParked("c2 failed", "c3 gap")
		})
	}
}

func TestBatchSurvivesMiddlewareThatAdmitsOneMessageAtATime(t *testing.T) {
	f := setUp(t)
	turn := make(chan struct{}, 1)
	f.deliverBacklog(consumer.Config{}, each(record), func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			turn <- struct{}{}
			defer func() { <-turn }()
			return next(msg)
		}
	})
	for _, id := range "abcde" {
		f.awaitEffects(string(id), ids(string(id), 3)...)
	}
}

func TestOverlappingBatchesOnTwoReplicasTakeEffectOnce(t *testing.T) {
	f := setUp(t)
	var sent []*message.Message
	var replicas []*feed
	for range 2 {
		c := f.consumerOn(f.Pool, consumer.Config{Concurrency: 2}, nil)
		c.HandleBatch("order", "", each(record))
		replicas = append(replicas, f.feed(c))
	}
	const orders = 400
	for i := range orders {
		sent = append(sent, replicas[0].send(event(fmt.Sprint(i, "-"), 1))...)
		sent = append(sent, replicas[1].send(event(fmt.Sprint(orders-1-i, "-"), 1))...)
	}
	awaitAcks(t, sent...)
	var effects, distinct int
	f.must(f.Pool.QueryRow(ctx, `SELECT count(*), count(DISTINCT id) FROM effects`).Scan(&effects, &distinct))
	equal(t, "effects, and distinct ones", []int{orders, orders}, []int{effects, distinct})
}

func TestHandlersThatShareCommitsStayInOrderAndFailAlone(t *testing.T) {
	f := setUp(t)
	const orders = 200
	var mu sync.Mutex
	transactions := map[string]bool{}
	counting := func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		var xid string
		err := tx.QueryRow(ctx, `SELECT pg_current_xact_id()::text`).Scan(&xid)
		mu.Lock()
		transactions[xid] = true
		mu.Unlock()
		return errors.Join(err, failing("a7-2", new(atomic.Bool), boom)(ctx, tx, e))
	}
	g := newGate(t)
	c := f.consumerOn(f.Pool, consumer.Config{ShareCommits: true, Concurrency: 1, RetryDelay: time.Hour}, counting)
	c.Handle("order", "Refunded", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		g.pass()
		e.ID += " refunded"
		return record(ctx, tx, e)
	})
	in := f.feed(c)
	sent := in.send(refund("first", 1))
	for _, first := range firsts("a", orders) {
		id := first.Aggregate.ID
		sent = append(sent, in.send(first, event(id, 2), refund(id, 3))...)
	}
	g.open()
	awaitAcks(t, sent...)

	f.wantEffects("a9-", "a9-1", "a9-2", "a9-3 refunded")
	f.wantParked("a7-2 failed", "a7-3 gap")
	equal(t, "effects", 1+3*orders-2, f.count("effects"))
	if len(transactions) >= 2*orders {
		t.Errorf("%d events took %d transactions", 2*orders, len(transactions))
	}
}

func TestRepairedEventsShareTransactionsAsABacklogDoes(t *testing.T) {
	f := setUp(t)
	const orders, versions = 300, 4
	var handOvers []pg.Statement
	for i := range orders * versions {
		handOvers = append(handOvers, store.HandOver("billing", new(event(fmt.Sprint(i/versions, "-"), int64(i%versions+1)))))
	}
	f.must(pg.DB{Pool: f.Pool, Schema: pg.Schema(f.Schema)}.Run(ctx, handOvers...))
	c := f.consumer(nil)
	c.HandleBatch("order", "", each(record))
	f.feed(c)
	f.awaitCount("parked", 0)
	for i := range orders {
		f.wantEffects(fmt.Sprint(i, "-"), ids(fmt.Sprint(i, "-"), versions)...)
	}
	if n := f.count(`(SELECT DISTINCT xmin::text FROM effects) transactions`); n > orders {
		t.Errorf("%d events took %d transactions", orders*versions, n)
	}
}
