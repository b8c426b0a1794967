package saga

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/inorder/inorder/internal/jsonfit"
	"github.com/inorder/inorder/internal/mediatype"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/state"
	"github.com/inorder/inorder/saga/internal/wire"
)

// body is how a request, a reply or a signal is written. With no codec it is JSON.
type body[T any] struct{ codec outbox.Codec[T] }

// kind lets a body be written and read by the rules of an event's payload.
func (b body[T]) kind() outbox.Kind[T] {
	return outbox.Kind[T]{AggregateType: "saga", EventType: reflect.TypeFor[T]().String(), Codec: b.codec}
}

func (b body[T]) encode(ctx context.Context, sagaID string, value T) (json.RawMessage, error) {
	if b.codec == nil {
		text, err := state.Encode(value)
		return wire.Pack(mediatype.JSON, text), err
	}
	event, err := b.kind().EventContext(ctx, sagaID, value)
	if err != nil {
		return nil, err
	}
	return state.Encode(wire.Pack(event.ContentType(), event.Payload)) // For its checks.
}

func (b body[T]) decode(ctx context.Context, sagaID string, text []byte) (T, error) {
	contentType, data := wire.Unpack(text)
	if b.codec == nil && mediatype.Same(contentType, mediatype.JSON) {
		return state.Decode[T](data)
	}
	kind := b.kind()
	return kind.DecodeContext(ctx, outbox.Event{
		Aggregate: outbox.Aggregate{Type: kind.AggregateType, ID: sagaID}, Payload: data, Headers: map[string]string{outbox.HeaderContentType: contentType},
	})
}

// read is decode for an answer. JSON that does not fit never will, but a codec's failure may pass.
func (b body[T]) read(ctx context.Context, sagaID string, answer []byte) (T, error) {
	value, err := b.decode(ctx, sagaID, answer)
	if contentType, _ := wire.Unpack(answer); err != nil && mediatype.IsJSON(contentType) {
		err = &engine.MalformedError{Err: err}
	}
	return value, err
}

// contentType is what b reads beside JSON.
func (b body[T]) contentType() string {
	if b.codec == nil {
		return mediatype.JSON
	}
	return b.codec.ContentType()
}

// form returns what an operator's JSON must fit.
func (b body[T]) form() *state.Form {
	reader, ok := b.codec.(outbox.JSONReader[T])
	if !ok {
		form, _ := state.FormOf[T]() // A body is held to less than a state is.
		return form
	}
	form := &state.Form{}
	if names := reader.JSONFields(); names != nil {
		form.Fields = map[string]*state.Form{}
		for _, name := range names {
			form.Fields[name] = nil
		}
	}
	return form
}

// lossy names what JSON would lose of a T that has no codec.
func (b body[T]) lossy() error {
	if b.codec != nil {
		return nil
	}
	return state.CheckMessage[T]()
}

// mustFit panics if a T has no codec, and is a protobuf message that needs one.
func (b body[T]) mustFit(command string) {
	if err := jsonfit.Check(reflect.TypeFor[T]()); err != nil && b.codec == nil {
		panic(fmt.Errorf("saga.Handle: command %s: %w", command, err))
	}
}

// reader makes a T of an answer: a reply, a signal, a call's result or a child's state.
type reader[T any] func(ctx context.Context, sagaID string, answer []byte) (T, error)

// readJSON is the reader of answers that never leave the engine, and so have no codec.
func readJSON[T any](_ context.Context, _ string, answer []byte) (T, error) {
	value, err := state.Decode[T](answer)
	if err != nil {
		return value, &engine.MalformedError{Err: err}
	}
	return value, nil
}

// recording returns record as a function of the state's and the answer's JSON.
func recording[S, T any](read reader[T], record func(*S, T) error) engine.Record {
	return func(ctx context.Context, sagaID string, stored, answer []byte) ([]byte, error) {
		value, err := read(ctx, sagaID, answer)
		if err != nil {
			return nil, err
		}
		return state.Update(stored, func(s *S) error { return record(s, value) })
	}
}

// noting is recording for a function that cannot fail, and may be nil.
func noting[S, T any](read reader[T], record func(*S, T)) engine.Record {
	if record == nil {
		return nil
	}
	return recording(read, func(s *S, value T) error {
		record(s, value)
		return nil
	})
}

// answering returns the part of an action that gives its answer, which is JSON, to record, which may be nil.
func answering[S, T any](record func(*S, T)) engine.Action {
	if record == nil {
		return engine.Action{}
	}
	return engine.Action{Record: noting(readJSON[T], record), Answer: body[T]{}.form(), Lossy: body[T]{}.lossy()}
}
