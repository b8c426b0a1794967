package outbox

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// emitter is a transaction that takes events along with its other statements.
type emitter interface{ Emit(Event) error }

// owner is a transaction of a Service, which knows the Service's outbox.
type owner interface{ Outbox() Outbox }

// Emit adds an event of this kind to tx, which is one that a Service gave you:
// in its Tx, a handler, a participant or a saga's step. The event goes to the
// Service's outbox, with the next statement or with the commit.
//
// What only the database can refuse, such as an empty id, fails the transaction
// then. To learn the event's version, or to give a codec your context, use [Kind.Append].
func (k Kind[T]) Emit(tx pgx.Tx, aggregateID string, value T) error {
	to, ok := tx.(emitter)
	if !ok {
		return errors.New("outbox: Emit needs a transaction of a Service; pass your own through Service.In, or use Append")
	}
	if own := (Outbox{}).in(tx).Schema; own != "" && k.Outbox.in(tx).Schema != own {
		return fmt.Errorf("outbox: the kind of %s names schema %q, but the transaction emits to %q", k.EventType, k.Outbox.Schema, own)
	}
	event, err := k.Event(aggregateID, value)
	if err != nil {
		return err
	}
	return to.Emit(event)
}

// in fills what o leaves unset from the Service that tx belongs to, if any.
func (o Outbox) in(tx pgx.Tx) Outbox {
	if tx, ok := tx.(owner); ok {
		own := tx.Outbox()
		o.Schema, o.MaxEventBytes, o.Notify = cmp.Or(o.Schema, own.Schema), cmp.Or(o.MaxEventBytes, own.MaxEventBytes), o.Notify || own.Notify
	}
	return o
}
