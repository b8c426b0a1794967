package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/telemetry"
	"github.com/inorder/inorder/outbox"
)

// observer measures and traces a consumer's transactions.
type observer struct {
	name   attribute.KeyValue
	tracer trace.Tracer

	applied, duplicates telemetry.Counter
	parked              map[Cause]telemetry.Counter

	duration       metric.Float64Histogram
	durationLabels []metric.RecordOption
}

func newObserver(config Config) *observer {
	meter, name := telemetry.NewMeter(config.MeterProvider, pg.Schema(config.Schema)), attribute.String("consumer", config.Name)
	events := func(outcome Cause) telemetry.Counter {
		return meter.Counter("inorder.consumer.events", "Events that a consumer judged, by what became of them.",
			name, attribute.String("outcome", string(outcome)))
	}
	return &observer{
		name: name, tracer: telemetry.Tracer(config.TracerProvider),
		applied: events("applied"), duplicates: events("duplicate"),
		parked:         map[Cause]telemetry.Counter{Gap: events(Gap), Fork: events(Fork), Failed: events(Failed)},
		duration:       meter.Seconds("inorder.consumer.handler.duration", "Calls of a handler, for one event or a batch."),
		durationLabels: []metric.RecordOption{meter.Labels(name)},
	}
}

// count takes the entries of a step that is over, and how many of them it applied.
func (o *observer) count(ctx context.Context, entries []*entry, applied int) {
	duplicates := len(entries) - applied
	for _, e := range entries {
		if e.cause != "" {
			o.parked[e.cause].Add(ctx, 1)
			duplicates--
		}
	}
	o.applied.Add(ctx, int64(applied))
	o.duplicates.Add(ctx, int64(duplicates))
}

var errNoReturn = errors.New("the handler did not return")

// handle calls h, in a span if any of the events is traced.
func (o *observer) handle(ctx context.Context, tx pgx.Tx, h BatchHandler, events []outbox.Event) (err error) {
	if slices.ContainsFunc(events, func(e outbox.Event) bool { return e.Headers[telemetry.Parent] != "" }) {
		var span trace.Span
		ctx, span = o.startSpan(ctx, events)
		err = errNoReturn
		defer func() { telemetry.End(span, err) }()
	}
	if o.duration.Enabled(ctx) {
		defer func(began time.Time) { o.duration.Record(ctx, time.Since(began).Seconds(), o.durationLabels...) }(time.Now())
	}
	return h(ctx, tx, events)
}

// startSpan continues a lone event's trace. A span has one parent, so a batch links to its events' traces.
func (o *observer) startSpan(ctx context.Context, events []outbox.Event) (context.Context, trace.Span) {
	first, alone := &events[0], len(events) == 1
	if parent := telemetry.Extract(first.Headers); alone && parent.IsValid() {
		// Middleware may have continued the trace already.
		if parent.TraceID() != trace.SpanContextFromContext(ctx).TraceID() {
			ctx = trace.ContextWithRemoteSpanContext(ctx, parent)
		}
	}
	ctx, span := o.tracer.Start(ctx, "process "+first.Aggregate.Type, trace.WithSpanKind(trace.SpanKindConsumer))
	switch {
	case !span.IsRecording():
	case alone:
		span.SetAttributes(o.name)
		span.SetAttributes(telemetry.Event(first.ID, first.Aggregate.String(), first.Version)...)
	default:
		span.SetAttributes(o.name, attribute.Int("messaging.batch.message_count", len(events)))
		for _, event := range events {
			span.AddLink(trace.Link{SpanContext: telemetry.Extract(event.Headers)})
		}
	}
	return ctx, span
}
