package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/eventtx"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/flow"
)

// stepSavepoint is where a failed step is rolled back to, with the saga still locked.
const stepSavepoint = "inorder_step"

// Tx is what a local action runs in.
type Tx struct {
	pgx.Tx
	Attempt Attempt
	Emit    func(outbox.Event) error
	// DB and Notifier are the engine's, for a client of other sagas.
	DB       pg.DB
	Notifier *Notifier
}

func (t *turn) runLocal(ctx context.Context, f *flow.Frame, action Action) error {
	t.ranLocal = true
	own, earlier := t.attempts.begin(t.row, f)
	if earlier != nil {
		return earlier
	}
	t.own = own

	// The action may be abandoned, so it shares only these, which are then not looked at.
	var events []outbox.Event
	var state []byte
	stored, box := *t.stateOf(f), t.Outbox
	traced, end := t.observe(f).start(ctx)
	tx := Tx{Attempt: t.attempt(f), DB: t.db, Notifier: t.Notifier}
	err := t.tx.Call(traced, f.Step.WorkTimeout(), func(ctx context.Context, guarded pgx.Tx) (err error) {
		queue, inService := guarded.(*eventtx.Tx)
		tx.Tx, tx.Emit = guarded, func(event outbox.Event) (err error) {
			if inService {
				err = queue.Emit(event)
			}
			if !inService || errors.Is(err, outbox.ErrInvalid) { // A refusal fails the step even if the step ignores it.
				events = append(events, box.Traced(traced, event))
			}
			return err
		}
		if state, err = action.Local(ctx, tx, stored); inService {
			events = append(events, queue.Take()...) // They travel with the commit.
		}
		return err
	})
	if end(err); err != nil {
		return t.rollBack(ctx, err)
	}
	*t.stateOf(f), t.events = state, append(t.events, events...)
	t.saga.Done(f)
	return nil
}

// rollBack takes back a failed action, and returns its error.
func (t *turn) rollBack(ctx context.Context, failure error) error {
	if usertx.BlameOf(failure) == usertx.NotCode {
		return brokenTurnError{failure}
	}
	t.own.err = failure
	if !t.tx.Usable() {
		return brokenTurnError{failure}
	}
	err := t.tx.RollbackTo(ctx, stepSavepoint)
	if err == nil {
		err = t.readClock(ctx) // The back-off counts from the failure.
	}
	if err != nil {
		return brokenTurnError{err}
	}
	return failure
}

func (t *turn) readClock(ctx context.Context) error {
	t.row.asked = time.Now()
	return t.tx.Send(ctx, t.db.Batch(store.SagaNow(&t.saga.Now)))
}

// attempts holds the local attempts that no transaction has recorded yet, by saga. One that
// loses its connection loses the saga's lock too. Whichever worker gets that next must count
// the failure and not try again, or a step that hangs would take up one worker after another.
type attempts struct{ bySaga sync.Map }

type localAttempt struct {
	sagaID, address string
	revision        int32
	began           time.Time
	// ended is closed when the attempt's turn has. If that did not commit, err is what counts against the step.
	ended chan struct{}
	err   error
}

// begin notes a new attempt, unless an earlier one's failure is still to be counted.
func (as *attempts) begin(r *row, f *flow.Frame) (own *localAttempt, earlier error) {
	if found, ok := as.bySaga.Load(r.ID); ok {
		if a := found.(*localAttempt); a.revision == r.Revision && a.address == f.Address {
			if <-a.ended; a.err != nil {
				as.forget(a)
				return nil, a.err
			}
		}
	}
	own = &localAttempt{sagaID: r.ID, address: f.Address, revision: r.Revision, began: time.Now(), ended: make(chan struct{})}
	as.bySaga.Store(r.ID, own)
	return own, nil
}

// end takes the error of the attempt's turn.
func (as *attempts) end(a *localAttempt, turnErr error) {
	if a == nil {
		return
	}
	switch {
	case turnErr == nil:
		a.err = nil
	case a.err == nil && usertx.BlameOf(turnErr) != usertx.NotCode:
		a.err = turnErr
	}
	if a.err == nil {
		as.forget(a)
	}
	close(a.ended)
}

func (as *attempts) forget(a *localAttempt) { as.bySaga.CompareAndDelete(a.sagaID, a) }

// forgetOld drops the failures of sagas that went on elsewhere.
func (as *attempts) forgetOld() {
	for _, found := range as.bySaga.Range {
		if a := found.(*localAttempt); time.Since(a.began) > 24*time.Hour {
			as.forget(a)
		}
	}
}
