package consumer

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/telemetry"
	"github.com/inorder/inorder/outbox"
)

// observer measures and traces a consumer's transactions.
type observer struct {
	name   attribute.KeyValue
	tracer trace.Tracer
	system atomic.Pointer[string] // That of the subscriber, once there is one.

	// outcomes are by the word for what became of an event.
	outcomes map[string]telemetry.Counter

	duration       metric.Float64Histogram
	durationLabels []metric.RecordOption
}

func newObserver(config Config) *observer {
	meter, name := telemetry.NewMeter(config.MeterProvider, pg.Schema(config.Schema)), attribute.String("consumer", config.Name)
	o := &observer{
		name: name, tracer: telemetry.Tracer(config.TracerProvider), outcomes: map[string]telemetry.Counter{},
		duration:       meter.Seconds("inorder.consumer.handler.duration", "Calls of a handler, for one event or a batch."),
		durationLabels: []metric.RecordOption{meter.Labels(name)},
	}
	o.system.Store(new(telemetry.System(nil)))
	for _, outcome := range append(cursor.Causes(), "applied", "passed", "duplicate") {
		o.outcomes[string(outcome)] = meter.Counter("inorder.consumer.events", "Events that a consumer judged, by what became of them.",
			name, attribute.String("outcome", string(outcome)))
	}
	return o
}

// note counts and logs what a transaction has committed.
func (c *Consumer) note(ctx context.Context, batch []*delivery) {
	var applied int64
	for _, d := range batch {
		switch d.judgement {
		case cursor.Apply:
			applied++
		case cursor.Pass:
			if c.observer.outcomes["passed"].Add(ctx, 1); c.routeOf(typeOf(&d.Event)) == noHandler && d.Event.Type != outbox.Skipped {
				c.notePassed(typeOf(&d.Event), 1)
			}
		case cursor.Drop, cursor.Leave:
			c.observer.outcomes["duplicate"].Add(ctx, 1)
		case cursor.Park:
			c.observer.outcomes[string(d.cause)].Add(ctx, 1)
			c.logParked(d)
		}
	}
	c.observer.outcomes["applied"].Add(ctx, applied)
}

func (c *Consumer) logParked(d *delivery) {
	log := c.log.With("aggregate", d.Event.Aggregate.String(), "version", d.Event.Version, "event_id", d.Event.ID)
	switch d.cause {
	case Gap:
		log.Debug("event parked until an earlier version is applied")
	case Failed:
		log.Warn("event failed and is parked", "attempts", d.attempts, "retry_in", d.retryIn, "error", pg.ErrorText(d.failure))
	case Fork:
		log.Error("event contradicts the applied history and is parked; an operator must resolve the fork")
	case Unhandled:
		log.Warn("event has no handler here and is parked, until one runs or its type is ignored", "type", d.Event.Type)
	case Conflict:
		log.Error("event comes from another outbox than its aggregate's earlier ones, and is parked; give each producer its own aggregate types")
	}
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
	ctx, span := o.tracer.Start(ctx, "process "+first.Aggregate.Type, trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(telemetry.Messaging(*o.system.Load(), "process", message.SubscribeTopicFromCtx(ctx))...))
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
