package inorder_test

import (
	"context"
	"log"
	"net/http"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest/servicetest"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

type Order struct {
	ID    string
	Cents int
}

var (
	OrderPlaced = outbox.Kind[Order]{AggregateType: "order", EventType: "OrderPlaced"}
	Reserve     = saga.NewCommand[Order, struct{}]("stock", "Reserve")
	Checkout    = saga.Define("checkout",
		saga.Remote[Order]{Name: "reserve", Do: saga.Call(Reserve, func(o Order) Order { return o }, nil)},
		saga.Local[Order]{Name: "place", Do: func(_ context.Context, tx *saga.Tx, o *Order) error { return OrderPlaced.Emit(tx, o.ID, *o) }},
	)
)

func run(ctx context.Context, pool *pgxpool.Pool, brokers []string) error {
	app, err := inorder.New(pool, inorder.Config{Name: "orders", Broker: kafka.Config{Brokers: brokers}})
	if err != nil {
		return err
	}
	wire(app)
	return app.Run(ctx)
}

func wire(app *inorder.Service) {
	consumer.On(app.Consumer("billing"), OrderPlaced, invoice)
	app.Sagas(Checkout)
	saga.Handle(app.Participant("stock"), Reserve, reserve)
}

func invoice(ctx context.Context, tx pgx.Tx, _ outbox.Event, order Order) error {
	_, err := tx.Exec(ctx, `INSERT INTO invoices VALUES ($1, $2)`, order.ID, order.Cents)
	return err
}

func reserve(ctx context.Context, tx pgx.Tx, request saga.Request[Order]) (reply struct{}, err error) {
	_, err = tx.Exec(ctx, `INSERT INTO reservations VALUES ($1)`, request.Body.ID)
	return reply, err
}

func checkOut(ctx context.Context, app *inorder.Service, order Order) error {
	return app.Tx(ctx, func(tx *inorder.Tx) error {
		_, err := Checkout.Start(ctx, tx, tx.Sagas(), order.ID, order)
		return err
	})
}

func placeOrder(ctx context.Context, app *inorder.Service, order Order) error {
	return app.Tx(ctx, func(tx *inorder.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1)`, order.ID); err != nil {
			return err
		}
		return OrderPlaced.Emit(tx, order.ID, order)
	})
}

// A service with a consumer, a saga and a participant.
func Example() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err == nil {
		err = run(context.Background(), pool, []string{os.Getenv("KAFKA_BROKERS")})
	}
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleService_HealthHandler() {
	var app *inorder.Service // from inorder.New
	http.Handle("/readyz", app.ReadyHandler())
	http.Handle("/problems", app.HealthHandler()) // for alerts, not for a liveness probe
}

// A program that used to wire its parts by hand keeps their names.
func ExampleConsumerConfig() {
	var config inorder.Config
	config.Sagas.ReplyTopic = "saga.replies" // the engine's default
	config.Consumers = map[string]inorder.ConsumerConfig{
		"billing":   {Group: "billing"},
		"warehouse": {Group: "warehouse", Participants: []string{"stock"}},
		"sagas":     {Group: "sagas", Replies: true},
	}
}

const tables = `CREATE TABLE orders (id text); CREATE TABLE invoices (id text, cents int); CREATE TABLE reservations (id text)`

func TestCheckoutReservesAndInvoices(t *testing.T) {
	t.Parallel()
	app := servicetest.New(t)
	wire(app.Service)
	_, err := app.DB.Pool.Exec(t.Context(), tables)
	must(t, err)

	must(t, checkOut(t.Context(), app.Service, Order{ID: "42", Cents: 1999}))
	app.Settle()
	requireRows(t, app.DB, `SELECT id || ' ' || cents FROM invoices JOIN reservations USING (id)`, "42 1999")
}

func TestPlacedOrderIsInvoiced(t *testing.T) {
	t.Parallel()
	app := servicetest.New(t)
	wire(app.Service)
	_, err := app.DB.Pool.Exec(t.Context(), tables)
	must(t, err)

	must(t, placeOrder(t.Context(), app.Service, Order{ID: "42", Cents: 1999}))
	app.Settle()
	requireRows(t, app.DB, `SELECT id || ' ' || cents FROM invoices JOIN orders USING (id)`, "42 1999")
}
