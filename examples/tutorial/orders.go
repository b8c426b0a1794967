package main

import (
	"context"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/saga"
)

const ordersTables = `CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, status text NOT NULL)`

// Order is the saga's state. It is stored as JSON between steps.
type Order struct {
	Goods Goods
	Card  string
}

func (o Order) goods() Goods { return o.Goods }

// Checkout takes its steps from the top. If one is refused, it undoes those above, last first.
var Checkout = saga.Define("checkout.v1",
	saga.Local[Order]{Name: "place", Do: place, Undo: cancel},
	saga.Remote[Order]{
		Name: "reserve",
		Do:   saga.Call(Reserve, Order.goods, nil),
		Undo: saga.Call(Release, Order.goods, nil),
	},
	saga.External[Order]{Name: "pay", Do: saga.Invoke(charge, nil), Undo: refund},
	saga.NoReturn[Order]{},
	saga.Local[Order]{Name: "confirm", Do: confirm},
)

func wireOrders(app *inorder.Service) { app.Sagas(Checkout) }

// checkOut starts the saga. Doing so again for the same order changes nothing.
func checkOut(ctx context.Context, app *inorder.Service, order Order) error {
	return app.Tx(ctx, func(tx *inorder.Tx) error {
		_, err := Checkout.Start(ctx, tx, tx.Sagas(), order.Goods.OrderID, order)
		return err
	})
}

func place(ctx context.Context, tx *saga.Tx, o *Order) error {
	_, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1, 'placed')`, o.Goods.OrderID)
	return err
}

func cancel(ctx context.Context, tx *saga.Tx, o *Order) error {
	_, err := tx.Exec(ctx, `UPDATE orders SET status = 'cancelled' WHERE id = $1`, o.Goods.OrderID)
	return err
}

func confirm(ctx context.Context, tx *saga.Tx, o *Order) error {
	if _, err := tx.Exec(ctx, `UPDATE orders SET status = 'confirmed' WHERE id = $1`, o.Goods.OrderID); err != nil {
		return err
	}
	return OrderConfirmed.Emit(tx, o.Goods.OrderID, o.Goods)
}

// charge stands in for a payment provider. Give a real one attempt.Key as its idempotency key.
func charge(_ context.Context, attempt saga.Attempt, o Order) (receipt string, err error) {
	if o.Card == "expired" {
		return "", saga.Refuse("the card has expired")
	}
	return attempt.Key, nil
}

// refund would have the provider reverse the charge with the key attempt.Undoes, if there is one.
func refund(_ context.Context, attempt saga.Attempt, _ Order) error { return nil }
