package registry_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/proto"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	registry "github.com/inorder/inorder/examples/schema-registry"
	"github.com/inorder/inorder/examples/schema-registry/orderpb"
	"github.com/inorder/inorder/inordertest/servicetest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var check = testharness.NoError

func TestRecordsAreThoseOfAnyRegistryClient(t *testing.T) {
	ctx, server, app := t.Context(), srfake.New(), servicetest.New(t)
	defer server.Close()
	client, err := sr.NewClient(sr.URLs(server.URL()))
	check(t, err)
	paidUnder := func(schema string) outbox.Kind[*orderpb.Receipt] {
		codec, err := registry.New[*orderpb.Receipt](ctx, client, "order-value", schema)
		check(t, err)
		return outbox.Kind[*orderpb.Receipt]{AggregateType: "order", EventType: "Paid", Codec: codec}
	}
	older, newer := paidUnder(orderpb.Schema), paidUnder(orderpb.Schema+"message Refund {}\n")

	type delivery struct {
		event   outbox.Event
		receipt *orderpb.Receipt
	}
	got, sent := make(chan delivery, 1), &orderpb.Receipt{ReceiptId: "r-1"}
	consumer.On(app.Consumer("billing"), older, func(_ context.Context, _ pgx.Tx, event outbox.Event, receipt *orderpb.Receipt) error {
		got <- delivery{event, receipt}
		return nil
	})
	check(t, app.Tx(ctx, func(tx *inorder.Tx) error { return newer.Emit(tx, "42", sent) }))
	app.Settle()
	delivered := <-got

	// A reader that knows nothing of inorder finds the schema by the record's id for it.
	latest, err := client.SchemaByVersion(ctx, "order-value", 2)
	check(t, err)
	var serde sr.Serde
	serde.Register(latest.ID, &orderpb.Receipt{}, sr.Index(1), sr.DecodeFn(func(data []byte, into any) error {
		return proto.Unmarshal(data, into.(proto.Message))
	}))
	var foreign orderpb.Receipt
	check(t, serde.Decode(delivered.event.Payload, &foreign))
	if !proto.Equal(delivered.receipt, sent) || !proto.Equal(&foreign, sent) {
		t.Errorf("the consumer read %v, and another client %v", delivered.receipt, &foreign)
	}

	// That reader's own records have no content type.
	if receipt, err := older.Decode(outbox.Event{Payload: delivered.event.Payload}); err != nil || !proto.Equal(receipt, sent) {
		t.Errorf("with no header: %v, %v", receipt, err)
	}
	if _, err := older.Decode(outbox.Event{Payload: []byte("\n\x03r-1")}); !errors.Is(err, sr.ErrBadHeader) {
		t.Errorf("with no frame: %v", err)
	}
}
