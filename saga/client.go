package saga

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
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
	// ErrFinished means that the saga is completed or compensated.
	ErrFinished = errors.New("saga has finished")
	// ErrNotStuck means that there is nothing to resume.
	ErrNotStuck = errors.New("saga is not stuck")
	// ErrUnknownSignal means that none of the saga's steps waits for the signal.
	ErrUnknownSignal = errors.New("no step waits for that signal")
)

// Client inspects and steers sagas. It needs no definitions and no engine in its process.
type Client struct {
	db   pg.DB
	tx   pgx.Tx
	bell *engine.Bell
}

// NewClient returns a client of the sagas in a schema; "" stands for "inorder".
func NewClient(pool *pgxpool.Pool, schema string) (*Client, error) {
	if pool == nil {
		return nil, errors.New("saga: pool is nil")
	}
	if err := pg.Schema(schema).Validate(); err != nil {
		return nil, fmt.Errorf("saga: Schema: %w", err)
	}
	return &Client{db: pg.DB{Pool: pool, Schema: pg.Schema(schema)}, bell: engine.NewBell()}, nil
}

// In returns a client whose Signal, Cancel and Resume take effect if, and only
// if, tx commits. The saga stands still until tx ends.
func (c *Client) In(tx pgx.Tx) *Client { return &Client{db: c.db, tx: tx, bell: c.bell} }

const maxSignalBytes = 64 << 10

// Signal sends a saga a signal whose payload is JSON of at most 64 KiB; nil
// stands for null. The signal is kept until a [Wait] step takes it. A saga
// accepts 1,000 in all, and fewer if they are over a KiB.
func (c *Client) Signal(ctx context.Context, id, name string, payload json.RawMessage) error {
	if len(payload) == 0 {
		payload = json.RawMessage("null")
	}
	switch {
	case !isName(name):
		return fmt.Errorf("saga %.80q: %w: %.80q", id, ErrUnknownSignal, name)
	case len(payload) > maxSignalBytes:
		return fmt.Errorf("signal %s: payload is %d bytes; the limit is %d", name, len(payload), maxSignalBytes)
	case !json.Valid(payload) || !utf8.Valid(payload):
		return fmt.Errorf("signal %s: payload is not JSON", name)
	}
	return c.post(ctx, id, flow.Message{Subject: flow.Signal, Name: name, Body: payload})
}

// Cancel turns a saga back. If it returns nil the saga will not complete, and
// otherwise it returns [ErrTooLate] or another error and changes nothing. A local
// step in progress ends first. Cancelling a saga that has turned back does nothing.
func (c *Client) Cancel(ctx context.Context, id, reason string) error {
	return c.post(ctx, id, flow.Message{Subject: flow.Cancel, Detail: pg.ErrorText(errors.New(reason))})
}

// Resume gives the stuck steps of a saga a new round of attempts.
func (c *Client) Resume(ctx context.Context, id string) error {
	return c.post(ctx, id, flow.Message{Subject: flow.Resume})
}

// problems maps the answers of the SQL function.
var problems = map[string]error{
	"not found":        ErrNotFound,
	"too late":         ErrTooLate,
	"finished":         ErrFinished,
	"not stuck":        ErrNotStuck,
	"unknown signal":   ErrUnknownSignal,
	"too many signals": errors.New("it has had 1,000 signals or 1,000 KiB of them, which is the limit"),
}

func (c *Client) post(ctx context.Context, id string, message flow.Message) (err error) {
	problem := "not found"
	post := engine.Post(id, "", message, &problem)
	switch {
	case !wire.IsID(id):
	case c.tx != nil:
		err = c.db.Schema.Explain(c.tx.QueryRow(ctx, c.db.Schema.SQL(post.SQL), post.Args...).Scan(&problem))
	default:
		err = c.db.Run(ctx, post)
	}
	if err == nil {
		err = problems[problem]
	}
	if err != nil {
		return fmt.Errorf("%s saga %.80q: %w", message.Subject, id, err)
	}
	c.bell.Ring()
	return nil
}
