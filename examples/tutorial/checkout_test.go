package main

import (
	"testing"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/inordertest/servicetest"
)

func TestOnlyAnOrderThatIsInStockAndPaidIsShipped(t *testing.T) {
	t.Parallel()
	orders := servicetest.NewWith(t, inorder.Config{Name: "orders"})
	stock := orders.Beside(inorder.Config{Name: "stock"})
	wireOrders(orders.Service)
	wireStock(stock.Service)
	create(t, orders.DB, ordersTables)
	create(t, stock.DB, stockTables)

	for _, order := range []Order{
		{Goods{"order-1", "teapot", 2}, "visa"},
		{Goods{"order-2", "teapot", 9}, "visa"},    // more than there are
		{Goods{"order-3", "teapot", 1}, "expired"}, // reserved, then released
	} {
		if err := checkOut(t.Context(), orders.Service, order); err != nil {
			t.Fatal(err)
		}
	}
	orders.Settle()

	expect(t, orders.DB, `SELECT string_agg(status, ' ' ORDER BY id) FROM orders`, "confirmed cancelled cancelled")
	expect(t, stock.DB, `SELECT available::text FROM stock`, "3")
	expect(t, stock.DB, `SELECT string_agg(order_id, ' ') FROM parcels`, "order-1")
}

func create(t *testing.T, db *inordertest.DB, tables string) {
	t.Helper()
	if _, err := db.Pool.Exec(t.Context(), tables); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, db *inordertest.DB, query, want string) {
	t.Helper()
	var got string
	if err := db.Pool.QueryRow(t.Context(), query).Scan(&got); err != nil || got != want {
		t.Errorf("%s: got %q (error: %v), want %q", query, got, err, want)
	}
}
