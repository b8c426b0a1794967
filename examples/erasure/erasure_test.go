package erasure_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/examples/erasure"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/inordertest/servicetest"
	"github.com/inorder/inorder/outbox"
)

type Order struct{ Customer, Address string }

func orderPlaced(keys erasure.Keys) outbox.Kind[Order] {
	return outbox.Kind[Order]{
		AggregateType: "order", EventType: "OrderPlaced",
		Codec: erasure.Sealed[Order]{Keys: keys, Subject: func(o Order) string { return o.Customer }},
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKeys(t *testing.T) erasure.Keys {
	keys := erasure.Keys{Pool: inordertest.NewDB(t).Pool}
	_, err := keys.Pool.Exec(t.Context(), erasure.Table)
	check(t, err)
	return keys
}

// deliveries has a service build a table of addresses from the whole topic, and returns it.
func deliveries(t *testing.T, app *servicetest.Service, placed outbox.Kind[Order]) []string {
	_, err := app.DB.Pool.Exec(t.Context(), `CREATE TABLE deliveries (address text)`)
	check(t, err)
	erasure.On(app.Consumer("deliveries"), placed, func(ctx context.Context, tx pgx.Tx, _ outbox.Event, o Order) error {
		_, err := tx.Exec(ctx, `INSERT INTO deliveries VALUES ($1)`, o.Address)
		return err
	})
	app.Settle() // It would fail on a parked event.
	var addresses []string
	check(t, app.DB.Pool.QueryRow(t.Context(), `SELECT array_agg(address ORDER BY address) FROM deliveries`).Scan(&addresses))
	return addresses
}

func TestDeletingAKeyErasesWhatTheBrokerKeepsAndARebuildPassesOverIt(t *testing.T) {
	t.Parallel()
	ctx, keys, shop := t.Context(), newKeys(t), servicetest.New(t)
	placed := orderPlaced(keys)
	place := func(id string, o Order) error {
		return shop.Tx(ctx, func(tx *inorder.Tx) error {
			_, err := placed.Append(ctx, tx, id, o)
			return err
		})
	}
	check(t, place("1", Order{"customer-7", "1 Elm Street"}))
	check(t, place("2", Order{"customer-7", "2 Elm Street"}))
	check(t, place("2", Order{"customer-8", "3 Oak Street"})) // It must not wait behind the event before it.
	if got := deliveries(t, shop, placed); len(got) != 3 {
		t.Fatalf("with every key: %q", got)
	}

	check(t, keys.Forget(ctx, "customer-7"))

	if got := deliveries(t, shop.Beside(inorder.Config{Name: "rebuild"}), placed); !slices.Equal(got, []string{"3 Oak Street"}) {
		t.Errorf("rebuilt: %q", got)
	}
	for _, event := range shop.Broker.Events() {
		if bytes.Contains(event.Payload, []byte(" Street")) {
			t.Errorf("the broker has %s", event.Payload)
		}
	}
	if err := place("3", Order{"customer-7", "4 Elm Street"}); !errors.Is(err, erasure.ErrForgotten) {
		t.Errorf("a forgotten customer's next order: %v", err)
	}
}

func TestOnlyADeletedKeyCountsAsForgotten(t *testing.T) {
	t.Parallel()
	keys, wrongKeys := newKeys(t), newKeys(t)
	event, err := orderPlaced(keys).Event("1", Order{"customer-7", "1 Elm Street"})
	check(t, err)
	if _, err := orderPlaced(wrongKeys).Decode(event); err == nil || errors.Is(err, erasure.ErrForgotten) {
		t.Errorf("with a database that never had the key: %v", err)
	}
	event.Aggregate.ID = "2"
	if _, err := orderPlaced(keys).Decode(event); err == nil || errors.Is(err, erasure.ErrForgotten) {
		t.Errorf("under another aggregate: %v", err)
	}
	if keys.Forget(t.Context(), "Customer-7") == nil {
		t.Error("a mistyped subject was forgotten")
	}
}
