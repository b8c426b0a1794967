package protobuf_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	opaque "google.golang.org/protobuf/cmd/protoc-gen-go/testdata/nameclash/test_name_clash_opaque3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/examples/schema-registry/orderpb"
	"github.com/inorder/inorder/inordertest/servicetest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/protobuf"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var OrderPlaced = outbox.Kind[*orderpb.Order]{
	AggregateType: "order", EventType: "OrderPlaced", Codec: protobuf.Codec[*orderpb.Order]{},
}

var (
	byCard  = &orderpb.Order{CustomerId: "c-1", Cents: 9007199254740993, Payment: &orderpb.Order_Card{Card: "4242"}}
	receipt = &orderpb.Receipt{ReceiptId: "r-1", PaidAt: &timestamppb.Timestamp{Seconds: 60}, Taxes: map[string]int64{"a": 1, "b": 2, "c": 3}}
)

var ok = testharness.NoError

func same(t *testing.T, got, want proto.Message) {
	t.Helper()
	if !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func says(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %v, want it to say %q", got, want)
	}
}

func TestOneConsumerReadsAKindFromGoAndSQLInBothEncodings(t *testing.T) {
	t.Parallel()
	app := servicetest.New(t)
	type oldOrder struct{ Cents int }
	asJSON := outbox.Kind[oldOrder]{AggregateType: "order", EventType: "OrderPlaced"}
	got := make(chan *orderpb.Order, 10)
	consumer.On(app.Consumer("new"), OrderPlaced, func(_ context.Context, _ pgx.Tx, _ outbox.Event, order *orderpb.Order) error {
		got <- order
		return nil
	})
	binary, err := proto.Marshal(byCard)
	ok(t, err)
	ok(t, pgx.BeginFunc(t.Context(), app.DB.Pool, func(tx pgx.Tx) error {
		_, errOld := asJSON.Append(t.Context(), app.In(t.Context(), tx), "1", oldOrder{7})
		_, errNew := OrderPlaced.Append(t.Context(), app.In(t.Context(), tx), "1", byCard)
		_, errSQL := tx.Exec(t.Context(), pg.Schema(app.DB.Schema).SQL(`SELECT
			inorder.append('order', '1', 'OrderPlaced', '{"customerId": "c-1", "cents": 9007199254740993, "card": "4242"}'::bytea),
			inorder.append('order', '1', 'OrderPlaced', $1::bytea),
			inorder.append('order', '1', 'OrderPlaced', $1::bytea, headers => '{"Content-Type": "Application/X-Protobuf; type=shop.Order"}')`), binary)
		return errors.Join(errOld, errNew, errSQL)
	}))
	app.Settle()
	if len(got) != 5 {
		t.Fatalf("%d of 5 events were applied", len(got))
	}
	same(t, <-got, &orderpb.Order{Cents: 7})
	for range 4 {
		same(t, <-got, byCard)
	}
}

func TestAConsumerWithoutTheCodecParksTheEventAndSaysWhy(t *testing.T) {
	t.Parallel()
	app := servicetest.New(t)
	asJSON := outbox.Kind[struct{ Cents int }]{AggregateType: "order", EventType: "OrderPlaced"}
	consumer.On(app.Consumer("old"), asJSON, func(context.Context, pgx.Tx, outbox.Event, struct{ Cents int }) error {
		t.Error("protobuf was taken for JSON")
		return nil
	})
	ok(t, app.Tx(t.Context(), func(tx *inorder.Tx) error { return OrderPlaced.Emit(tx, "1", byCard) }))
	app.Start()
	var parked outbox.Event
	var why string
	testharness.Eventually(t, "the event is parked", func() bool {
		return app.DB.Pool.QueryRow(t.Context(), `SELECT last_error, payload FROM parked`).Scan(&why, &parked.Payload) == nil
	})
	says(t, why, `wrong content type: it is "application/protobuf", and this code's codec is for "application/json"`)
	kept, err := OrderPlaced.Decode(parked)
	ok(t, err)
	same(t, kept, byCard)
}

func TestJSONOfAnotherShapeIsNotReadAsAnEmptyMessage(t *testing.T) {
	t.Parallel()
	_, err := OrderPlaced.Decode(outbox.Event{Payload: []byte(`{"Amount": 7}`)})
	says(t, err, `unknown field "Amount"`)
}

func TestAPlainMessageSurvivesJSONAndTheMoveFromIt(t *testing.T) {
	t.Parallel()
	kind := outbox.Kind[*orderpb.Receipt]{}
	event, err := kind.Event("1", receipt)
	ok(t, err)
	for _, kind.Codec = range []outbox.Codec[*orderpb.Receipt]{nil, protobuf.Codec[*orderpb.Receipt]{}} {
		got, err := kind.Decode(event)
		ok(t, err)
		same(t, got, receipt)
	}
}

func refused[T any](t *testing.T, value T, why string) {
	t.Helper()
	_, err := outbox.Kind[T]{}.Event("1", value)
	says(t, err, why)
	_, err = outbox.Kind[T]{}.Decode(outbox.Event{Payload: []byte("{}")})
	says(t, err, why)
}

func TestJSONRefusesAMessageThatItWouldNotBringBack(t *testing.T) {
	t.Parallel()
	type embedding struct{ *orderpb.Order }
	type nesting struct{ Orders map[string][]*orderpb.Order }
	refused(t, byCard, "has the oneof payment; use protobuf.Codec")
	refused(t, embedding{}, "oneof")
	refused(t, nesting{}, "oneof")
	refused(t, &opaque.M1{}, "hides its fields")
	refused(t, &descriptorpb.FileOptions{}, "extensions")
	refused(t, &descriptorpb.UninterpretedOption{}, "optional bytes")
	refused(t, map[string]structpb.Struct{}, "pointer")
	refused(t, []proto.Message{}, "is an interface")
	_, err := outbox.Kind[map[string]any]{}.Event("1", map[string]any{"order": byCard})
	says(t, err, "oneof")
}

func TestAConsumerRefusesAKindThatItCouldNeverRead(t *testing.T) {
	t.Parallel()
	defer func() { says(t, recover(), "OrderPlaced: JSON cannot carry") }()
	kind := outbox.Kind[*orderpb.Order]{AggregateType: "order", EventType: "OrderPlaced"}
	consumer.On(new(consumer.Consumer), kind, func(context.Context, pgx.Tx, outbox.Event, *orderpb.Order) error { return nil })
}

func TestAMessageInsideJSON(t *testing.T) {
	t.Parallel()
	type payload struct {
		Order, None protobuf.JSON[*orderpb.Order]
		Free        *structpb.Value // It has a oneof, and JSON methods of its own.
		Left        *orderpb.Order  `json:"-"`
	}
	kind := outbox.Kind[payload]{}
	event, err := kind.Event("1", payload{Order: protobuf.JSON[*orderpb.Order]{Message: byCard}, Free: structpb.NewBoolValue(true)})
	ok(t, err)
	got, err := kind.Decode(event)
	ok(t, err)
	same(t, got.Order.Message, byCard)
	if got.None.Message != nil || !got.Free.GetBoolValue() {
		t.Errorf("read %+v from %s", got, event.Payload)
	}
	says(t, json.Unmarshal([]byte(`{"Order": {"coupon": "x"}}`), &got), "coupon")
}

func TestEqualMessagesGiveEqualBytes(t *testing.T) {
	t.Parallel()
	distinct := map[string]bool{}
	for range 50 {
		data, err := protobuf.Codec[*orderpb.Receipt]{}.Encode(t.Context(), outbox.Aggregate{}, receipt)
		ok(t, err)
		distinct[string(data)] = true
	}
	if len(distinct) != 1 {
		t.Errorf("%d encodings of one message", len(distinct))
	}
}

func TestOthersLinkNoProtobuf(t *testing.T) {
	t.Parallel()
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "..").Output()
	ok(t, err)
	says(t, string(deps), "inorder/saga")
	if strings.Contains(string(deps), "google.golang.org/protobuf") {
		t.Errorf("protobuf is linked:\n%s", deps)
	}
}
