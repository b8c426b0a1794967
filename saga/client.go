package saga

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/wake"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
)

// Errors of a client. None aborts the caller's transaction.
var (
	// ErrNotFound means that no saga has the id. It may have been swept.
	ErrNotFound = errors.New("no such saga")
	// ErrIDTaken means that the id belongs to another kind of saga.
	ErrIDTaken = errors.New("id belongs to another kind of saga")
	// ErrTooLate means that the saga is completed or past its point of no return.
	ErrTooLate = errors.New("too late to cancel")
	// ErrTurnedBack tells an operator that there was nothing left to cancel.
	ErrTurnedBack = errors.New("saga has already turned back; if an undo is stuck, resume the saga, mark the undo as done, or terminate the saga")
	// ErrFinished means that the saga is completed, compensated or terminated.
	ErrFinished = errors.New("saga has finished")
	// ErrErased means that the saga has ended, and its state has been erased.
	ErrErased = errors.New("saga has been erased")
	// ErrNotStuck means that there is nothing to resume, or to mark as done.
	ErrNotStuck = errors.New("saga is not stuck")
)

// Client inspects and steers sagas. It needs no definitions and no engine in its process.
type Client struct {
	carrier
	db       pg.DB
	notifier *engine.Notifier
	tx       pgx.Tx
	// by is who acts. An operator's signals are audited too, and a needless Cancel is an error.
	by       string
	operator bool
}

type carrier = wake.Carrier

// NewClient returns a client of the sagas in a schema; "" stands for "inorder".
func NewClient(pool *pgxpool.Pool, schema string) (*Client, error) {
	if pool == nil {
		return nil, errors.New("saga: pool is nil")
	}
	if err := pg.Schema(schema).Validate(); err != nil {
		return nil, fmt.Errorf("saga: Schema: %w", err)
	}
	notifier := engine.NewNotifier()
	return &Client{carrier: wake.Carry(notifier.Call), db: pg.DB{Pool: pool, Schema: pg.Schema(schema)}, notifier: notifier}, nil
}

// In returns a client whose signals and other actions take effect if, and only
// if, tx commits. The saga stands still until tx ends.
func (c *Client) In(tx pgx.Tx) *Client {
	in := *c
	in.tx = tx
	return &in
}

// As returns the client of an operator, whom the history and the audit log then name.
func (c *Client) As(operator string) *Client {
	as := *c
	as.by, as.operator = clean(operator), true
	return &as
}

// Wake has the engine that shares this client look for work now. Call it after a long
// transaction that started or signalled a saga has committed, to spare the wait for a poll.
func (c *Client) Wake() { c.notifier.Wake() }

// clean makes a person's words fit to store.
func clean(text string) string { return pg.ErrorText(errors.New(text)) }

var refusals = map[store.Refusal]error{
	store.SagaNotFound:   ErrNotFound,
	store.CancelTooLate:  ErrTooLate,
	store.SagaTurnedBack: ErrTurnedBack,
	store.SagaFinished:   ErrFinished,
	store.SagaNotStuck:   ErrNotStuck,
	store.UnknownSignal:  ErrUnknownSignal,
	store.RepeatedSignal: errRepeated,
	store.TooManySignals: errors.New("it has had 1,000 signals or 1,000 KiB of them, which is the limit"),
}

// act runs an action on one saga, in the client's transaction or else in a durable one of its own.
func (c *Client) act(ctx context.Context, verb, id string, action func(pgx.Tx) error) (err error) {
	switch {
	case !wire.IsID(id):
		err = ErrNotFound
	case c.tx != nil:
		err = action(c.tx)
	default:
		err = store.Durably(ctx, c.db, action)
	}
	if err != nil {
		return fmt.Errorf("%s saga %.80q: %w", verb, id, err)
	}
	c.Wake()
	return nil
}

func (c *Client) post(ctx context.Context, tx pgx.Tx, id string, message flow.Message) error {
	refusal, err := engine.Envelope(id, "", message).Post(ctx, tx, c.db.Schema)
	if err != nil {
		return err
	}
	return refusals[refusal]
}

// postAudited posts a message, and audits it if the saga takes it. The message's Detail is the note.
func (c *Client) postAudited(ctx context.Context, tx pgx.Tx, action, id string, message flow.Message) error {
	if err := c.post(ctx, tx, id, message); err != nil {
		return err
	}
	entry := store.AuditEntry{Actor: message.By, Note: message.Detail, Action: action, Subject: id, Detail: message.Name}
	return store.Exec(ctx, tx, c.db.Schema, store.Audit(entry))
}
