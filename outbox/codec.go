package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/inorder/inorder/internal/boundedjson"
	"github.com/inorder/inorder/internal/jsonfit"
	"github.com/inorder/inorder/internal/mediatype"
)

// Codec turns values into payloads and back, for a [Kind] or for a saga's commands
// and signals. It is told whose payload it is, so that it can choose a key or a schema.
// Its methods may be called concurrently, and must not change data.
type Codec[T any] interface {
	// ContentType is the media type of what Encode returns, such as "application/protobuf".
	ContentType() string
	Encode(ctx context.Context, of Aggregate, value T) ([]byte, error)
	Decode(ctx context.Context, of Aggregate, data []byte) (T, error)
}

// JSONReader is for a [Codec] whose values have a JSON form of their own. Whatever the codec,
// JSON still comes: from before it was chosen, from SQL, and from operators. Without these
// methods encoding/json reads it, and refuses a field that T lacks.
type JSONReader[T any] interface {
	DecodeJSON(data []byte) (T, error)
	// JSONFields returns the names that its object may have, or nil if any JSON may do.
	JSONFields() []string
}

// HeaderContentType is the header, among the user's, that names a payload's codec.
// A kind with no codec leaves it out, which stands for JSON.
const HeaderContentType = "content-type"

// ErrContentType means that a payload was written by another codec than the one that is to read it.
var ErrContentType = errors.New("wrong content type")

// ContentType returns the event's [HeaderContentType], in whatever case it is spelled, or else "".
func (e *Event) ContentType() string {
	if value, ok := e.Headers[HeaderContentType]; ok {
		return strings.TrimSpace(value)
	}
	for name, value := range e.Headers {
		if strings.EqualFold(name, HeaderContentType) {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// JSON is encoding/json as a [Codec], to build others on. It is what a kind with no codec
// uses, except that its records have the header. It refuses a protobuf message that would not survive.
type JSON[T any] struct{}

// maxRequestBytes is the most that a Kafka broker takes at once, by default. The
// outbox that will append the event may have a higher limit than the kind's own.
const maxRequestBytes = 100 << 20

// ContentType returns "application/json".
func (JSON[T]) ContentType() string { return mediatype.JSON }

// Encode returns the value's JSON.
func (JSON[T]) Encode(_ context.Context, _ Aggregate, value T) ([]byte, error) {
	return boundedjson.Marshal(value, maxRequestBytes)
}

// Decode ignores fields that T lacks.
func (JSON[T]) Decode(_ context.Context, _ Aggregate, data []byte) (value T, err error) {
	if err := jsonfit.Check(reflect.TypeFor[T]()); err != nil {
		return value, err
	}
	err = json.Unmarshal(data, &value)
	return value, err
}

// decode reads the codec's own payloads, and JSON. One that names no content type and is not
// JSON is taken for the codec's: it was appended as plain bytes, or its headers were replaced.
func decode[T any](ctx context.Context, codec Codec[T], e *Event) (value T, err error) {
	got, own := e.ContentType(), codec.ContentType()
	switch {
	case mediatype.Same(got, own), got == "" && (mediatype.Same(own, mediatype.JSON) || !json.Valid(e.Payload)):
		return codec.Decode(ctx, e.Aggregate, e.Payload)
	case got != "" && !mediatype.IsJSON(got):
		return value, fmt.Errorf("%w: it is %.100q, and this code's codec is for %q", ErrContentType, got, own)
	}
	if reader, ok := codec.(JSONReader[T]); ok {
		value, err = reader.DecodeJSON(e.Payload)
	} else {
		err = jsonfit.Strict(e.Payload, &value)
	}
	if err != nil {
		return value, fmt.Errorf("it is JSON that does not fit %s: %w", reflect.TypeFor[T](), err)
	}
	return value, nil
}
