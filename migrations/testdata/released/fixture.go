package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/migrations/testdata/shop"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

// makeFixture leaves every kind of unfinished work, prints "ready", and waits to
// be dumped. Each aggregate and saga is named after the state that it is left in.
func makeFixture() {
	s.Trouble = trouble
	parts := must(s.Wire(saga.Config{Workers: 1}))
	go func() { check(parts.Engine.Run(ctx)) }()
	go func() { check(parts.Router.Run(ctx)) }()
	broker := must(kafka.NewPublisher(kafka.Config{Brokers: s.Brokers}))
	operator := must(admin.New(s.Connect("operator"), admin.Config{Actor: "fixture"}))
	sagas := parts.Engine.Client
	start := func(waits string, ids ...string) {
		for _, id := range ids {
			check(pgx.BeginFunc(ctx, s.Connect("saga_client"), func(tx pgx.Tx) error {
				_, err := s.Start(ctx, tx, sagas, id, waits)
				return err
			}))
		}
	}

	stop := runRelay(broker, 1)
	add("dead-letter", "1", "2")
	add("retried", "1", "2")
	add("skipped", "1", "2")
	await(`SELECT count(*) = 3 FROM inorder.dead_letters`)
	stop()

	stop = runRelay(broker, 1000)
	must(operator.Seed(ctx, admin.Seeding{Query: `SELECT 'order', 'seeded', 7`}))
	for _, order := range []string{"published", "unavailable", "refused", "lost", "failed"} {
		add(order, "1", "2")
	}
	addEvent(shop.Event("gap", "2"), 2, "")
	addEvent(shop.Event("given-id", "1"), 0, "published")
	add("shelved", "1")
	for _, order := range []string{"forked", "adopted"} {
		for _, e := range []struct {
			version      int64
			id, previous string
		}{{1, "1", ""}, {2, "2", order + "1"}, {2, "2'", order + "1"}, {3, "3'", order + "2'"}} {
			event := shop.Event(order, e.id)
			event.Version, event.ID, event.PreviousID, event.CreatedAt = e.version, order+e.id, e.previous, time.Now()
			check(broker.Publish("order", event.Message()))
		}
	}
	check(broker.Publish("order", message.NewMessage("foreign", []byte("not an event"))))

	start("", "completed", "refused", "local-failing", "reply-deferred", "reply-unsent", "call-failing",
		"each-deferred", "each-cancelled", "stuck-forward")
	start("approve", "waiting", "signal-unseen", "cancel-unseen", "compensated", "undo-deferred", "undo-failing", "stuck-undo", "signal-early")
	start("pack", "parallel")
	for _, id := range []string{"compensated", "undo-deferred", "undo-failing", "stuck-undo"} {
		check(shop.Approved.Send(ctx, sagas, id, false))
	}
	check(shop.Approved.Send(ctx, sagas, "signal-early", true))
	start("sleep", "sleeping")
	await(`SELECT count(*) = 4 FROM inorder.parked WHERE cause = 'fork'`)
	must(consumer.Operator{Pool: s.Connect("operator")}.ResolveFork(ctx, "billing", outbox.Aggregate{Type: "order", ID: "adopted"}))
	await(`SELECT count(*) = 5 FROM inorder.sagas WHERE status NOT IN ('running', 'compensating')`)
	await(`SELECT count(*) = 6 FROM public.deferred`)
	until(hung.Load)
	add("shelved", "2")
	await(`SELECT EXISTS (SELECT FROM inorder.parked WHERE shelved)`)
	check(s.Reply(ctx, parts.Stock, shop.Reserve, "sleeping"))
	await(`SELECT progress LIKE '%"step":"sleep"%' FROM inorder.sagas WHERE id = 'sleeping'`)
	stop()

	// From here on nothing is published.
	start("", "command-unsent")
	await(`SELECT progress LIKE '%"step":"reserve"%' FROM inorder.sagas WHERE id = 'command-unsent'`)
	check(s.Reply(ctx, parts.Stock, shop.Reserve, "reply-unsent"))
	must(operator.Retry(ctx, admin.HoldFilter{AggregateType: "order", AggregateID: "retried"}))
	must(operator.Skip(ctx, must(operator.Holds(ctx, admin.HoldFilter{AggregateType: "order", AggregateID: "skipped"}))[0], "too large"))
	add("published", "3")
	add("backlog", "1", "2", "3")
	addEvent(shop.Event("given-id", "2"), 0, "waiting")

	// A call is in flight, and then the only worker hangs.
	hangCall.Store(true)
	until(calling.Load)
	start("", "local-running")
	until(stepping.Load)
	start("", "new")
	check(shop.Approved.Send(ctx, sagas, "signal-unseen", true))
	check(sagas.Cancel(ctx, "cancel-unseen", "changed my mind"))
	fmt.Println("ready")
	time.Sleep(time.Hour)
}

var failedOnce, hung, hangCall, calling, stepping atomic.Bool

func trouble(subject, what string) error {
	hang := func(sign *atomic.Bool) {
		sign.Store(true)
		time.Sleep(time.Hour)
	}
	switch subject + ": " + what {
	case "order shelved: 1":
		if failedOnce.Swap(true) {
			hang(&hung)
		}
		return errors.New("out of order")
	case "saga call-failing: charge":
		if hangCall.Load() {
			hang(&calling)
		}
		return errors.New("out of order")
	case "saga local-running: price":
		hang(&stepping)
	case "order failed: 1", "order adopted: 2'", "saga local-failing: price", "saga signal-early: price",
		"saga stuck-forward: confirm", "saga undo-failing: refund", "saga stuck-undo: close":
		return errors.New("out of order")
	case "saga refused: reserve":
		return saga.Refuse("sold out")
	case "saga reply-deferred: reserve", "saga reply-unsent: reserve", "saga sleeping: reserve", "saga undo-deferred: release",
		"saga each-deferred: pick b", "saga each-cancelled: pick b":
		return saga.ReplyLater
	}
	return nil
}

// picky fails or loses some orders' events.
type picky struct{ message.Publisher }

func (p picky) Publish(topic string, messages ...*message.Message) error {
	for _, msg := range messages {
		switch order := msg.Metadata[outbox.HeaderAggregateID]; {
		case order == "dead-letter", order == "retried", order == "skipped", order == "refused":
			return publish.ErrRefused
		case order == "unavailable":
			return errors.New("no leader")
		case order == "lost" && string(msg.Payload) == "1":
		default:
			check(p.Publisher.Publish(topic, msg))
		}
	}
	return nil
}

func runRelay(broker message.Publisher, attempts int) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		ended <- must(relay.New(s.Connect("relay"), picky{broker}, relay.Config{MaxAttempts: attempts})).Run(running)
	}()
	return func() {
		cancel()
		check(<-ended)
	}
}

func add(order string, payloads ...string) {
	for _, payload := range payloads {
		addEvent(shop.Event(order, payload), 0, "")
	}
}

func addEvent(event outbox.Event, version int64, id string) {
	event.Version, event.ID = version, id
	check(pgx.BeginFunc(ctx, s.Connect("writer"), func(tx pgx.Tx) error {
		_, err := outbox.Append(ctx, tx, event)
		return err
	}))
}

func await(query string) {
	log.Println("awaiting", query)
	until(func() (met bool) {
		check(s.Connect("monitor").QueryRow(ctx, query).Scan(&met))
		return met
	})
}

func until(met func() bool) {
	for !met() {
		time.Sleep(20 * time.Millisecond)
	}
}
