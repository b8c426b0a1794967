package publish_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

// tinyBroker is a Watermill publisher that tells a message's own fault from an outage.
type tinyBroker struct{}

func (tinyBroker) Publish(_ string, messages ...*message.Message) error {
	for _, msg := range messages {
		if len(msg.Payload) > 8 {
			return fmt.Errorf("%w: more than 8 bytes", publish.ErrRefused)
		}
	}
	return nil
}

func (tinyBroker) Close() error { return nil }

func ExampleSenderOf() {
	records := []publish.Record{
		{Topic: "order", Event: &outbox.Event{ID: "a", Payload: []byte("small")}},
		{Topic: "order", Event: &outbox.Event{ID: "b", Payload: []byte("far too large")}},
	}
	fates := []chan error{make(chan error, 1), make(chan error, 1)}
	publish.SenderOf(tinyBroker{}).Send(context.Background(), records, func(i int, err error) { fates[i] <- err })

	for i, fate := range fates {
		switch err := <-fate; {
		case err == nil:
			fmt.Println(records[i].Event.ID, "is confirmed")
		case errors.Is(err, publish.ErrRefused):
			fmt.Println(records[i].Event.ID, "is", err)
		default:
			fmt.Println(records[i].Event.ID, "met an outage")
		}
	}
	// Output:
	// a is confirmed
	// b is refused by the broker: more than 8 bytes
}
