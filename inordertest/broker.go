package inordertest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/outbox"
)

// A Broker is a publisher that records messages in memory, and a subscriber that replays them. Each subscription
// reads its topic from the start, one message at a time, like a new consumer group on a single partition.
type Broker struct {
	open  context.Context
	close context.CancelFunc

	mu     sync.Mutex
	all    []*message.Message
	topics map[string][]*message.Message
	grown  chan struct{} // closed and replaced by each Publish
	// readers holds each open subscription's place.
	readers map[*reader]bool
}

type reader struct {
	topic string
	acked int
}

// NewBroker returns an empty broker.
func NewBroker() *Broker {
	b := &Broker{topics: map[string][]*message.Message{}, grown: make(chan struct{}), readers: map[*reader]bool{}}
	b.open, b.close = context.WithCancel(context.Background())
	return b
}

var errClosed = errors.New("inordertest: the broker is closed")

// Publish records messages.
func (b *Broker) Publish(topic string, messages ...*message.Message) error {
	if b.open.Err() != nil {
		return errClosed
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, msg := range messages {
		msg = msg.Copy()
		b.all, b.topics[topic] = append(b.all, msg), append(b.topics[topic], msg)
	}
	close(b.grown)
	b.grown = make(chan struct{})
	return nil
}

// Events returns the events on all topics, in the order published, duplicates included.
func (b *Broker) Events() []outbox.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	return eventsIn(b.all)
}

// Subscribe delivers a topic's messages until ctx ends or the broker closes. A nacked message comes again.
func (b *Broker) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if b.open.Err() != nil {
		return nil, errClosed
	}
	r := &reader{topic: topic}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readers[r] = true
	return subscription(ctx, b.open, func(ctx context.Context, out chan<- *message.Message) {
		defer func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			delete(b.readers, r)
		}()
		for next := 0; ctx.Err() == nil; {
			b.mu.Lock()
			r.acked = next
			messages, grown := b.topics[topic], b.grown
			b.mu.Unlock()
			switch {
			case next == len(messages):
				select {
				case <-grown:
				case <-ctx.Done():
				}
			case deliver(ctx, out, messages[next]):
				next++
			default:
				retry.Sleep(ctx, redeliveryPause)
			}
		}
	}), nil
}

// Unacked describes each open subscription that has messages still to ack.
func (b *Broker) Unacked() (behind []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for r := range b.readers {
		if left := len(b.topics[r.topic]) - r.acked; left > 0 {
			behind = append(behind, fmt.Sprintf("a subscription to %s has not acked %d of its messages", r.topic, left))
		}
	}
	return behind
}

// Close ends the subscriptions and refuses further messages. Events still works.
func (b *Broker) Close() error {
	b.close()
	return nil
}

const redeliveryPause = 5 * time.Millisecond

// subscription runs feed until either context ends, and then closes the channel.
func subscription(ctx, open context.Context, feed func(context.Context, chan<- *message.Message)) <-chan *message.Message {
	out := make(chan *message.Message)
	go func() {
		defer close(out)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		feed(ctx, out)
	}()
	return out
}

// deliver sends a copy of msg and reports whether it was acked.
func deliver(ctx context.Context, out chan<- *message.Message, msg *message.Message) bool {
	msg = msg.Copy()
	msg.SetContext(ctx)
	select {
	case out <- msg:
	case <-ctx.Done():
		return false
	}
	select {
	case <-msg.Acked():
		return true
	case <-msg.Nacked():
	case <-ctx.Done():
	}
	return false
}
