// Package registry is an example of a codec of one's own: protobuf in the Schema Registry's framing, which
// is a zero byte, the schema's id, the message's place in the schema, and then the message.
package registry

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/protobuf"
)

// Codec frames what the embedded codec writes. It also inherits that one's way of reading JSON.
type Codec[M proto.Message] struct {
	protobuf.Codec[M]
	id    int
	index []int
}

// New registers a schema, the text of M's .proto file. Doing so at the start keeps the
// registry out of transactions, and stops a deploy whose schema it finds incompatible.
func New[M proto.Message](ctx context.Context, client *sr.Client, subject, schema string) (Codec[M], error) {
	registered, err := client.CreateSchema(ctx, subject, sr.Schema{Schema: schema, Type: sr.TypeProtobuf})
	if err != nil {
		return Codec[M]{}, fmt.Errorf("register the schema of %s: %w", subject, err)
	}
	var message M
	c := Codec[M]{id: registered.ID}
	for d := protoreflect.Descriptor(message.ProtoReflect().Descriptor()); d.Parent() != nil; d = d.Parent() {
		c.index = slices.Insert(c.index, 0, d.Index())
	}
	return c, nil
}

// ContentType differs from plain protobuf's, whose readers would stumble on the frame.
func (Codec[M]) ContentType() string { return "application/vnd.registry+protobuf" }

// Encode puts the frame before the message.
func (c Codec[M]) Encode(ctx context.Context, of outbox.Aggregate, message M) ([]byte, error) {
	return sr.Encode(message, new(sr.ConfluentHeader), c.id, c.index, func(any) ([]byte, error) {
		return c.Codec.Encode(ctx, of, message)
	})
}

// Decode takes any version of the schema: the registry has made sure that they are compatible.
func (c Codec[M]) Decode(ctx context.Context, of outbox.Aggregate, data []byte) (message M, err error) {
	var header sr.ConfluentHeader
	if _, data, err = header.DecodeID(data); err != nil {
		return message, fmt.Errorf("read the schema's id: %w", err)
	}
	if _, data, err = header.DecodeIndex(data, 0); err != nil {
		return message, fmt.Errorf("read the message's index: %w", err)
	}
	return c.Codec.Decode(ctx, of, data)
}
