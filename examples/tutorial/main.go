package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/kafka"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer pool.Close()

	switch {
	case len(args) == 1 && args[0] == "stock":
		return serve(ctx, pool, "stock", stockTables, wireStock)
	case len(args) == 1 && args[0] == "orders":
		return serve(ctx, pool, "orders", ordersTables, wireOrders)
	case len(args) == 3 && args[0] == "buy":
		return buy(ctx, pool, Order{Goods{args[1], "teapot", 1}, args[2]})
	}
	return errors.New("usage: shop stock | shop orders | shop buy ORDER-ID CARD")
}

func config(name string) inorder.Config {
	return inorder.Config{Name: name, Broker: kafka.Config{Brokers: []string{os.Getenv("KAFKA_BROKERS")}}}
}

// serve runs one service until Ctrl-C.
func serve(ctx context.Context, pool *pgxpool.Pool, name, tables string, wire func(*inorder.Service)) error {
	app, err := inorder.New(pool, config(name))
	if err != nil {
		return err
	}
	if err := app.Migrate(ctx); err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, tables); err != nil {
		return err
	}
	wire(app)
	return app.Run(ctx)
}

// buy does what an HTTP handler of the orders service would: it starts a checkout, and waits for its end.
func buy(ctx context.Context, pool *pgxpool.Pool, order Order) error {
	app, err := inorder.New(pool, config("orders"))
	if err != nil {
		return err
	}
	if err := checkOut(ctx, app, order); err != nil {
		return err
	}
	ended, err := Checkout.Wait(ctx, app.Sagas(), order.Goods.OrderID)
	if err != nil {
		return err
	}
	fmt.Println(ended.ID, ended.Status, ended.Cause.Detail)
	return nil
}
