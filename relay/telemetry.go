package relay

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/telemetry"
	"github.com/inorder/inorder/publish"
)

// clockEvery is how often the database's clock is read, while metrics are on.
const clockEvery = 10 * time.Second

// observer is a sender that measures and traces another. What is switched off
// is decided once for each wave, and then costs its events nothing.
type observer struct {
	sender publish.Sender
	tracer trace.Tracer
	system string

	confirmed, refused, unavailable, strays telemetry.Counter

	lag       metric.Float64Histogram
	lagLabels []metric.RecordOption
	clock     atomic.Pointer[clock]
}

// clock tells the database's time from one reading and our monotonic clock, so
// that lag does not depend on what time this host thinks it is.
type clock struct{ theirs, ours time.Time }

func (c *clock) since(t time.Time) time.Duration { return max(c.theirs.Sub(t)+time.Since(c.ours), 0) }

func newObserver(config Config, sender publish.Sender) *observer {
	meter := telemetry.NewMeter(config.MeterProvider, pg.Schema(config.Schema))
	attempts := func(outcome string) telemetry.Counter {
		return meter.Counter("inorder.relay.attempts", "Events handed to the broker, by its answer.", attribute.String("outcome", outcome))
	}
	return &observer{
		sender: sender, tracer: telemetry.Tracer(config.TracerProvider),
		confirmed: attempts("confirmed"), refused: attempts("refused"), unavailable: attempts("unavailable"),
		strays:    meter.Counter("inorder.reconciliation.difference", "Unpublished events that the relays had passed by."),
		lag:       meter.Seconds("inorder.relay.lag", "From an event's append to the broker's confirmation, in database time."),
		lagLabels: []metric.RecordOption{meter.Labels()},
	}
}

func (o *observer) followClock(ctx context.Context, db pg.DB) {
	for retry.Sleep(ctx, clockEvery) {
		o.readClock(ctx, db)
	}
}

// readClock keeps the last reading if it fails; the relay's own work reports outages.
func (o *observer) readClock(ctx context.Context, db pg.DB) {
	if !o.lag.Enabled(ctx) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, clockEvery)
	defer cancel()
	var theirs time.Time
	if db.Run(ctx, store.ReadNow(&theirs)) == nil {
		o.clock.Store(&clock{theirs, time.Now()})
	}
}

// Send needs a ctx that ends with the wave.
func (o *observer) Send(ctx context.Context, records []publish.Record, report func(int, error)) {
	if o.lag.Enabled(ctx) || o.confirmed.Enabled(ctx) {
		report = o.measure(ctx, records, report)
	}
	if spans := o.startSpans(ctx, records); spans != nil {
		inner := report
		report = func(i int, err error) {
			if spans[i] != nil {
				telemetry.End(spans[i], err)
			}
			inner(i, err)
		}
	}
	o.sender.Send(ctx, records, report)
}

func (o *observer) measure(ctx context.Context, records []publish.Record, report func(int, error)) func(int, error) {
	var confirmed, refused, failed atomic.Int64
	context.AfterFunc(ctx, func() {
		confirmed, refused := confirmed.Load(), refused.Load()
		unavailable := int64(len(records)) - confirmed - refused
		if errors.Is(context.Cause(ctx), errWithdrawn) {
			unavailable = failed.Load()
		}
		ctx := context.WithoutCancel(ctx)
		o.confirmed.Add(ctx, confirmed)
		o.refused.Add(ctx, refused)
		o.unavailable.Add(ctx, unavailable)
	})
	clock := o.clock.Load()
	return func(i int, err error) {
		switch {
		case err == nil:
			confirmed.Add(1)
			if clock != nil {
				o.lag.Record(context.Background(), clock.since(records[i].Event.CreatedAt).Seconds(), o.lagLabels...)
			}
		case errors.Is(err, publish.ErrRefused):
			refused.Add(1)
		case ctx.Err() == nil:
			failed.Add(1)
		}
		report(i, err)
	}
}

// startSpans starts one for each record whose append was traced. It leaves the
// headers alone, so that every copy of an event is the same.
func (o *observer) startSpans(ctx context.Context, records []publish.Record) (spans []trace.Span) {
	for i, record := range records {
		if record.Event.Headers == nil {
			continue
		}
		parent := telemetry.Extract(record.Event.Headers)
		if !parent.IsValid() {
			continue
		}
		_, span := o.tracer.Start(trace.ContextWithRemoteSpanContext(ctx, parent), "send "+record.Topic, trace.WithSpanKind(trace.SpanKindProducer))
		if span.SpanContext().SpanID() == parent.SpanID() {
			break // No SDK is behind the tracer.
		}
		if span.IsRecording() {
			span.SetAttributes(telemetry.Messaging(o.system, "send", record.Topic)...)
			span.SetAttributes(telemetry.Event(record.Event.ID, record.Event.Aggregate.String(), record.Event.Version)...)
			if spans == nil {
				spans = make([]trace.Span, len(records))
			}
			spans[i] = span
		}
	}
	return spans
}
