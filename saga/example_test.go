package saga_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

// This runs the Checkout of the Mermaid example. The order and stock services
// share a process and a database here, and a Go channel stands in for Kafka.
func Example() {
	var example exampleT
	defer example.cleanUp()
	db := inordertest.NewDB(&example)
	broker := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
	router := must(message.NewRouter(message.RouterConfig{}, nil))

	// The order service runs the sagas, and takes in the replies to their commands.
	sagas := must(saga.NewEngine(db.Pool, saga.Config{Schema: db.Schema}, Checkout))
	replies := must(consumer.New(db.Pool, consumer.Config{Name: "orders", Schema: db.Schema}))
	sagas.HandleReplies(replies)
	replies.AddTo(router, sagas.ReplyTopic(), broker)

	// The stock service registers a function for each command.
	commands := must(consumer.New(db.Pool, consumer.Config{Name: "stock", Schema: db.Schema}))
	stock := must(saga.NewParticipant(commands, saga.ParticipantConfig{Name: "stock", Schema: db.Schema}))
	saga.Handle(stock, Reserve, func(ctx context.Context, tx pgx.Tx, r saga.Request[Line]) (struct{}, error) {
		fmt.Println("reserve", r.Body.SKU)
		return struct{}{}, nil
	})
	saga.Handle(stock, Release, func(ctx context.Context, tx pgx.Tx, r saga.Request[Line]) (struct{}, error) {
		fmt.Println("release", r.Body.SKU)
		return struct{}{}, nil
	})
	commands.AddTo(router, stock.Topic(), broker)

	ctx, stop := context.WithCancel(context.Background())
	services, ctx := errgroup.WithContext(ctx)
	services.Go(func() error { return sagas.Run(ctx) })
	services.Go(func() error { return router.Run(ctx) })
	services.Go(func() error { return must(relay.New(db.Pool, broker, relay.Config{Schema: db.Schema})).Run(ctx) })

	order := Order{ID: "order-1", Lines: []Line{{SKU: "piano", Quantity: 1}}, Cents: 4000_00}
	check(pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
		_, err := Checkout.Start(ctx, tx, sagas.Client, order.ID, order)
		return err
	}))
	check(Reviewed.Send(ctx, sagas.Client, order.ID, Verdict{Approved: true}))

	result := must(Checkout.Wait(ctx, sagas.Client, order.ID))
	fmt.Printf("%s (%s)\n", result.Status, result.Cause)

	stop()
	check(services.Wait())
	check(broker.Close())
	// Output:
	// reserve piano
	// release piano
	// compensated (pay refused: card declined)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// exampleT stands in for the *testing.T that an example lacks.
type exampleT struct{ drop func() }

func (*exampleT) Helper()                           {}
func (*exampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (e *exampleT) Cleanup(f func())                { e.drop = f }
func (e *exampleT) cleanUp()                        { e.drop() }
