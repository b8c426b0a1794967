package stacks_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/inorder/inorder/examples/stacks/shopdb"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/sqltx"
)

func TestSqlc(t *testing.T) {
	eachDriver(t, func(t *testing.T, db *inordertest.DB, std *sql.DB) {
		ctx, queries := t.Context(), shopdb.New(std)
		place := func(order Order, outcome error) error {
			return inTx(t, std, func(tx *sql.Tx) error {
				if err := queries.WithTx(tx).CreateOrder(ctx, shopdb.CreateOrderParams(order)); err != nil {
					return err
				}
				_, err := orderPlaced(db).Append(ctx, sqltx.Wrap(tx), order.ID, order)
				return errors.Join(err, outcome)
			})
		}
		testShop(t, db, place, func(ctx context.Context, tx *sql.Tx, order Order) error {
			invoice, err := queries.WithTx(tx).CreateInvoice(ctx, shopdb.CreateInvoiceParams{OrderID: order.ID, Cents: order.Cents})
			equal(t, "the cents returned", invoice.Cents, order.Cents)
			return err
		})
	})
}
