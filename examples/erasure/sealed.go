package erasure

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
)

// Sealed is an [outbox.Codec] that encrypts a value's JSON with the key of its subject.
type Sealed[T any] struct {
	Keys Keys
	// Subject says whose value it is. That stays readable, so it is an id and not a name.
	Subject func(T) string
}

type envelope struct {
	Subject string `json:"subject"`
	Sealed  []byte `json:"sealed"`
}

// ContentType names the envelope.
func (Sealed[T]) ContentType() string { return "application/vnd.example.sealed" }

// Encode binds the payload to its aggregate, so that it decrypts under no other.
func (s Sealed[T]) Encode(ctx context.Context, of outbox.Aggregate, value T) ([]byte, error) {
	subject := s.Subject(value)
	plain, err := outbox.JSON[T]{}.Encode(ctx, of, value)
	if err != nil {
		return nil, err
	}
	if err := s.Keys.create(ctx, subject); err != nil {
		return nil, err
	}
	cipher, err := s.Keys.cipher(ctx, subject)
	if err != nil {
		return nil, err
	}
	return json.Marshal(envelope{subject, cipher.Seal(nil, nil, plain, []byte(of.String()))})
}

// Decode returns [ErrForgotten] once the key is gone.
func (s Sealed[T]) Decode(ctx context.Context, of outbox.Aggregate, data []byte) (value T, err error) {
	var e envelope
	if err := json.Unmarshal(data, &e); err != nil {
		return value, err
	}
	cipher, err := s.Keys.cipher(ctx, e.Subject)
	if err != nil {
		return value, err
	}
	plain, err := cipher.Open(nil, nil, e.Sealed, []byte(of.String()))
	if err != nil {
		return value, err
	}
	return outbox.JSON[T]{}.Decode(ctx, of, plain)
}

// On is [consumer.On], but passes over a forgotten subject's events, which that would park.
func On[T any](c *consumer.Consumer, kind outbox.Kind[T], handle func(context.Context, pgx.Tx, outbox.Event, T) error) {
	c.Handle(kind.AggregateType, kind.EventType, func(ctx context.Context, tx pgx.Tx, event outbox.Event) error {
		value, err := kind.DecodeContext(ctx, event)
		if errors.Is(err, ErrForgotten) {
			return nil
		} else if err != nil {
			return err
		}
		return handle(ctx, tx, event, value)
	})
}
