package kafka

import (
	"context"

	"github.com/IBM/sarama"
	wmkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
)

// delivery is one showing of a record to the handler, and its message's context.
type delivery struct {
	context.Context
	cancel context.CancelFunc
	record *sarama.ConsumerMessage
	msg    *message.Message
}

func newDelivery(ctx context.Context, record *sarama.ConsumerMessage) *delivery {
	d := &delivery{record: record}
	d.Context, d.cancel = context.WithCancel(ctx)
	d.msg, _ = wmkafka.DefaultMarshaler{}.Unmarshal(record) // It accepts any record.
	d.msg.SetContext(d)
	return d
}

// acked waits for the handler's answer, or for the context to end.
func (d *delivery) acked() bool {
	defer d.cancel()
	select {
	case <-d.msg.Acked():
		return true
	case <-d.msg.Nacked():
	case <-d.Done():
	}
	select {
	case <-d.msg.Acked(): // Just before a Close.
		return true
	default:
		return false
	}
}

// Value answers watermill-kafka's accessors.
func (d *delivery) Value(key any) any {
	switch key {
	case partitionKey:
		return d.record.Partition
	case offsetKey:
		return d.record.Offset
	case timestampKey:
		return d.record.Timestamp
	case recordKeyKey:
		return d.record.Key
	}
	return d.Context.Value(key)
}

var (
	partitionKey = keyOf(wmkafka.MessagePartitionFromCtx)
	offsetKey    = keyOf(wmkafka.MessagePartitionOffsetFromCtx)
	timestampKey = keyOf(wmkafka.MessageTimestampFromCtx)
	recordKeyKey = keyOf(wmkafka.MessageKeyFromCtx)
)

// keyOf returns the context key that an accessor asks for. watermill-kafka
// exports neither the keys nor a way to set them.
func keyOf[T any](accessor func(context.Context) (T, bool)) any {
	asked := &keyRecorder{Context: context.Background()}
	accessor(asked)
	return asked.key
}

type keyRecorder struct {
	context.Context
	key any
}

func (r *keyRecorder) Value(key any) any {
	r.key = key
	return nil
}
