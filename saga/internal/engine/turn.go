package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/lockorder"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/flow"
)

// turn is one transaction on one saga. It runs at most one local action, so
// that each commits before the next begins.
type turn struct {
	*worker
	tx   *usertx.Tx
	row  *row
	plan *Plan

	saga   *flow.Saga
	state  []byte
	stored *storedProgress
	// fresh means that the progress was read, and not left by this engine's last turn.
	fresh bool
	// ranLocal means that a local action has had its outcome, and own is its attempt if this turn made it.
	ranLocal         bool
	own              *localAttempt
	events, commands []outbox.Event
	trips            []roundTrip
	// pending calls hold a slot each, and start once the turn has committed.
	pending []call
}

const (
	// maxTurnTime makes a saga of very many branches commit its progress long before
	// the server would end the transaction as idle.
	maxTurnTime = time.Second
	// turnsInARow is how many turns a saga gets before it goes to the back of the queue.
	turnsInARow = 64
)

// take does what is due, and ends the transaction. It may begin the next, for the saga r.
func (t *turn) take(ctx context.Context) (next *usertx.Tx, r *row, err error) {
	defer func() {
		t.tx.End(ctx)
		t.attempts.end(t.own, err)
		for _, c := range t.pending {
			if err != nil {
				<-c.slot
			} else {
				t.dispatch(c)
			}
		}
	}()
	if err := t.load(ctx); err != nil {
		return nil, nil, err
	}
	if err := t.readable(ctx); err != nil {
		return t.postpone(ctx, "this code cannot read its state whole: "+pg.ErrorText(err))
	}
	if err := t.childrenReadable(ctx); err != nil {
		return t.postpone(ctx, pg.ErrorText(err))
	}
	if wait, err := t.mustWaitForReplies(ctx); err != nil {
		return nil, nil, err
	} else if wait {
		return t.postpone(ctx, "")
	}
	t.noteTimeouts()
	var performed bool
	for f, began := t.saga.Next(), time.Now(); f != nil && !t.ranLocal && time.Since(began) < maxTurnTime; f = t.saga.Next() {
		action := t.action(f)
		if action.Local != nil && len(t.pending) > 0 { // It would use up the calls' time.
			break
		}
		if problem := lacksCodec(f, action); problem != "" {
			if performed { // That is committed first.
				break
			}
			return t.postpone(ctx, problem)
		}
		performed = true
		if err := t.perform(ctx, f); err != nil {
			return nil, nil, err
		}
	}
	return t.commit(ctx)
}

// load joins the saga to its definition, and gives it its messages.
func (t *turn) load(ctx context.Context) (err error) {
	t.state, t.stored = []byte(t.row.State), t.recent.take(&t.row.LockedSaga)
	var overflow []string
	if t.fresh = t.stored == nil; t.fresh {
		parts := map[string]string{}
		if t.row.HasParts {
			if err := t.tx.Send(ctx, t.db.Batch(store.ReadSagaParts(t.row.ID, parts))); err != nil {
				return err
			}
		}
		if t.stored, overflow, err = decodeProgress(t.row.Progress, parts); err != nil {
			return fmt.Errorf("decode progress: %w", err)
		}
	}
	if t.saga, err = flow.Load(t.plan.Steps, *t.stored.Progress, t.row.Instance, t.row.Now); err != nil {
		return err
	}
	t.stored.Progress = &t.saga.Progress
	for _, text := range slices.Concat(overflow, t.row.Inbox) {
		var message flow.Message
		if err := json.Unmarshal([]byte(text), &message); err != nil {
			return fmt.Errorf("decode inbox: %w", err)
		}
		t.noteReply(message)
		t.saga.Receive(message)
	}
	return nil
}

// readable returns an error unless the plan's types can take in the saga's state and all of its elements.
func (t *turn) readable(ctx context.Context) error {
	if !t.fresh {
		return nil
	}
	state, saga, readable := t.state, t.saga, t.plan.Readable
	return usertx.Run(ctx, maxPureTimeout, func(context.Context) error { // A type may have methods that decode it.
		for f := range saga.All() {
			for _, branch := range f.Branches {
				if check := readable[f.Step.Name]; check != nil && branch.Item != nil {
					if err := check(branch.Item); err != nil {
						return err
					}
				}
			}
		}
		return readable[""](state)
	})
}

// postpone leaves the saga as it was, for a while that grows with the time that it has been waiting.
func (t *turn) postpone(ctx context.Context, problem string) (*usertx.Tx, *row, error) {
	waited := t.row.Now.Sub(t.row.Stalled)
	if problem != "" && waited <= 0 {
		t.Logger.WarnContext(ctx, "saga is left for other code", "definition", t.plan.Name, "saga", t.row.ID, "error", problem)
	}
	by := min(max(waited/4, 250*time.Millisecond), 5*time.Second)
	r := t.lockDue(t.plan)
	closing := t.db.Batch(store.Release(stepSavepoint), store.PostponeSaga(&t.row.LockedSaga, by, problem))
	next, err := t.tx.CommitAndBegin(ctx, closing, r.opening)
	return next, r, err
}

func (t *turn) commit(ctx context.Context) (next *usertx.Tx, r *row, err error) {
	closing := t.db.Batch(store.Release(stepSavepoint)) // Updating the row from a subtransaction would cost a multixact.
	if err := t.queueEvents(closing); err != nil {
		return nil, nil, usertx.Blamed(usertx.Code, err)
	}
	status := t.saga.Status()
	update := store.SagaUpdate{
		Status: string(status), State: string(t.state), Committed: t.saga.Committed, GoesForward: t.saga.Cause == nil, Stalled: t.saga.Stalled(),
	}
	if update.Log, err = encodeLog(t.saga.Log); err != nil {
		return nil, nil, err
	}
	changed, err := t.stored.encode(&update)
	if err != nil {
		return nil, nil, err
	}

	due, wakes := t.saga.Wake()
	more := wakes && !due.After(t.saga.Now)
	keepsPlace := more && (t.row.Revision+1)%turnsInARow != 0
	switch {
	case keepsPlace:
		update.Due = t.row.Due // No indexed column changes, so no index is written.
	case more:
		update.Due = t.saga.Now
	case wakes:
		update.Due = due.Add(time.Microsecond - 1).Truncate(time.Microsecond) // The column must not round it down.
	}
	t.db.Queue(closing, store.UpdateSaga(&t.row.LockedSaga, update))
	if len(changed.names) > 0 {
		t.db.Queue(closing, store.SaveSagaParts(t.row.ID, changed.names, changed.bodies))
	}

	saved := t.row.LockedSaga
	saved.Revision, saved.Inbox, saved.Stalled = saved.Revision+1, nil, saved.Now
	saved.State, saved.Progress, saved.HasParts = update.State, update.Progress, update.HasParts
	if keepsPlace {
		r = t.lock(func(s *store.LockedSaga) pg.Statement { return store.LockSagaAgain(s, saved) })
	} else {
		r = t.lockDue(t.plan)
	}
	opening := r.opening
	if t.stop.Err() != nil {
		opening = nil
	}
	if next, err = t.tx.CommitAndBegin(ctx, closing, opening); err != nil {
		return nil, nil, err
	}
	t.report(ctx, status)
	t.measure(ctx, status)
	if keepsPlace || saved.HasParts && wakes {
		t.recent.keep(&saved, t.stored)
	}
	return next, r, nil
}

func (t *turn) queueEvents(batch *pgx.Batch) error {
	// Taking aggregates in one order keeps two sagas from deadlocking. No other saga writes to the streams of its commands.
	lockorder.Sort(t.events, func(e outbox.Event) lockorder.Key {
		return lockorder.Key{Type: e.Aggregate.Type, ID: e.Aggregate.ID, Version: e.Version}
	})
	for _, event := range slices.Concat(t.events, t.commands) {
		if err := t.Outbox.Queue(batch, event, nil); err != nil {
			return err
		}
		t.tx.Appends.Store(true)
	}
	return nil
}

// maxLoggedBody bounds what a history keeps of a command, an answer or a signal.
const maxLoggedBody = 4 << 10

func encodeLog(log []flow.Entry) (string, error) {
	if len(log) == 0 {
		return "", nil
	}
	for i, entry := range log {
		if len(entry.Body) > maxLoggedBody {
			log[i].Body = fmt.Appendf(nil, `"(%d bytes, not kept)"`, len(entry.Body))
		}
	}
	text, err := json.Marshal(log)
	return string(text), err
}

// report tells the log, and those who wait for the saga, what the turn has committed.
func (t *turn) report(ctx context.Context, status flow.Status) {
	for _, entry := range t.saga.Log {
		var level slog.Level
		switch entry.Event {
		case flow.GotStuck:
			level = slog.LevelError
		case flow.Failed, flow.TimedOut:
			level = slog.LevelWarn
		default:
			continue
		}
		t.Logger.Log(ctx, level, "saga step "+string(entry.Event), "definition", t.plan.Name, "saga", t.row.ID,
			"step", entry.Step, "undo", entry.Undo, "error", entry.Detail)
	}
	if status != flow.Running && status != flow.Compensating {
		t.Notifier.reportEnd(t.row.ID)
	}
}
