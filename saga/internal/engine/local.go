package engine

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/flow"
)

// Tx is what a local action runs in.
type Tx struct {
	pgx.Tx
	Attempt Attempt
	Emit    func(outbox.Event)
}

func (t *turn) runLocal(ctx context.Context, f *flow.Frame, action Action) error {
	if t.failed.is(f) {
		t.ran = t.failed
		return t.failed.err
	}
	t.ran = &ran{address: f.Address, undoing: f.Undoing, failures: f.Failures}
	ctx, end := t.probe(f).start(ctx)
	var events []outbox.Event
	tx := Tx{Tx: t.tx, Attempt: t.attempt(f), Emit: func(event outbox.Event) { events = append(events, t.Outbox.Traced(ctx, event)) }}
	var state []byte
	err := t.within(ctx, time.Now().Add(f.Step.WorkTimeout()), tx.Attempt, func(ctx context.Context) (err error) {
		state, err = action.Local(ctx, tx, *t.stateOf(f))
		return err
	})
	end(err)
	if err != nil {
		return err
	}
	*t.stateOf(f), t.events = state, append(t.events, events...)
	t.saga.Done(f)
	return nil
}

func (t *turn) rollBack(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	// Not a batch: nothing can be prepared in a failed transaction.
	if _, err := t.tx.Exec(ctx, rollbackSQL); err != nil {
		return err
	}
	// The back-off counts from the failure.
	return t.tx.QueryRow(ctx, t.db.Schema.SQL(`SELECT inorder.saga_now()`)).Scan(&t.saga.Now)
}
