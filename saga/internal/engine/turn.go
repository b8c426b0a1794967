package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/flow"
)

// turn is one transaction on one saga. It runs at most one local action, so
// that each commits before the next begins.
type turn struct {
	*worker
	tx  pgx.Tx
	row *row
	// A commit before until also locks this saga again, or else claims another.
	until   time.Time
	claimed bool
	// failed is an attempt whose own turn could not record it.
	failed *ran

	plan   *Plan
	saga   *flow.Saga
	state  []byte
	ran    *ran
	events []outbox.Event
	trips  []roundTrip
	// pending calls hold a slot each, and start once the turn has committed.
	pending []call
}

// maxTurnTime makes a saga of very many branches commit its progress long before
// the server would end the transaction as idle.
const maxTurnTime = time.Second

// take does what is due and commits. It returns the saga, if any, that it has
// locked in a new transaction.
func (t *turn) take(ctx context.Context) (next *row, err error) {
	defer func() {
		for _, c := range t.pending {
			if err != nil {
				<-c.slot
			} else {
				t.dispatch(c)
			}
		}
	}()
	if err := t.load(); err != nil {
		return nil, err
	}
	for f, began := t.saga.Next(), time.Now(); f != nil && t.ran == nil && time.Since(began) < maxTurnTime; f = t.saga.Next() {
		// A local action would use up the calls' time, or need salvaging in its turn.
		if t.action(f).Local != nil && (len(t.pending) > 0 || t.failed != nil && !t.failed.is(f)) {
			break
		}
		if err := t.perform(ctx, f); err != nil {
			return nil, err
		}
	}
	saving, cancel := context.WithTimeout(ctx, t.patience)
	defer cancel()
	return t.commit(saving)
}

func (t *turn) load() (err error) {
	t.plan, t.state = t.planOf(t.row.definition, t.row.shape), []byte(t.row.state)
	var progress flow.Progress
	if t.row.decoded != nil {
		progress = *t.row.decoded
	} else if err := json.Unmarshal([]byte(t.row.progress), &progress); err != nil {
		return fmt.Errorf("decode progress: %w", err)
	}
	if t.saga, err = flow.Load(t.plan.Steps, progress, t.row.instance, t.row.now); err != nil {
		return err
	}
	for _, text := range t.row.inbox {
		var message flow.Message
		if err := json.Unmarshal([]byte(text), &message); err != nil {
			return fmt.Errorf("decode inbox: %w", err)
		}
		t.noteReply(message)
		t.saga.Receive(message)
	}
	t.noteTimeouts()
	return nil
}

const saveSQL = `SELECT inorder.saga_save($1::text, $2::integer, $3::text, $4::text, $5::text, $6::boolean,
	$7::timestamptz, $8::boolean, $9::integer, $10::text)`

func (t *turn) commit(ctx context.Context) (next *row, err error) {
	var batch pgx.Batch
	batch.Queue(releaseSQL) // Updating the row from a subtransaction would cost a multixact.
	if err := t.queueEvents(&batch); err != nil {
		return nil, err
	}
	progress, err := json.Marshal(t.saga.Progress)
	if err != nil {
		return nil, err
	}
	log, err := json.Marshal(t.saga.Log)
	if err != nil {
		return nil, err
	}

	status := t.saga.Status()
	due, wakes := t.saga.Wake()
	more := wakes && !due.After(t.saga.Now)
	// A long saga goes to the back of the queue now and then.
	keepsPlace := more && (t.row.revision+1)%maxTurns != 0
	switch {
	case keepsPlace:
		due = t.row.due // No indexed column changes, so no index is written.
	case more:
		due = t.saga.Now
	default:
		due = due.Add(time.Microsecond - 1).Truncate(time.Microsecond) // The column must not round it down.
	}
	saved := *t.row
	saved.revision, saved.state, saved.decoded, saved.inbox = saved.revision+1, string(t.state), &t.saga.Progress, nil
	batch.Queue(t.db.Schema.SQL(saveSQL), saved.id, saved.revision, string(status),
		pgtype.Text{String: saved.state, Valid: saved.state != t.row.state}, string(progress), t.saga.Committed,
		pgtype.Timestamptz{Time: due, Valid: wakes}, t.saga.Stalled(), len(t.row.inbox),
		pgtype.Text{String: string(log), Valid: len(t.saga.Log) > 0})
	// The chained transaction keeps pgx.Tx truthful, and is what the next turn runs in.
	batch.Queue(`COMMIT AND CHAIN`)
	if mayLock := time.Now().Before(t.until); mayLock && keepsPlace {
		t.queueKeep(&batch, &next, saved)
	} else if t.claimed = mayLock; t.claimed {
		t.queueLock(&batch, &next, claimSQL, t.claimAfter(t.plan)...)
	}
	if err := t.tx.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, err
	}
	t.report(ctx, status)
	t.measure(ctx, status)
	return next, nil
}

func (t *turn) queueEvents(batch *pgx.Batch) error {
	// Taking aggregates in one order keeps two sagas from deadlocking.
	slices.SortStableFunc(t.events, func(a, b outbox.Event) int { return a.Aggregate.Compare(b.Aggregate) })
	for _, event := range t.events {
		if err := t.Outbox.Queue(batch, event, nil); err != nil {
			return err
		}
	}
	return nil
}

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
		t.Logger.Log(ctx, level, "saga step "+string(entry.Event), "definition", t.plan.Name, "saga", t.row.id,
			"step", entry.Step, "undo", entry.Undo, "error", entry.Detail)
	}
	if status != flow.Running && status != flow.Compensating {
		t.Bell.announce(t.row.id)
	}
}
