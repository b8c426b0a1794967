package main

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

const stockTables = `
	CREATE TABLE IF NOT EXISTS stock (item text PRIMARY KEY, available int NOT NULL);
	CREATE TABLE IF NOT EXISTS parcels (order_id text NOT NULL);
	INSERT INTO stock VALUES ('teapot', 5) ON CONFLICT DO NOTHING`

func wireStock(app *inorder.Service) {
	answerCommands(app.Participant("stock"))
	consumer.On(app.Consumer("shipping"), OrderConfirmed, ship)
}

func answerCommands(stock *saga.Participant) {
	saga.Handle(stock, Reserve, reserve)
	saga.Handle(stock, Release, release)
}

func reserve(ctx context.Context, tx pgx.Tx, r saga.Request[Goods]) (reply struct{}, err error) {
	taken, err := tx.Exec(ctx, `UPDATE stock SET available = available - $2 WHERE item = $1 AND available >= $2`,
		r.Body.Item, r.Body.Quantity)
	if err == nil && taken.RowsAffected() == 0 {
		err = saga.Refuse("%s is out of stock", r.Body.Item)
	}
	return reply, err
}

func release(ctx context.Context, tx pgx.Tx, r saga.Request[Goods]) (reply struct{}, err error) {
	_, err = tx.Exec(ctx, `UPDATE stock SET available = available + $2 WHERE item = $1`, r.Body.Item, r.Body.Quantity)
	return reply, err
}

func ship(ctx context.Context, tx pgx.Tx, _ outbox.Event, goods Goods) error {
	_, err := tx.Exec(ctx, `INSERT INTO parcels VALUES ($1)`, goods.OrderID)
	return err
}
