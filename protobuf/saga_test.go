package protobuf_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/examples/schema-registry/orderpb"
	"github.com/inorder/inorder/protobuf"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

var (
	Charge = saga.NewCommand[*orderpb.Order, *orderpb.Receipt]("payments", "Charge").
		WithCodecs(protobuf.Codec[*orderpb.Order]{}, protobuf.Codec[*orderpb.Receipt]{})
	Confirmed = saga.NewSignal[*orderpb.Order]("confirmed").WithCodec(protobuf.Codec[*orderpb.Order]{})
)

type Checkout struct {
	Order   protobuf.JSON[*orderpb.Order]
	Receipt protobuf.JSON[*orderpb.Receipt]
}

var checkout = saga.Define[Checkout]("checkout.v1",
	saga.Wait[Checkout]{Name: "confirm", For: saga.Receive(Confirmed, func(c *Checkout, order *orderpb.Order) error {
		c.Order.Message = order
		return nil
	})},
	saga.Remote[Checkout]{Name: "charge", Do: saga.Call(Charge,
		func(c Checkout) *orderpb.Order { return c.Order.Message },
		func(c *Checkout, r *orderpb.Receipt) { c.Receipt.Message = r })},
)

func TestASagaSpeaksProtobufAndItsOperatorJSON(t *testing.T) {
	t.Parallel()
	r := sagatest.New(t, checkout)
	saga.Handle(r.Participant("payments"), Charge, func(_ context.Context, _ pgx.Tx, request saga.Request[*orderpb.Order]) (*orderpb.Receipt, error) {
		same(t, request.Body, byCard)
		return receipt, nil
	})
	r.Start("code", Checkout{})
	ok(t, Confirmed.Send(t.Context(), r.Client, "code", byCard))

	r.Start("operator", Checkout{})
	signal := func(text string) error {
		return r.Client.Signal(t.Context(), "operator", "confirmed", json.RawMessage(text))
	}
	says(t, signal(`{"kard": "4242"}`), `no field "kard"; the fields are card, cents, customerId, customer_id, voucher`)
	says(t, signal(``), "it needs a payload")
	ok(t, signal(`{"cents": "many"}`))
	r.Settle()
	says(t, r.History("operator"), "does not fit")
	ok(t, signal(`{"customer_id": "c-1", "cents": "9007199254740993", "card": "4242"}`))
	r.Settle()

	for _, id := range []string{"code", "operator"} {
		got := r.Get(id)
		if got.Status != saga.Completed {
			t.Fatalf("%s is %s: %q", id, got.Status, r.History(id))
		}
		same(t, got.State.Order.Message, byCard)
		same(t, got.State.Receipt.Message, receipt)
	}
	says(t, string(r.Events("payments.commands")[0].Payload), `"body":"inorder:application/protobuf;base64,`)
}

func TestASagaRefusesAMessageThatJSONWouldNotBringBack(t *testing.T) {
	t.Parallel()
	type state struct{ Order *orderpb.Order }
	command, signal := saga.NewCommand[*orderpb.Order, int]("payments", "Charge"), saga.NewSignal[state]("confirmed")
	invoke := saga.Invoke(func(context.Context, saga.Attempt, int) (*orderpb.Order, error) { return byCard, nil }, func(*int, *orderpb.Order) {})
	for name, define := range map[string]func(){
		"state":  func() { saga.Define[state]("a", saga.Wait[state]{Name: "a", Sleep: 1e9}) },
		"signal": func() { saga.Define[int]("a", saga.Wait[int]{Name: "a", For: saga.Receive[int](signal, nil)}) },
		"result": func() { saga.Define[int]("a", saga.External[int]{Name: "a", Do: invoke}) },
		"request": func() {
			saga.Define[int]("a", saga.Remote[int]{Name: "a", Do: saga.Call(command, func(int) *orderpb.Order { return byCard }, nil)})
		},
		"handler": func() {
			saga.Handle(sagatest.New(t, checkout).Participant("payments"), command, func(context.Context, pgx.Tx, saga.Request[*orderpb.Order]) (int, error) { return 0, nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			defer func() { says(t, recover(), "has the oneof payment") }()
			define()
		})
	}
}
