package inordertest

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

// Watch wraps a publisher so that h records what is sent and what is confirmed. Give the result straight to the
// relays, outside any [Faults]. It keeps the publisher's batch path.
func (h *History) Watch(publisher message.Publisher) message.Publisher {
	return watched{Publisher: publisher, history: h}
}

type watched struct {
	message.Publisher
	history *History
}

func (w watched) Publish(topic string, messages ...*message.Message) error {
	events := eventsIn(messages)
	w.history.record(sent, events...)
	if err := w.Publisher.Publish(topic, messages...); err != nil {
		return err
	}
	w.history.record(confirmed, events...)
	return nil
}

func (w watched) Send(ctx context.Context, records []publish.Record, report func(index int, err error)) {
	events := make([]outbox.Event, len(records))
	for i, record := range records {
		events[i] = *record.Event
	}
	w.history.record(sent, events...)
	publish.SenderOf(w.Publisher).Send(ctx, records, func(index int, err error) {
		if err == nil {
			w.history.Confirmed(events[index])
		}
		report(index, err)
	})
}

// eventsIn leaves out the messages that are not events.
func eventsIn(messages []*message.Message) []outbox.Event {
	events := make([]outbox.Event, 0, len(messages))
	for _, msg := range messages {
		if event, err := outbox.FromMessage(msg); err == nil {
			events = append(events, event)
		}
	}
	return events
}
