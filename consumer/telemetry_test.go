package consumer_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness/metrictest"
	"github.com/inorder/inorder/outbox"
)

func TestEventsAreCountedByWhatBecameOfThem(t *testing.T) {
	t.Parallel()
	db, metrics := inordertest.NewDB(t), metrictest.New(t)
	c, err := consumer.New(db.Pool, consumer.Config{Name: "c", Schema: db.Schema, MeterProvider: metrics, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	c.Handle("order", "", func(_ context.Context, _ pgx.Tx, e outbox.Event) error {
		if e.ID == "bad" {
			return errors.New("cannot")
		}
		return nil
	})
	created := time.Now()
	for _, e := range []struct {
		order, id string
		version   int64
	}{{"a", "a1", 1}, {"a", "a1", 1}, {"a", "a1", 1}, {"a", "other", 1}, {"b", "b2", 2}, {"c", "bad", 1}} {
		event := outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: e.order}, Type: "E", ID: e.id, Version: e.version, CreatedAt: created}
		if e.id == "other" {
			event.CreatedAt = created.Add(time.Hour)
		}
		if err := c.Apply(t.Context(), event); err != nil && !errors.Is(err, consumer.ErrParked) {
			t.Fatal(err)
		}
	}
	for outcome, want := range map[string]float64{"applied": 1, "duplicate": 2, "fork": 1, "gap": 1, "failed": 1} {
		if got := metrics.Sum("inorder_consumer_events_total", `outcome="`+outcome+`"`); got != want {
			t.Errorf("%s: %v events, want %v", outcome, got, want)
		}
	}
	metrics.Await(2, "inorder_consumer_handler_duration_seconds_count")
}

func TestABatchLinksToTheTracesOfItsEvents(t *testing.T) {
	f, spans := setUp(t), tracetest.NewInMemoryExporter()
	config := consumer.Config{TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans))}
	var batches, events int
	f.deliverBacklog(config, func(_ context.Context, _ pgx.Tx, batch []outbox.Event) error {
		batches, events = batches+1, events+len(batch)
		return nil
	}, func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if msg.Metadata[outbox.HeaderEventType] != "Blocker" {
				msg.Metadata["traceparent"] = "00-00000000000000000000000000000001-0000000000000002-01"
			}
			return next(msg)
		}
	})

	var tied int
	for _, span := range spans.GetSpans() {
		if tied += len(span.Links); span.Parent.IsValid() {
			tied++ // a batch of one
		}
	}
	equal(t, "spans", batches, len(spans.GetSpans()))
	equal(t, "events tied to a span", events, tied)
	equal(t, "some batch had several", true, batches < events)
}
