// Package protobuf is the codec for protobuf messages. Programs that do not import it link no protobuf.
package protobuf

import (
	"bytes"
	"context"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/inorder/inorder/internal/jsonfit"
	"github.com/inorder/inorder/outbox"
)

// Codec is an [outbox.Codec] and an [outbox.JSONReader] for M, a pointer to a generated message.
type Codec[M proto.Message] struct{}

// ContentType returns "application/protobuf".
func (Codec[M]) ContentType() string { return "application/protobuf" }

// Encode returns the binary form. Equal messages give equal bytes, so that an event can be appended again under its id.
func (Codec[M]) Encode(_ context.Context, _ outbox.Aggregate, message M) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(message)
}

// Decode keeps fields that M lacks, as protobuf does.
func (Codec[M]) Decode(_ context.Context, _ outbox.Aggregate, data []byte) (M, error) {
	message := empty[M]()
	return message, proto.Unmarshal(data, message)
}

// DecodeJSON reads protobuf's JSON form, or what encoding/json wrote before the codec was chosen.
// It refuses a field that M lacks. Null is the empty message.
func (Codec[M]) DecodeJSON(data []byte) (M, error) {
	message, plain := empty[M](), empty[M]()
	err := protojson.Unmarshal(data, message)
	if err != nil && jsonfit.Strict(data, plain) == nil {
		return plain, nil
	}
	return message, err
}

// JSONFields returns both spellings of each field's name.
func (Codec[M]) JSONFields() []string {
	descriptor := empty[M]().ProtoReflect().Descriptor()
	fields, names := descriptor.Fields(), []string{}
	if fields.Len() > 0 && descriptor.FullName().Parent() == "google.protobuf" || descriptor.ExtensionRanges().Len() > 0 {
		return nil // Well-known types have forms of their own, and extensions any name.
	}
	for i := range fields.Len() {
		names = append(names, fields.Get(i).TextName(), fields.Get(i).JSONName())
	}
	return slices.Compact(names)
}

func empty[M proto.Message]() M {
	var none M
	return none.ProtoReflect().Type().New().Interface().(M)
}

// JSON holds a message inside something that is stored as JSON, such as a saga's state. It is written
// in protobuf's JSON form, and read as [Codec.DecodeJSON] does. A nil Message is null.
type JSON[M proto.Message] struct{ Message M }

// MarshalJSON implements json.Marshaler.
func (j JSON[M]) MarshalJSON() ([]byte, error) {
	if !j.Message.ProtoReflect().IsValid() {
		return []byte("null"), nil
	}
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(j.Message)
}

// UnmarshalJSON implements json.Unmarshaler.
func (j *JSON[M]) UnmarshalJSON(data []byte) (err error) {
	if *j = (JSON[M]{}); !bytes.Equal(data, []byte("null")) {
		j.Message, err = Codec[M]{}.DecodeJSON(data)
	}
	return err
}
