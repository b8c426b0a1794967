package kafka

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/IBM/sarama"
	wmkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/outbox"
)

// headerOrder is the order of inorder's headers. The user's follow.
var headerOrder = []string{
	outbox.HeaderID, outbox.HeaderAggregateType, outbox.HeaderAggregateID, outbox.HeaderVersion,
	outbox.HeaderEventType, outbox.HeaderCreatedAt, outbox.HeaderPreviousID,
}

// marshaler makes of a message the record that [encoder] makes of an event.
type marshaler struct{ cloudEvents CloudEvents }

func (m marshaler) Marshal(topic string, msg *message.Message) (*sarama.ProducerMessage, error) {
	record, err := wmkafka.DefaultMarshaler{}.Marshal(topic, m.cloudEvents.message(msg))
	if err != nil {
		return nil, err
	}
	if id := msg.Metadata.Get(outbox.HeaderAggregateID); id != "" {
		record.Key = sarama.StringEncoder(id)
	}
	record.Value = sarama.ByteEncoder(notNull(msg.Payload))
	rank := func(h sarama.RecordHeader) uint { return uint(slices.Index(headerOrder, string(h.Key))) } // -1 comes last.
	slices.SortFunc(record.Headers, func(a, b sarama.RecordHeader) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), bytes.Compare(a.Key, b.Key))
	})
	return record, nil
}

// notNull keeps an empty payload from becoming a deletion.
func notNull(payload []byte) []byte {
	if payload == nil {
		return []byte{}
	}
	return payload
}

// Generous allowances for what Kafka adds to the fields of an event.
const (
	recordOverhead = 200 // Our headers' names, the version, the time and lengths.
	headerOverhead = 8
	batchOverhead  = 400 // The batch's header and the topic's name.
)

// sizeOf is at least the size of the event's record.
func sizeOf(e *outbox.Event) int {
	size := recordOverhead + len(e.Payload) + len(e.ID) + len(e.PreviousID) + len(e.Type) +
		len(e.Aggregate.Type) + 2*len(e.Aggregate.ID)
	for name, value := range e.Headers {
		size += headerOverhead + len(name) + len(value)
	}
	return size
}

// encoder builds record batches in memory that it uses again after each
// request. When a slice grows, earlier records keep pointing into the old one.
type encoder struct {
	text       []byte
	headers    []sarama.RecordHeader
	headerPtrs []*sarama.RecordHeader
	records    []sarama.Record
	recordPtrs []*sarama.Record
}

// batch returns a batch that is valid until reset.
func (enc *encoder) batch(parcels []*parcel, settings *sarama.Config) *sarama.RecordBatch {
	first := len(enc.recordPtrs)
	for i, p := range parcels {
		e, firstHeader := p.Event, len(enc.headerPtrs)
		enc.header(outbox.HeaderID, e.ID)
		for name, value := range e.Metadata() {
			enc.header(name, value)
		}
		enc.records = append(enc.records, sarama.Record{
			OffsetDelta: int64(i),
			Key:         enc.bytes(e.Aggregate.ID),
			Value:       notNull(e.Payload),
			Headers:     enc.headerPtrs[firstHeader:],
		})
		enc.recordPtrs = append(enc.recordPtrs, &enc.records[len(enc.records)-1])
	}
	now := time.Now() // Not the event's time, or retention could delete an old backlog on arrival.
	return &sarama.RecordBatch{
		Version:              2,
		PartitionLeaderEpoch: -1,
		ProducerID:           -1,
		ProducerEpoch:        -1,
		FirstSequence:        -1,
		Codec:                settings.Producer.Compression,
		CompressionLevel:     settings.Producer.CompressionLevel,
		FirstTimestamp:       now,
		MaxTimestamp:         now,
		LastOffsetDelta:      int32(len(parcels) - 1), //nolint:gosec // A batch holds a few thousand at most.
		Records:              enc.recordPtrs[first:],
	}
}

func (enc *encoder) header(name, value string) {
	enc.headers = append(enc.headers, sarama.RecordHeader{Key: enc.bytes(name), Value: enc.bytes(value)})
	enc.headerPtrs = append(enc.headerPtrs, &enc.headers[len(enc.headers)-1])
}

func (enc *encoder) bytes(s string) []byte {
	enc.text = append(enc.text, s...)
	return enc.text[len(enc.text)-len(s):]
}

func (enc *encoder) reset() {
	clear(enc.records) // Let go of the payloads.
	clear(enc.recordPtrs)
	*enc = encoder{enc.text[:0], enc.headers[:0], enc.headerPtrs[:0], enc.records[:0], enc.recordPtrs[:0]}
}
