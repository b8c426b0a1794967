package engine

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/telemetry"
	"github.com/inorder/inorder/saga/internal/flow"
)

// observer measures and traces an engine's steps.
type observer struct {
	meter    telemetry.Meter
	tracer   trace.Tracer
	duration metric.Float64Histogram
	finished map[ending]telemetry.Counter
}

type ending struct {
	definition string
	status     flow.Status
}

func newObserver(config Config, plans []*Plan) *observer {
	meter := telemetry.NewMeter(config.MeterProvider, pg.Schema(config.Outbox.Schema))
	o := &observer{
		meter: meter, tracer: telemetry.Tracer(config.TracerProvider), finished: map[ending]telemetry.Counter{},
		duration: meter.Seconds("inorder.saga.step.duration", "Attempts at a step; for a remote one, from its command to the reply."),
	}
	for _, plan := range plans {
		for _, status := range []flow.Status{flow.Completed, flow.Compensated, flow.Terminated} {
			o.finished[ending{plan.Name, status}] = meter.Counter("inorder.saga.finished", "Sagas that ended, by how.",
				attribute.String("definition", plan.Name), attribute.String("status", string(status)))
		}
	}
	return o
}

// observation is an attempt at a step, as metrics and traces name it.
type observation struct {
	*observer
	definition, step, direction, sagaID string
	// parent is the span that started the saga, if there was one.
	parent trace.SpanContext
}

func (t *turn) observe(f *flow.Frame) observation {
	o := observation{t.observer, t.plan.Name, f.Step.Name, "do", t.row.ID, telemetry.Extract(t.row.Trace)}
	if f.Undoing {
		o.direction = "undo"
	}
	return o
}

// span starts the attempt's span, if the saga is traced.
func (o observation) span(ctx context.Context) (_ context.Context, end func(error)) {
	if !o.parent.IsValid() {
		return ctx, func(error) {}
	}
	ctx, span := o.tracer.Start(trace.ContextWithRemoteSpanContext(ctx, o.parent), o.direction+" "+o.step,
		trace.WithAttributes(attribute.String("definition", o.definition), attribute.String("inorder.saga", o.sagaID)))
	return ctx, func(err error) { telemetry.End(span, err) }
}

// start is span for an attempt that runs in this process, and so can be timed here.
func (o observation) start(ctx context.Context) (_ context.Context, end func(error)) {
	began := time.Now()
	ctx, endSpan := o.span(ctx)
	return ctx, func(err error) {
		endSpan(err)
		how := flow.Done
		if err != nil {
			how, _ = outcome(err)
		}
		o.record(ctx, how, time.Since(began))
	}
}

func (o observation) record(ctx context.Context, how flow.Event, took time.Duration) {
	if o.duration.Enabled(ctx) {
		o.duration.Record(ctx, max(took, 0).Seconds(), o.meter.Labels(
			attribute.String("definition", o.definition), attribute.String("step", o.step),
			attribute.String("direction", o.direction), attribute.String("outcome", string(how))))
	}
}

// roundTrip is a command's time until its reply, or its timeout.
type roundTrip struct {
	observation
	how  flow.Event
	took time.Duration
}

func awaitsReply(f *flow.Frame) bool { return f.Step.Kind == flow.Remote && f.Phase == flow.Waiting }

// noteReply comes before the saga receives m. Both times are the database's.
func (t *turn) noteReply(m flow.Message) {
	if m.Subject != flow.Reply || !t.observer.duration.Enabled(context.Background()) {
		return
	}
	for f := range t.saga.All() {
		if awaitsReply(f) && f.Command == m.Name {
			t.trips = append(t.trips, roundTrip{t.observe(f), m.Outcome, m.At.Sub(f.Due) + f.Step.Timeout})
		}
	}
}

// noteTimeouts comes after the saga has received its messages, and before it acts.
func (t *turn) noteTimeouts() {
	if !t.observer.duration.Enabled(context.Background()) {
		return
	}
	for f := range t.saga.All() {
		if awaitsReply(f) && !f.Stuck && !f.Due.After(t.saga.Now) {
			t.trips = append(t.trips, roundTrip{t.observe(f), flow.TimedOut, f.Step.Timeout})
		}
	}
}

// measure records what a turn has committed.
func (t *turn) measure(ctx context.Context, status flow.Status) {
	for _, trip := range t.trips {
		trip.record(ctx, trip.how, trip.took)
	}
	// A late result wakes a saga that has ended, and leaves nothing in its log.
	if finished, ok := t.observer.finished[ending{t.plan.Name, status}]; ok && len(t.saga.Log) > 0 {
		finished.Add(ctx, 1)
	}
}
