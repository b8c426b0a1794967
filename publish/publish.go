// Package publish is the contract between the relay and a broker: each record
// that is handed over comes back as confirmed, refused or unavailable.
package publish

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/outbox"
)

// ErrRefused marks a failure that is the record's own fault, such as its size.
// The relay makes a dead letter of an event that is refused often enough. Any
// other error is an outage, which is retried for ever and counts against no
// event. A broker may refuse a whole batch for one record, so report ErrRefused
// only for a record that failed alone.
var ErrRefused = errors.New("refused by the broker")

// ErrNoTopic marks an outage in which the broker answers that a topic is missing
// or forbidden. It tells the relay that another replica would do no better.
var ErrNoTopic = errors.New("topic is missing or forbidden")

// Record is an event on its way to a topic. The event must not be modified.
type Record struct {
	Topic string
	Event *outbox.Event
}

// Sender is the batch path. A Watermill publisher that also implements it is
// given many records at once.
type Sender interface {
	// Send starts to publish records, in any order, and returns without waiting
	// for the broker. It calls report once for each index, from any goroutine,
	// as soon as that record's fate is known: with nil once the broker has
	// durably confirmed it. When ctx ends it gives up on the rest.
	//
	// Send may be called concurrently, and again before earlier records are
	// reported. The report function does not block.
	Send(ctx context.Context, records []Record, report func(index int, err error))
}

// Cluster is a publisher that can tell which cluster it writes to, so that
// relays of one outbox do not split its events between two.
type Cluster interface {
	// ClusterID asks the brokers. It is empty if they have none.
	ClusterID(ctx context.Context) (string, error)
}

// Throttled is a publisher whose broker can tell it to slow down. Records then
// wait their turn, and to give up on them would only write them twice. So the
// time allowed for an answer counts from ThrottledUntil, if that is later than
// the sending.
type Throttled interface {
	// ThrottledUntil is the end of the latest pause that a broker has asked for,
	// or the zero time. It does not block.
	ThrottledUntil() time.Time
}

// SenderOf returns publisher's batch path if it has one. Otherwise it returns a
// Sender that publishes each record in a call and a goroutine of its own, since
// a Publish of many messages does not say how far it got.
func SenderOf(publisher message.Publisher) Sender {
	if sender, ok := publisher.(Sender); ok {
		return sender
	}
	return oneByOne{publisher}
}

type oneByOne struct{ publisher message.Publisher }

func (o oneByOne) Send(ctx context.Context, records []Record, report func(index int, err error)) {
	for i, record := range records {
		go func() { report(i, o.publish(ctx, record)) }()
	}
}

func (o oneByOne) publish(ctx context.Context, record Record) (err error) {
	defer func() {
		// No caller of ours could recover a panic on this goroutine.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("publisher panicked: %v", cause)
		}
	}()
	msg := record.Event.Message()
	msg.SetContext(ctx)
	return o.publisher.Publish(record.Topic, msg)
}
