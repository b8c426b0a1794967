package admin

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/inorder/inorder/internal/telemetry"
	"github.com/inorder/inorder/saga"
)

const (
	// statusFreshness is how long collections share a reading, or its failure.
	statusFreshness = 5 * time.Second
	// statusPatience leaves half of Prometheus's default scrape timeout.
	statusPatience = 5 * time.Second
)

// RegisterMetrics reports [Admin.Status] as gauges of provider, or of otel's
// global one if that is nil, until the registration is ended. However often they
// are collected, the status is read at most once in 5 seconds.
//
// While the status cannot be read, inorder.status.up is 0 and all the other
// gauges are absent. The error goes to otel's error handler.
func (a *Admin) RegisterMetrics(provider metric.MeterProvider) (metric.Registration, error) {
	meter := telemetry.NewMeter(provider, a.db.Schema)
	var all []metric.Observable
	gauge := func(name, unit, description string) metric.Float64ObservableGauge {
		g := meter.Gauge(name, unit, description)
		all = append(all, g)
		return g
	}
	var (
		up          = gauge("inorder.status.up", "", "1 if the status could be read. If not, the other gauges are absent.")
		problems    = gauge("inorder.problems", "{problem}", "Problems that the status shows, by code.")
		backlog     = gauge("inorder.backlog", "{event}", "Committed events that the broker has not confirmed.")
		oldest      = gauge("inorder.backlog.oldest", "s", "How long the oldest of them has waited.")
		holds       = gauge("inorder.holds", "{aggregate}", "Aggregates that are held, by reason.")
		deadLetters = gauge("inorder.dead_letters", "{event}", "Events that wait for an operator to retry or skip them.")
		relays      = gauge("inorder.relays", "{relay}", "Live relays.")
		wal         = gauge("inorder.wal.retained", "By", "WAL that the slots of the WAL source keep.")
		parked      = gauge("inorder.parked", "{event}", "Events that a consumer has parked, by cause.")
		setAside    = gauge("inorder.set_aside", "{record}", "Records that a consumer could not read as events.")
		replicas    = gauge("inorder.consumer.replicas", "{replica}", "Live replicas of a consumer on a topic.")
		stalled     = gauge("inorder.consumer.stalled", "s", "How long events have waited at a replica with none finishing.")
		lag         = gauge("inorder.consumer.lag", "{record}", "Records of a topic that a consumer has not read.")
		behind      = gauge("inorder.consumer.behind", "s", "Every record older than this has been read.")
		retention   = gauge("inorder.consumer.retention", "s", "How long the topic keeps records.")
		losses      = gauge("inorder.consumer.losses", "{loss}", "Times that a consumer missed records, until that is repaired or accepted.")
		passed      = gauge("inorder.consumer.passed", "{event}", "Events that a consumer has passed over, by type.")
		sagas       = gauge("inorder.sagas", "{saga}", "Unfinished sagas, by status.")
		overdue     = gauge("inorder.sagas.overdue", "{saga}", "Sagas that have had work due for over a minute.")
	)
	status := a.sharedStatus()
	return meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		observe := func(g metric.Float64ObservableGauge, n int64, labels ...attribute.KeyValue) {
			o.ObserveFloat64(g, float64(n), meter.Labels(labels...))
		}
		s := status(ctx)
		if s == nil {
			observe(up, 0)
			return nil // An error would keep some exporters from sending that.
		}
		observe(up, 1)
		observe(backlog, s.Events)
		o.ObserveFloat64(oldest, s.OldestSeconds, meter.Labels())
		for reason, n := range s.HeldBy {
			observe(holds, n, attribute.String("reason", string(reason)))
		}
		observe(deadLetters, s.DeadLetters)
		if !s.OnlyConsumes || len(s.Relays) > 0 {
			observe(relays, int64(len(s.Relays)))
		}
		byCode := map[string]int64{}
		for _, problem := range s.Problems {
			byCode[problem.Code]++
		}
		for code, n := range byCode {
			observe(problems, n, attribute.String("code", code))
		}
		observe(wal, s.RetainedWAL())
		for _, c := range s.Consumers {
			name := attribute.String("consumer", c.Name)
			for cause, n := range c.ByCause() {
				observe(parked, n, name, attribute.String("cause", string(cause)))
			}
			observe(setAside, c.SetAside, name)
			for _, r := range c.Topics {
				topic := attribute.String("topic", r.Topic)
				observe(replicas, r.Replicas, name, topic)
				observe(stalled, int64(r.StalledSeconds), name, topic)
				if r.Positioned {
					observe(lag, r.Lag, name, topic)
					observe(behind, int64(r.BehindSeconds), name, topic)
				}
				if r.RetentionSeconds > 0 {
					observe(retention, int64(r.RetentionSeconds), name, topic)
				}
			}
			var times int64
			for _, loss := range c.Losses {
				times += loss.Times
			}
			observe(losses, times, name)
			for _, t := range c.Types {
				if t.Passed > 0 {
					observe(passed, t.Passed, name, attribute.String("aggregate_type", t.AggregateType), attribute.String("event_type", t.EventType))
				}
			}
		}
		for _, c := range s.Sagas {
			name := attribute.String("definition", c.Definition)
			for status, n := range map[saga.Status]int{saga.Running: c.Running, saga.Compensating: c.Compensating, saga.Stuck: c.Stuck} {
				observe(sagas, int64(n), name, attribute.String("status", string(status)))
			}
			observe(overdue, int64(c.Overdue), name)
		}
		return nil
	}, all...)
}

// sharedStatus returns a function that returns a recent status, or nil.
func (a *Admin) sharedStatus() func(context.Context) *Status {
	var (
		mu     sync.Mutex
		latest *Status
		readAt time.Time
	)
	return func(ctx context.Context) *Status {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(readAt) < statusFreshness {
			return latest
		}
		ctx, cancel := context.WithTimeout(ctx, statusPatience)
		defer cancel()
		s, err := a.Status(ctx)
		if latest, readAt = &s, time.Now(); err != nil {
			latest = nil
			otel.Handle(err)
		}
		return latest
	}
}
