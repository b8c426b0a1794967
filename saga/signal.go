package saga

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/saga/internal/state"
)

// Signal is news for a saga from outside, such as a reviewer's verdict.
type Signal[T any] struct{ name string }

// NewSignal returns the signal of the given name. It panics if the name is unfit.
func NewSignal[T any](name string) Signal[T] {
	if !isName(name) {
		panic(fmt.Errorf("saga.NewSignal: name %q %s", name, nameRule))
	}
	return Signal[T]{name}
}

// Send is [Client.Signal] with a typed value.
func (s Signal[T]) Send(ctx context.Context, client *Client, id string, value T) error {
	payload, err := state.Encode(value)
	if err != nil {
		return fmt.Errorf("signal %s: %w", s.name, err)
	}
	return client.Signal(ctx, id, s.name, payload)
}

// form returns what the signal's payload must fit.
func (Signal[T]) form() *state.Form {
	form, _ := state.FormOf[T]() // What JSON loses, a sender cannot have sent.
	return form
}
