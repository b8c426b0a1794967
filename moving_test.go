package inorder_test

import (
	"context"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

// runByHand does what wire does, with the constructors and names of its own. It
// completes one checkout, and stops with the reply to another still in the broker.
func runByHand(t *testing.T, db *inordertest.DB, broker *spy) {
	newConsumer := func(name string) *consumer.Consumer {
		c, err := consumer.New(db.Pool, consumer.Config{Name: name, Schema: db.Schema})
		must(t, err)
		return c
	}
	billing, warehouse, replies := newConsumer("billing"), newConsumer("warehouse"), newConsumer("sagas")
	consumer.On(billing, OrderPlaced, invoice)
	stock, err := saga.NewParticipant(warehouse, saga.ParticipantConfig{Name: "stock", Schema: db.Schema})
	must(t, err)
	saga.Handle(stock, Reserve, reserve)
	engine, err := saga.NewEngine(db.Pool, saga.Config{Schema: db.Schema}, Checkout)
	must(t, err)
	engine.HandleReplies(replies)
	r, err := relay.New(db.Pool, broker, relay.Config{Schema: db.Schema})
	must(t, err)
	router, subscriber := message.NewDefaultRouter(nil), member{broker, "by hand"}
	billing.AddTo(router, "order", subscriber)
	warehouse.AddTo(router, stock.Topic(), subscriber)
	reading := replies.AddTo(router, engine.ReplyTopic(), subscriber)

	ctx, stop := context.WithCancel(t.Context())
	var parts errgroup.Group
	defer func() { stop(); must(t, parts.Wait()) }()
	for _, run := range []func(context.Context) error{r.Run, engine.Run, router.Run} {
		parts.Go(func() error { return run(ctx) })
	}
	checkOut := func(id string, events int) {
		must(t, pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
			_, err := Checkout.Start(ctx, tx, engine.Client, id, Order{ID: id})
			return err
		}))
		testharness.Eventually(t, "the events of "+id, func() bool { return len(broker.Events()) >= events })
		must(t, db.Drain(ctx, inordertest.Subscription{Consumer: "billing", AggregateType: "order"}))
	}
	checkOut("before", 3)
	reading.Stop()
	<-reading.Stopped()
	checkOut("during", 5)
}

func TestProgramThatMovesToAServiceLosesNothing(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	_, err := db.Pool.Exec(t.Context(), tables)
	must(t, err)
	config, broker := inMemory(t, db)
	runByHand(t, db, broker)
	wired := func(config inorder.Config) *inorder.Service {
		app := newService(t, db, config)
		wire(app)
		return app
	}
	refused := func(want string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
		defer cancel()
		requireError(t, wired(config).Run(ctx), want)
	}

	refused(`Config.Consumers["warehouse"] = {Participants: []string{"stock"}}`)
	refused(`Config.Consumers["sagas"] = {Replies: true} and Config.Sagas.ReplyTopic = "saga.replies"`)
	config.Consumers = map[string]inorder.ConsumerConfig{
		"billing":   {Group: "billing"},
		"warehouse": {Group: "warehouse", Participants: []string{"stock"}},
		"sagas":     {Group: "sagas", Replies: true},
	}
	refused(`Config.Sagas.ReplyTopic = "saga.replies"`)

	// This takes the service's own reply topic, and reads the former one too.
	config.Consumers["sagas"] = inorder.ConsumerConfig{Group: "sagas", Replies: true, Topics: map[string]string{"saga.replies": "saga.replies"}}
	app := wired(config)
	stop := start(t, app)
	must(t, checkOut(t.Context(), app, Order{ID: "after"}))
	for _, id := range []string{"during", "after"} {
		_, err := Checkout.Wait(t.Context(), app.Sagas(), id)
		must(t, err)
	}
	must(t, db.Drain(t.Context(), inordertest.Subscription{Consumer: "billing", AggregateType: "order"}))
	requireRows(t, db, `SELECT id FROM invoices JOIN reservations USING (id) ORDER BY 1`, "after", "before", "during")
	requireRows(t, db, `SELECT DISTINCT consumer FROM consumer_cursors ORDER BY 1`, "billing", "sagas", "warehouse")
	stop()

	config.Consumers = map[string]inorder.ConsumerConfig{"stock.commands": {}, "orders.replies": {}}
	start(t, wired(config))()
	config.Consumers = nil // Once made, the choice need not be repeated.
	start(t, wired(config))
}
