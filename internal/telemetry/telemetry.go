// Package telemetry is what inorder's packages share of OpenTelemetry. It uses
// the API alone: the application chooses an SDK, or none.
package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/internal/pg"
)

const scope = "github.com/inorder/inorder"

// Parent is the header that names an event's trace.
const Parent = "traceparent"

// Tracer returns inorder's tracer from provider, or else from otel's.
func Tracer(provider trace.TracerProvider) trace.Tracer {
	return cmp.Or(provider, otel.GetTracerProvider()).Tracer(scope)
}

// Inject returns the W3C headers of ctx's span, or nil if it has none. The
// format is fixed, and carries no baggage, since the headers are stored.
func Inject(ctx context.Context) map[string]string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return nil
	}
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	return headers
}

// Extract returns the span that headers name. It is not valid if they name none.
func Extract(headers map[string]string) trace.SpanContext {
	if headers[Parent] == "" {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(headers)))
}

// Event returns the attributes that name an event on a span.
func Event(id, aggregate string, version int64) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("messaging.message.id", id), attribute.String("inorder.aggregate", aggregate), attribute.Int64("inorder.version", version),
	}
}

// System names the broker behind a Watermill publisher or subscriber, for the attribute messaging.system.
func System(pubsub any) string {
	if strings.Contains(strings.ToLower(fmt.Sprintf("%T", pubsub)), "kafka") {
		return "kafka"
	}
	return "watermill"
}

// Messaging returns what OpenTelemetry's conventions require of a span whose
// operation is "send" or "process". The topic is empty if it is not known.
func Messaging(system, operation, topic string) []attribute.KeyValue {
	required := []attribute.KeyValue{
		attribute.String("messaging.system", system),
		attribute.String("messaging.operation.name", operation), attribute.String("messaging.operation.type", operation),
	}
	if topic != "" {
		required = append(required, attribute.String("messaging.destination.name", topic))
	}
	return required
}

// End ends a span, as failed unless err is nil.
func End(span trace.Span, err error) {
	if err != nil && span.IsRecording() {
		span.SetStatus(codes.Error, pg.ErrorText(err))
		span.SetAttributes(attribute.String("error.type", fmt.Sprintf("%T", err)))
	}
	span.End()
}

// Meter makes the instruments of one schema.
type Meter struct {
	metric.Meter
	schema attribute.KeyValue
}

// NewMeter returns inorder's meter from provider, or else from otel's.
func NewMeter(provider metric.MeterProvider, schema pg.Schema) Meter {
	return Meter{cmp.Or(provider, otel.GetMeterProvider()).Meter(scope), attribute.String("schema", schema.Name())}
}

// Labels returns the schema's label and the given ones.
func (m Meter) Labels(labels ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(append([]attribute.KeyValue{m.schema}, labels...)...))
}

// Counter is one series of a counter.
type Counter struct {
	counter metric.Int64Counter
	labels  []metric.AddOption
}

// Counter returns a series. It starts at zero, so that its first rise shows as one.
func (m Meter) Counter(name, description string, labels ...attribute.KeyValue) Counter {
	c := Counter{usable(m.Int64Counter(name, metric.WithDescription(description))), []metric.AddOption{m.Labels(labels...)}}
	c.counter.Add(context.Background(), 0, c.labels...)
	return c
}

// Enabled reports whether anything receives the counter.
func (c Counter) Enabled(ctx context.Context) bool { return c.counter.Enabled(ctx) }

// Add adds n.
func (c Counter) Add(ctx context.Context, n int64) {
	if n > 0 {
		c.counter.Add(ctx, n, c.labels...)
	}
}

// Seconds returns a histogram of durations. The alert on lag needs the bound at 2.
func (m Meter) Seconds(name, description string) metric.Float64Histogram {
	return usable(m.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(.002, .005, .01, .025, .05, .1, .25, .5, 1, 2, 5, 15, 60, 300, 3600)))
}

// Gauge returns a gauge that a callback is to observe.
func (m Meter) Gauge(name, unit, description string) metric.Float64ObservableGauge {
	return usable(m.Float64ObservableGauge(name, metric.WithDescription(description), metric.WithUnit(unit)))
}

// usable leaves an error to otel's handler. The instrument works regardless, and
// trouble with signals must not keep events from flowing.
func usable[T any](instrument T, err error) T {
	if err != nil {
		otel.Handle(err)
	}
	return instrument
}
