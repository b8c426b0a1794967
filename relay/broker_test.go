package relay_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/outbox"
)

// topic is what a test's brokers have confirmed.
type topic struct {
	mu     sync.Mutex
	events []outbox.Event
}

// broker is a plain Watermill publisher whose reaction a test chooses.
type broker struct {
	*topic
	t        tester
	reaction atomic.Pointer[reaction]
}

// A reaction decides an event's fate. Nil confirms it.
type reaction = func(context.Context, outbox.Event) error

// errAckLost, as a reaction, stores the event and fails all the same.
var errAckLost = errors.New("ack lost")

// another returns a broker with its own reaction, and the same topic.
func (b *broker) another() *broker { return &broker{topic: b.topic, t: b.t} }

func (b *broker) react(r reaction) { b.reaction.Store(&r) }

// hang makes Publish block for matching events, whatever its context says,
// until release is called or the test ends.
func (b *broker) hang(matches func(outbox.Event) bool) (release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	b.t.Cleanup(release)
	b.react(func(_ context.Context, e outbox.Event) error {
		if matches(e) {
			<-released
		}
		return nil
	})
	return release
}

func (b *broker) Publish(_ string, messages ...*message.Message) error {
	for _, msg := range messages {
		e, err := outbox.FromMessage(msg)
		if r := b.reaction.Load(); err == nil && r != nil && *r != nil {
			err = (*r)(msg.Context(), e)
		}
		if err == nil || errors.Is(err, errAckLost) {
			b.mu.Lock()
			b.events = append(b.events, e)
			b.mu.Unlock()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (*broker) Close() error { return nil }

func (t *topic) confirmed() []outbox.Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.events)
}
