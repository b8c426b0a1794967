package relay

import (
	"context"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

type instantSender struct{}

func (instantSender) Send(_ context.Context, records []publish.Record, report func(int, error)) {
	for i := range records {
		report(i, nil)
	}
}

// BenchmarkSignals measures what signals add to each event, in waves of 1,000.
func BenchmarkSignals(b *testing.B) {
	records := make([]publish.Record, 1000)
	for i := range records {
		records[i].Event = &outbox.Event{CreatedAt: time.Now()}
	}
	observed := func(config Config) publish.Sender {
		o := newObserver(config, instantSender{})
		o.clock.Store(&clock{time.Now(), time.Now()})
		return o
	}
	for name, sender := range map[string]publish.Sender{
		"bare":        instantSender{},
		"no provider": observed(Config{}),
		"metrics":     observed(Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(metric.NewManualReader()))}),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				ctx, cancel := context.WithCancel(b.Context())
				sender.Send(ctx, records, func(int, error) {})
				cancel()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(records)), "ns/event")
		})
	}
}
