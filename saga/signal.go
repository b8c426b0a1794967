package saga

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/mediatype"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/state"
	"github.com/inorder/inorder/saga/internal/wire"
)

// Why a saga does not take a signal.
var (
	// ErrUnknownSignal means that none of the saga's steps waits for the signal.
	ErrUnknownSignal = errors.New("no step waits for that signal")
	// ErrNoAddressee means that no step waits for it at the address given to [To].
	ErrNoAddressee = flow.ErrNoAddressee
	// ErrAmbiguous means that it could be for several branches. Name one with [To].
	ErrAmbiguous = flow.ErrAmbiguous
	// ErrPast means that every step that waited for it has ended.
	ErrPast = flow.ErrPast

	errRepeated = errors.New("the saga has had a signal of that id")
)

// Signal is news for a saga from outside, such as a reviewer's verdict.
type Signal[T any] struct {
	name string
	body body[T]
}

// NewSignal returns the signal of the given name. It panics if the name is unfit.
func NewSignal[T any](name string) Signal[T] {
	if !isName(name) {
		panic(fmt.Errorf("saga.NewSignal: name %q %s", name, nameRule))
	}
	return Signal[T]{name: name}
}

// WithCodec returns the signal with a codec, as [Command.WithCodecs] does. An operator still sends it as JSON.
func (s Signal[T]) WithCodec(codec outbox.Codec[T]) Signal[T] {
	s.body.codec = codec
	return s
}

// SignalOption is [SignalID], [To] or [By].
type SignalOption struct{ set func(*flow.Message) }

// SignalID makes a signal count once: the saga passes over any later one of the
// same name and id, and its sender gets no error. An empty id is none.
func SignalID(id string) SignalOption { return SignalOption{func(m *flow.Message) { m.ID = id }} }

// To says which branch a signal is for. From the outside in, each part is the key of
// a branch of an [Each], or a step's name. Parts that leave no doubt can be left out.
func To(address ...string) SignalOption {
	return SignalOption{func(m *flow.Message) { m.To = address }}
}

// By names who sent a signal, for the saga's history.
func By(sender string) SignalOption {
	return SignalOption{func(m *flow.Message) { m.By = clean(sender) }}
}

// Send sends a saga the signal, which is kept until a step takes it. Its JSON, or base64, is at
// most 64 KiB. A saga accepts 1,000 in all, and fewer if they are over a KiB.
func (s Signal[T]) Send(ctx context.Context, client *Client, id string, value T, options ...SignalOption) error {
	payload, err := s.body.encode(ctx, id, value)
	if err != nil {
		return fmt.Errorf("signal %s: %w", s.name, err)
	}
	return client.signal(ctx, id, s.name, payload, true, options)
}

// Signal is [Signal.Send] for a payload of JSON, as an operator gives it. It is audited. It refuses
// a field that the signal's type lacks, and no payload unless that type is an empty struct.
func (c *Client) Signal(ctx context.Context, id, name string, payload json.RawMessage, options ...SignalOption) error {
	if len(payload) == 0 {
		payload = json.RawMessage("null")
	}
	return c.signal(ctx, id, name, wire.Pack(mediatype.JSON, payload), false, options)
}

func (c *Client) signal(ctx context.Context, id, name string, payload json.RawMessage, typed bool, options []SignalOption) error {
	message := flow.Message{Subject: flow.Signal, Name: name, Body: payload, By: c.by}
	for _, option := range options {
		option.set(&message)
	}
	if err := checkSignal(message); err != nil {
		return fmt.Errorf("signal %.80q to saga %.80q: %w", name, id, err)
	}
	err := c.act(ctx, "signal "+name+" to", id, func(tx pgx.Tx) error {
		saga, err := store.GetSagaWithDefinition(ctx, tx, c.db.Schema, id)
		if err != nil {
			return notFound(err)
		}
		if useless := uselessSignal(saga, message, typed); useless != nil {
			// A repeat, above all, is no error, though its step is past by now.
			refusal, err := engine.Envelope(id, "", message).Try(ctx, tx, c.db.Schema)
			return cmp.Or(err, refusals[refusal], useless)
		}
		if typed && !c.operator {
			return c.post(ctx, tx, id, message)
		}
		return c.postAudited(ctx, tx, "signal saga", id, message)
	})
	if errors.Is(err, errRepeated) {
		return nil
	}
	return err
}

func checkSignal(m flow.Message) error {
	switch {
	case !isName(m.Name):
		return ErrUnknownSignal
	case m.ID != "" && !wire.IsID(m.ID):
		return fmt.Errorf("its id must be at most %d bytes of text", wire.MaxIDBytes)
	case len(m.To) > 16 || slices.ContainsFunc(m.To, func(part string) bool { return !wire.IsID(part) }):
		return fmt.Errorf("its address must be at most 16 parts, each of 1 to %d bytes of text", wire.MaxIDBytes)
	}
	return checkPayload(m.Body)
}

func checkPayload(payload json.RawMessage) error {
	const most = 64 << 10
	switch {
	case len(payload) > most:
		return fmt.Errorf("payload is %d bytes; the limit is %d", len(payload), most)
	case !json.Valid(payload) || !utf8.Valid(payload):
		return errors.New("payload is not JSON")
	}
	return nil
}

// uselessSignal returns why no step could take a signal, or would misread it.
func uselessSignal(stored store.DefinedSaga, m flow.Message, typed bool) error {
	saga, forms, err := load(stored)
	if err != nil {
		return err
	}
	if err := saga.CheckSignal(m); err != nil || typed {
		return err
	}
	return forms[m.Name].Check(m.Body)
}

// load joins a saga to the steps and forms that the database has of its definition.
func load(stored store.DefinedSaga) (saga *flow.Saga, forms map[string]*state.Form, err error) {
	var steps []*flow.Step
	progress, err := engine.DecodeProgress(stored.Progress, stored.Branches)
	if err := errors.Join(err, json.Unmarshal([]byte(stored.Steps), &steps), json.Unmarshal([]byte(stored.Signals), &forms)); err != nil {
		return nil, nil, err
	}
	saga, err = flow.Load(steps, progress, stored.Instance, time.Time{})
	return saga, forms, err
}
