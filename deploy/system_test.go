package deploy_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/metrictest"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

func TestMain(m *testing.M) { testharness.Main(m) }

// system is a shop in which an order's event starts a saga with each kind of step.
type system struct {
	*inordertest.DB
	t        *testing.T
	metrics  *metrictest.Provider
	spans    *tracetest.InMemoryExporter
	tracing  *sdktrace.TracerProvider
	broker   *inordertest.Broker
	engine   *saga.Engine
	checkout *saga.Definition[order]
}

type order struct{ ID string }

func newSystem(t *testing.T) *system {
	t.Parallel()
	s := &system{DB: inordertest.NewDB(t), t: t, metrics: metrictest.New(t), spans: tracetest.NewInMemoryExporter(), broker: inordertest.NewBroker()}
	s.tracing = sdktrace.NewTracerProvider(sdktrace.WithSyncer(s.spans))
	quiet := slog.New(slog.DiscardHandler)

	reserve := saga.NewCommand[string, bool]("stock", "Reserve")
	reserving := saga.Call(reserve, func(o order) string { return o.ID }, nil)
	s.checkout = saga.Define("checkout",
		saga.Remote[order]{Name: "reserve", Do: reserving},
		saga.Remote[order]{
			Name: "ask", When: func(o order) bool { return o.ID == "unheard" }, Timeout: 50 * time.Millisecond,
			Do: saga.Call(saga.NewCommand[string, bool]("nobody", "Ask"), func(o order) string { return o.ID }, nil),
		},
		saga.External[order]{Name: "pay", Do: saga.Invoke(func(context.Context, saga.Attempt, order) (bool, error) { return true, nil }, nil)},
		saga.Local[order]{Name: "ship", Do: func(_ context.Context, tx *saga.Tx, o *order) error {
			tx.Emit(outbox.Event{Aggregate: outbox.Aggregate{Type: "parcel", ID: o.ID}, Type: "Shipped"})
			return nil
		}})
	s.engine = must(saga.NewEngine(s.Pool, saga.Config{
		Schema: s.Schema, Logger: quiet, MeterProvider: s.metrics, TracerProvider: s.tracing,
	}, s.checkout))

	shop := must(consumer.New(s.Pool, consumer.Config{
		Name: "shop", Schema: s.Schema, Logger: quiet, MeterProvider: s.metrics, TracerProvider: s.tracing,
	}))
	shop.Handle("order", "Placed", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		_, err := s.checkout.Start(ctx, tx, s.engine.Client, e.Aggregate.ID, order{e.Aggregate.ID})
		return err
	})
	s.engine.HandleReplies(shop)
	stock := must(saga.NewParticipant(shop, saga.ParticipantConfig{Name: "stock", Schema: s.Schema}))
	saga.Handle(stock, reserve, func(_ context.Context, _ pgx.Tx, r saga.Request[string]) (bool, error) {
		if r.Body == "waiting" {
			return false, saga.ReplyLater
		}
		return true, nil
	})
	router := must(message.NewRouter(message.RouterConfig{}, nil))
	for _, topic := range []string{"order", stock.Topic(), s.engine.ReplyTopic()} {
		shop.AddTo(router, topic, s.broker)
	}
	s.run(router.Run)
	s.run(s.engine.Run)
	s.run(must(relay.New(s.Pool, s.broker, relay.Config{
		Schema: s.Schema, Logger: quiet, MeterProvider: s.metrics, TracerProvider: s.tracing,
	})).Run)
	return s
}

func (s *system) run(service func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- service(s.t.Context()) }()
	s.t.Cleanup(func() { check(s.t, <-done) })
}

func (s *system) place(ctx context.Context, id string) {
	s.t.Helper()
	check(s.t, pgx.BeginFunc(ctx, s.Pool, func(tx pgx.Tx) error {
		_, err := outbox.Outbox{Schema: s.Schema}.Append(ctx, tx, outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: id}, Type: "Placed"})
		return err
	}))
}

var check = testharness.NoError

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
