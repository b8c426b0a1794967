package consumer_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
)

var noRetries = consumer.Config{RetryDelay: time.Hour}

// forbidParking makes parking an event fail, so that its message is never acked.
func (f *fixture) forbidParking() { f.exec(`ALTER TABLE parked ADD CHECK (false)`) }

func TestEventsInFlightTogetherWaitInMemory(t *testing.T) {
	f := setUp(t)
	f.forbidParking()
	g := newGate(t)
	in := f.feed(f.consumer(g.holding("a1")))
	sent := in.send(event("a", 1), event("a", 4), event("a", 3), event("a", 2), event("a", 3))
	in.deliver(event("b", 1))
	wantUnacked(t, sent...)
	g.open()
	awaitAcks(t, sent...)
	f.wantEffects("a", ids("a", 4)...)
}

func TestLongParkedRunIsAppliedOnceEach(t *testing.T) {
	f := setUp(t)
	var calls atomic.Int64
	counting := func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		calls.Add(1)
		return record(ctx, tx, e)
	}
	in := f.feed(f.consumerOn(f.Pool, consumer.Config{MaxBatch: 16}, counting))
	f.feed(f.consumer(counting))
	for version := int64(100); version > 0; version-- {
		in.deliver(event("a", version))
	}
	f.awaitEffects("a", ids("a", 100)...)
	equal(t, "calls", 100, calls.Load())
}

func TestRetryMiddlewareRetriesBeforeParking(t *testing.T) {
	f := setUp(t)
	f.forbidParking()
	var calls atomic.Int64
	c := f.consumer(failing("a1", new(atomic.Bool), func(context.Context, pgx.Tx) error {
		if calls.Add(1) < 3 {
			return errBoom
		}
		return nil
	}))
	in := f.feed(c, middleware.Retry{MaxRetries: 2, InitialInterval: time.Millisecond}.Middleware)
	awaitAcks(t, in.send(event("a", 1), event("a", 2))...)
	f.wantEffects("a", "a1", "a2")
	equal(t, "calls", 3, calls.Load())
}

func TestEndlessRetryMiddlewareIsCutShort(t *testing.T) {
	f := setUp(t)
	config := consumer.Config{Timeout: time.Second, RetryDelay: time.Hour}
	endless := middleware.Retry{MaxRetries: 1 << 30, InitialInterval: time.Hour, MaxInterval: time.Hour}
	f.feed(f.consumerOn(f.Pool, config, failing("a1", new(atomic.Bool), boom)), endless.Middleware).deliver(event("a", 1))
	f.wantParked("a1 failed")
}

func TestTimeoutMiddlewareBoundsTheHandler(t *testing.T) {
	f := setUp(t)
	config := consumer.Config{Timeout: time.Hour, RetryDelay: time.Hour}
	in := f.feed(f.consumerOn(f.Pool, config, newGate(t).holding("a1")), middleware.Timeout(time.Second))
	in.deliver(event("a", 1))
	f.wantParked("a1 failed")
}

func TestRecovererComposes(t *testing.T) {
	f := setUp(t)
	c := f.consumerOn(f.Pool, noRetries, failing("a1", new(atomic.Bool), func(context.Context, pgx.Tx) error { panic("oops") }))
	faulty := func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if msg.UUID == "b1" {
				panic("in middleware")
			}
			return next(msg)
		}
	}
	f.feed(c, middleware.Recoverer, faulty).deliver(event("a", 1), event("b", 1), event("c", 1))
	f.wantParked("a1 failed", "b1 failed")
	f.wantEffects("c", "c1")
}

func TestParkedEventsPassThroughMiddlewareWithTheirCorrelationID(t *testing.T) {
	f := setUp(t)
	type key struct{}
	tag := func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			middleware.SetCorrelationID("generated", msg)
			msg.SetContext(context.WithValue(msg.Context(), key{}, message.SubscribeTopicFromCtx(msg.Context())))
			return next(msg)
		}
	}
	c := f.consumer(func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		topic, _ := ctx.Value(key{}).(string)
		e.ID = topic + " " + e.Headers[middleware.CorrelationIDMetadataKey]
		return record(ctx, tx, e)
	})
	second := event("a", 2)
	second.Headers = map[string]string{middleware.CorrelationIDMetadataKey: "given"}
	f.feed(c, tag, middleware.CorrelationID).deliver(second, event("a", 1))
	f.awaitEffects("a", "order generated", "order given")
}

func TestAckThatTheHandlerDidNotEarnLosesNothing(t *testing.T) {
	sink := gochannel.NewGoChannel(gochannel.Config{}, nil)
	t.Cleanup(func() { _ = sink.Close() })
	poison, err := middleware.PoisonQueue(sink, "poison")
	if err != nil {
		t.Fatal(err)
	}
	for name, m := range map[string]message.HandlerMiddleware{
		"PoisonQueue":  poison,
		"InstantAck":   middleware.InstantAck,
		"IgnoreErrors": middleware.NewIgnoreErrors([]error{errBoom}).Middleware,
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			var healed atomic.Bool
			f.feed(f.consumer(failing("a1", &healed, boom)), m).deliver(event("a", 1), event("a", 2))
			f.wantParked("a1 failed", "a2 gap")
			healed.Store(true)
			f.awaitEffects("a", "a1", "a2")
		})
	}
}

// seenAll is a deduplicator's memory that claims every message until told otherwise.
type seenAll struct{ forgotten atomic.Bool }

func (s *seenAll) IsDuplicate(context.Context, string) (bool, error) { return !s.forgotten.Load(), nil }

func TestDeduplicatorLosesNothing(t *testing.T) {
	f := setUp(t)
	var memory seenAll
	deduplicator := &middleware.Deduplicator{Repository: &memory, Timeout: testharness.Patience}
	f.feed(f.consumer(record), deduplicator.Middleware).deliver(event("a", 1))
	if p := f.parked(); len(p) != 1 || !strings.Contains(p[0].LastError, "middleware acked") {
		t.Fatalf("parked: %+v", p)
	}
	memory.forgotten.Store(true)
	f.awaitEffects("a", "a1")
}

func TestParkedEventReturnsByItsOwnTopic(t *testing.T) {
	f := setUp(t)
	in := f.feed(f.consumer(failing("a1", new(atomic.Bool), boom)))
	other := gochannel.NewGoChannel(gochannel.Config{}, nil)
	f.route(f.consumer(record), "invoice", other)
	in.deliver(event("a", 1))
	in.stop()
	_, err := f.operator.Retry(ctx, "billing", outbox.Aggregate{})
	f.must(err)

	// An event that came by no router is anybody's, so it shows that the replica has polled.
	_ = f.consumer(failing("b1", new(atomic.Bool), boom)).Apply(ctx, event("b", 1))
	testharness.Eventually(t, "a poll", func() bool { return len(f.parked()) < 2 })
	f.wantParked("a1 failed")
}

func TestRouterRefusesToRunWithoutTheSchema(t *testing.T) {
	f := setUp(t)
	c, err := consumer.New(f.Pool, consumer.Config{Name: "billing", Schema: "nowhere"})
	f.must(err)
	if err := f.refusal(c, &feed{}); !errors.Is(err, migrations.ErrNotMigrated) {
		t.Errorf("Subscribe returned %v", err)
	}
}

// refusal returns why a router would not run c. One whose Run has failed cannot be closed, so this asks its subscriber.
func (f *fixture) refusal(c *consumer.Consumer, sub message.Subscriber) (refusal error) {
	f.run(func(router *message.Router) {
		router.AddSubscriberDecorators(func(sub message.Subscriber) (message.Subscriber, error) {
			_, refusal = sub.Subscribe(ctx, "order")
			return gochannel.NewGoChannel(gochannel.Config{}, nil), nil
		})
		c.AddTo(router, "order", sub)
	})()
	return refusal
}

func TestOneConsumerTakesSeveralTopics(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	c.Handle("invoice", "", record)
	broker := gochannel.NewGoChannel(gochannel.Config{}, nil)
	f.run(func(router *message.Router) {
		c.AddTo(router, "order", broker)
		c.AddTo(router, "invoice", broker)
	})
	for _, version := range []int64{3, 1, 2} {
		ordered, invoiced := event("a", version), event("b", version)
		invoiced.Aggregate.Type = "invoice"
		f.must(broker.Publish("order", ordered.Message()))
		f.must(broker.Publish("invoice", invoiced.Message()))
	}
	f.awaitEffects("a", ids("a", 3)...)
	f.awaitEffects("b", ids("b", 3)...)
}
