package inordertest

import (
	"context"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/retry"
)

// Subscriber wraps a subscriber with these faults. While the subscription lasts, each message comes until it is acked.
//
// It acks a message upstream on receipt, or a subscriber with one message in flight would leave it nothing to reorder.
// So what it holds when the subscription ends is not redelivered, unless the next one replays, as [Broker]'s do.
func (f Faults) Subscriber(subscriber message.Subscriber) message.Subscriber {
	s := &faultySubscriber{inner: subscriber, faults: f}
	s.open, s.close = context.WithCancel(context.Background())
	return s
}

type faultySubscriber struct {
	inner  message.Subscriber
	faults Faults
	open   context.Context
	close  context.CancelFunc
}

func (s *faultySubscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	in, err := s.inner.Subscribe(ctx, topic)
	if err != nil {
		return nil, err
	}
	return subscription(ctx, s.open, func(ctx context.Context, out chan<- *message.Message) {
		(&shuffler{dice: newDice(s.faults), out: out}).run(ctx, in)
	}), nil
}

func (s *faultySubscriber) Close() error {
	s.close()
	return s.inner.Close()
}

const (
	maxHeld = 64
	// holdFor is how long held messages wait for another to pass them.
	holdFor = 20 * time.Millisecond
)

// A shuffler serves one subscription.
type shuffler struct {
	dice *dice
	out  chan<- *message.Message
	held []*message.Message
}

func (s *shuffler) run(ctx context.Context, upstream <-chan *message.Message) {
	for {
		in, idle := upstream, (<-chan time.Time)(nil)
		if len(s.held) > 0 {
			idle = time.After(holdFor)
		}
		if len(s.held) >= maxHeld {
			in = nil
		}
		select {
		case msg, ok := <-in:
			if !ok {
				return
			}
			own := msg.Copy()
			msg.Ack()
			s.receive(ctx, own)
		case <-idle:
			s.release(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (s *shuffler) receive(ctx context.Context, msg *message.Message) {
	fate := s.dice.roll(msg)
	if fate.reorder {
		s.held = append(s.held, msg)
	} else {
		done := s.attempt(ctx, msg, fate)
		s.release(ctx)
		if !done {
			s.held = append(s.held, msg)
		}
	}
	if fate.duplicate {
		s.held = append(s.held, msg)
	}
}

// release tries the held messages, newest first, and keeps those that must come again.
func (s *shuffler) release(ctx context.Context) {
	slices.Reverse(s.held)
	s.held = slices.DeleteFunc(s.held, func(msg *message.Message) bool { return s.attempt(ctx, msg, s.dice.roll(msg)) })
}

func (s *shuffler) attempt(ctx context.Context, msg *message.Message, fate fate) (done bool) {
	retry.Sleep(ctx, fate.delay)
	return !fate.fail && deliver(ctx, s.out, msg) && !fate.loseAck
}
