package consumer_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

func TestStopLetsARunningHandlerFinishAndBeginsNoOther(t *testing.T) {
	f := setUp(t)
	g := newGate(t)
	var calls atomic.Int64
	c := f.consumerOn(f.Pool, consumer.Config{Concurrency: 1}, func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		calls.Add(1)
		return g.holding("a1")(ctx, tx, e)
	})
	in := f.feed(c)
	running := in.send(event("a", 1))
	testharness.Receive(t, g.reached)
	waiting := in.send(event("a", 2), event("b", 1))
	testharness.Eventually(t, "b1 to wait", c.AwaitsConnection)

	stopped := make(chan struct{})
	go func() {
		in.stop()
		close(stopped)
	}()
	testharness.Eventually(t, "the stop to turn b1 away", func() bool { return !c.AwaitsConnection() })
	g.open()
	<-stopped

	awaitAcks(t, running...)
	wantUnacked(t, waiting...)
	f.wantEffects("a", "a1")
	f.wantParked()
	equal(t, "calls", 1, calls.Load())
}

func TestHandlerThatOutlastsTheGraceIsNeitherParkedNorAcked(t *testing.T) {
	for name, heedsContext := range map[string]bool{"heeds its context": true, "ignores it": false} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			g := newGate(t)
			c := f.consumerOn(f.Pool, consumer.Config{Timeout: time.Hour}, failing("a1", new(atomic.Bool), func(ctx context.Context, _ pgx.Tx) error {
				if g.arrive(); heedsContext {
					<-ctx.Done()
					return ctx.Err()
				}
				g.pass()
				return nil
			}))
			c.SetStopGrace(50 * time.Millisecond)
			in := f.feed(c)
			sent := in.send(event("a", 1), event("a", 2))
			testharness.Receive(t, g.reached)
			in.stop()
			wantUnacked(t, sent...)
			f.wantEffects("a")
			f.wantParked()
		})
	}
}

func TestStopWhileMiddlewareHoldsAMessageIsNoFailure(t *testing.T) {
	f := setUp(t)
	g := newGate(t)
	in := f.feed(f.consumer(record), func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			g.arrive()
			<-msg.Context().Done()
			return next(msg)
		}
	})
	sent := in.send(event("a", 1))
	testharness.Receive(t, g.reached)
	in.stop()
	wantUnacked(t, sent...)
	f.wantParked()
	equal(t, "connections in use", 0, f.Pool.Stat().AcquiredConns())
}
