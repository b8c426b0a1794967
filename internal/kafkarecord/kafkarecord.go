// Package kafkarecord is the one mapping between events or messages and Kafka's
// records. It is watermill-kafka's, with the aggregate's id as the key.
package kafkarecord

import (
	"maps"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/outbox"
)

// Message returns a record's message. They share the payload.
func Message(r *kgo.Record) *message.Message {
	msg := message.NewMessage("", r.Value)
	for _, h := range r.Headers {
		if h.Key == outbox.HeaderID {
			msg.UUID = string(h.Value)
		} else {
			msg.Metadata[h.Key] = string(h.Value)
		}
	}
	return msg
}

// EventOf returns the event whose record is the message's. It has no version if the message is no event.
func EventOf(msg *message.Message) *outbox.Event {
	e, err := outbox.FromMessage(msg)
	if err != nil {
		e = outbox.Event{ID: msg.UUID, Payload: msg.Payload, Headers: msg.Metadata}
		e.Aggregate.ID = msg.Metadata[outbox.HeaderAggregateID]
	}
	return &e
}

// Encoder builds records in memory that they share. When a slice grows, earlier records keep the old one.
type Encoder struct {
	text    []byte
	headers []kgo.RecordHeader
}

// NewEncoder returns one with room for so many usual records.
func NewEncoder(records int) *Encoder {
	return &Encoder{make([]byte, 0, 200*records), make([]kgo.RecordHeader, 0, 8*records)}
}

// Encode fills in r's key, value and headers.
func (enc *Encoder) Encode(r *kgo.Record, e *outbox.Event) {
	first := len(enc.headers)
	if enc.header(outbox.HeaderID, e.ID); e.Version == 0 {
		maps.All(e.Headers)(enc.header)
	} else {
		e.Metadata()(enc.header)
	}
	r.Headers = slices.Clip(enc.headers[first:])
	if r.Value = e.Payload; r.Value == nil {
		r.Value = []byte{} // Kafka takes a null value for a deletion.
	}
	if e.Aggregate.ID != "" {
		r.Key = []byte(e.Aggregate.ID)
	}
}

func (enc *Encoder) header(name, value string) bool {
	enc.text = append(enc.text, value...)
	enc.headers = append(enc.headers, kgo.RecordHeader{Key: name, Value: slices.Clip(enc.text[len(enc.text)-len(value):])})
	return true
}

// Size is about the size of a batch of records.
func Size(records []*kgo.Record) int {
	size := 100
	for _, r := range records {
		size += 20 + len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			size += 4 + len(h.Key) + len(h.Value)
		}
	}
	return size
}
