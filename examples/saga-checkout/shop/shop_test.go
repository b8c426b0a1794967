package shop_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/examples/saga-checkout/shop"
	"github.com/inorder/inorder/inordertest/servicetest"
)

func TestFraudstersOrderIsCancelledAndItsStockReleased(t *testing.T) {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		t.Error("the fraudster's card was used")
		_, _ = io.WriteString(w, "receipt")
	}))
	defer provider.Close()
	ctx, app, checkout := t.Context(), servicetest.New(t), shop.Checkout(shop.Payments{URL: provider.URL})
	app.Sagas(checkout)
	shop.Warehouse(app.Service)
	shop.FraudDesk(app.Service)
	shop.Books(app.Service)

	order := shop.Order{ID: "42", Customer: shop.Fraudster, Lines: []shop.Line{{SKU: "grinder", Quantity: 2, Cents: 85_00}}}
	err := app.Tx(ctx, func(tx *inorder.Tx) error {
		if _, err := tx.Exec(ctx, shop.Tables+`; INSERT INTO stock (sku, available) VALUES ('grinder', 5)`); err != nil {
			return err
		}
		_, err := checkout.Start(ctx, tx, tx.Sagas(), order.ID, order)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	app.Settle()

	var available int
	var last string
	err = app.DB.Pool.QueryRow(ctx, `SELECT available, event FROM stock, journal ORDER BY line DESC LIMIT 1`).Scan(&available, &last)
	if err != nil || available != 5 || last != "OrderCancelled" {
		t.Errorf("%d of 5 available, and the books end with %q; error: %v", available, last, err)
	}
}
