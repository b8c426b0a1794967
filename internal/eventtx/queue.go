package eventtx

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/internal/lockorder"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// queue is what a transaction and its savepoints share.
type queue struct {
	// ctx is the transaction's, for calls that take none.
	ctx context.Context
	box outbox.Outbox
	// inner is nil until BEGIN has been sent on conn. Only Run sets conn and options.
	inner   pgx.Tx
	conn    *pgx.Conn
	options pgx.TxOptions
	eager   bool

	events     []queued
	savepoints int
	// refusal is the error of the event that aborted the transaction.
	refusal error
	misused bool
	appends atomic.Bool
}

// queued is an event, and the statement that appends it.
type queued struct {
	outbox.Event
	statement *pgx.QueuedQuery
}

func (q *queue) add(event outbox.Event) error {
	event = q.box.Traced(q.ctx, event)
	var batch pgx.Batch
	if err := q.box.Queue(&batch, event, nil); err != nil {
		return err
	}
	// The caller may reuse these. They are copied only now that the size has been checked.
	event.Payload, event.Headers = bytes.Clone(event.Payload), maps.Clone(event.Headers)
	statement := batch.QueuedQueries[0]
	for i, arg := range statement.Arguments {
		if _, isPayload := arg.([]byte); isPayload {
			statement.Arguments[i] = event.Payload
		}
	}
	q.appends.Store(true)
	q.events = append(q.events, queued{event, statement})
	return nil
}

// waiting reports whether anything must go ahead of the next statement.
func (q *queue) waiting() bool { return q.inner == nil || len(q.events) > 0 }

// flush sends what waits, in a round trip of its own.
func (q *queue) flush(ctx context.Context) error {
	if !q.waiting() {
		return nil
	}
	results, err := q.send(ctx)
	if results != nil {
		return results.Close()
	}
	return err
}

// send sends what waits and then the statements, in one round trip, and returns
// the statements' results. With no results and no error, nothing waits any more,
// and the caller must still run the statements.
func (q *queue) send(ctx context.Context, statements ...*pgx.QueuedQuery) (pgx.BatchResults, error) {
	lockorder.Sort(q.events, func(e queued) lockorder.Key {
		return lockorder.Key{Type: e.Aggregate.Type, ID: e.Aggregate.ID, Version: e.Version}
	})
	var batch pgx.Batch
	begins, sendBatch := q.inner == nil, q.conn.SendBatch
	if begins {
		batch.BeginTx(q.options)
	} else {
		sendBatch = q.inner.SendBatch
	}
	// pgx changes the statements that it sends, and these may be sent again.
	for _, event := range q.events {
		batch.Queue(event.statement.SQL, event.statement.Arguments...)
	}
	for _, statement := range statements {
		batch.Queue(statement.SQL, statement.Arguments...).Fn = statement.Fn
	}
	results := sendBatch(ctx, &batch)

	var err error
	if begins {
		if _, err = results.Exec(); err == nil {
			q.inner = results.Tx()
		}
	}
	for err == nil && len(q.events) > 0 {
		if err = q.events[0].statement.Fn(results); err == nil {
			q.events = q.events[1:]
		}
	}
	if err == nil {
		return results, nil
	}
	for _, statement := range batch.QueuedQueries {
		statement.Fn = nil // It did not run, so it has no result to read.
	}
	_ = results.Close() // It repeats err.

	switch {
	case q.inner != nil && pg.Code(err) != "":
		return nil, q.aborted(err)
	case len(statements) == 0:
		return nil, pg.Schema(q.box.Schema).Explain(err)
	}
	// Nothing ran, perhaps for a fault in the statements. Apart, each side gets its own error.
	alone := q.flush(ctx)
	if alone != nil && q.refusal == nil && pg.Code(alone) == "" {
		return nil, err // It says why the connection is gone.
	}
	return nil, alone
}

// aborted returns the error to report for one that the server gave in place of
// the first queued event's result. Such an error can be a later statement's,
// since a batch is parsed whole before any of it runs.
func (q *queue) aborted(err error) error {
	event := q.events[0]
	q.events = nil // Any rollback that lets the transaction go on goes back past them.
	unprepared, isUnprepared := errors.AsType[pgx.ErrPreprocessingBatch](err)
	switch {
	case pg.Code(err) == pgerrcode.InFailedSQLTransaction:
		return nil // It was aborted before, and the next statement may be the rollback.
	case isUnprepared && unprepared.SQL() != event.statement.SQL:
		return unprepared.Unwrap()
	case pg.Code(err) == pgerrcode.SyntaxError:
		return err
	}
	for _, kind := range []error{outbox.ErrInvalid, outbox.ErrVersionConflict, outbox.ErrIDConflict} {
		if errors.Is(err, kind) {
			// Without the server's error, nobody takes a unique violation for their own statement's.
			raised, _ := errors.AsType[*pgconn.PgError](err)
			err = fmt.Errorf("%w: %s", kind, raised.Message)
		}
	}
	q.refusal = fmt.Errorf("emit %.80q of %.200q: %w", event.Type, event.Aggregate, err)
	return q.refusal
}

// withRefusal adds to a function's error the one that caused it, if the function left that out.
func (q *queue) withRefusal(err error) error {
	if err == nil || q.refusal == nil || errors.Is(err, q.refusal) {
		return err
	}
	return errors.Join(q.refusal, err)
}
