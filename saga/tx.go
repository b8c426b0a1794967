package saga

import (
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/eventtx"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/engine"
)

// Tx is the READ COMMITTED transaction of a local step. The engine ends it, so
// Commit and Rollback return an error, and it is closed once the step has returned.
type Tx struct {
	pgx.Tx
	Attempt
	emit  func(outbox.Event) error
	sagas Client
}

// Sagas returns a client in the step's transaction, to signal other sagas with. To start
// one, give both to [Definition.Start].
func (tx *Tx) Sagas() *Client { return tx.sagas.In(tx) }

// Emit appends an event to the engine's outbox if the step succeeds, at no cost in
// round trips. An event that the outbox refuses fails the step. For a typed kind, see [outbox.Kind.Emit].
func (tx *Tx) Emit(event outbox.Event) error { return tx.emit(event) }

// Outbox returns that of the Service which runs the step, if one does. An append that names no schema goes there.
func (tx *Tx) Outbox() (box outbox.Outbox) {
	if lent, ok := tx.Tx.(*eventtx.Tx); ok {
		box = lent.Outbox()
	}
	return box
}

// Emit is [Tx.Emit] for an event of a typed kind. Events that name the same
// aggregate form one ordered stream.
func Emit[T any](tx *Tx, kind outbox.Kind[T], aggregateID string, value T) error {
	event, err := kind.Event(aggregateID, value)
	if err != nil {
		return err
	}
	return tx.Emit(event)
}

// Attempt describes one run of a step's Do or Undo.
type Attempt struct {
	SagaID string
	// Step is the step's name, followed inside an [Each] or a [Repeat] by its index: "reserve[2]".
	Step string
	// Key is an idempotency key, in the form of a UUID. It is the same on every
	// attempt, on any replica, and differs for every other step, undo and saga.
	Key string
	// Number counts attempts from 1, and starts again when the saga is resumed.
	Number int

	// Undoes is, in an undo, the Key of the action to undo.
	Undoes string
	// Uncertain means that an earlier call of the action may or may not have
	// taken effect. Its result is not in the state.
	Uncertain bool
	// Cause is, in an undo, why the saga turned back.
	Cause Entry
}

func attemptOf(a engine.Attempt) Attempt {
	return Attempt{
		SagaID: a.SagaID, Step: a.Step, Key: a.Key, Number: a.Number,
		Undoes: a.Undoes, Uncertain: a.Uncertain, Cause: entryOf(a.Cause),
	}
}

func txOf(tx engine.Tx) *Tx {
	return &Tx{
		Tx: tx.Tx, Attempt: attemptOf(tx.Attempt), emit: tx.Emit,
		sagas: Client{db: tx.DB, notifier: tx.Notifier, by: "saga " + tx.Attempt.SagaID},
	}
}
