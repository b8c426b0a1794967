package saga

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/saga/internal/wire"
)

// ErrNotAwaited means that a command's reply is not deferred: it has been given,
// or the command has been undone, or never came. Roll back whatever the reply
// was to report.
var ErrNotAwaited = errors.New("no reply is awaited")

// The statuses of a command at its participant. The SQL adds "undone".
const (
	deferred = "deferred"
	done     = "done"
	refused  = "refused"
)

// record is what a participant remembers of a command. The zero value is nothing.
type record struct {
	status, name, replyTo string
	reply                 storedReply
}

// storedReply has no outcome until one is given, and nothing at all once it is swept.
type storedReply struct {
	wire.Reply
	// Last means that the saga will not ask again, so the reply need not stay for ever.
	Last bool `json:"last,omitempty"`
}

func (r *record) refuse(reason string) {
	r.status, r.reply.Outcome, r.reply.Reason = refused, wire.Refused, clean(reason)
}

// queueRecall locks a command's record, which settles a race between its undo and its deferred reply.
func (p *Participant) queueRecall(batch *pgx.Batch, id string, r *record) {
	store.QueueCommandLock(batch, p.db.Schema, id, func(c store.SagaCommand) error {
		r.status, r.name, r.replyTo = c.Status, c.Name, c.ReplyTo
		return json.Unmarshal([]byte(c.Reply), &r.reply)
	})
}

// recall returns the records of a command and of the one that it undoes, and
// sets the savepoint to which a refusal rolls back.
func (p *Participant) recall(ctx context.Context, tx pgx.Tx, c wire.Command) (seen, action record, now time.Time, err error) {
	var batch pgx.Batch
	p.queueRecall(&batch, c.CommandID, &seen)
	if c.Undoes != "" {
		p.queueRecall(&batch, c.Undoes, &action)
	}
	p.db.Queue(&batch, store.SagaNow(&now), store.Savepoint(commandSavepoint))
	err = p.db.Schema.Explain(tx.SendBatch(ctx, &batch).Close())
	return seen, action, now, err
}

func (p *Participant) queueRecord(batch *pgx.Batch, r record, undoes string) error {
	reply, err := json.Marshal(r.reply)
	if err != nil {
		return err
	}
	stored := store.SagaCommand{
		Status: r.status, Name: r.name, ReplyTo: r.replyTo, Reply: string(reply), Sweepable: r.reply.Last && r.reply.Outcome != "",
	}
	p.db.Queue(batch, store.SettleCommand(p.name, r.reply.CommandID, stored, undoes))
	return nil
}

// settle sends batch, and in the same round trip stores r, marks the command that
// it undoes, if any, and appends its reply, if it has one.
func (p *Participant) settle(ctx context.Context, tx pgx.Tx, batch *pgx.Batch, r record, undoes string) error {
	if err := p.queueRecord(batch, r, undoes); err != nil {
		return err
	}
	if r.reply.Outcome != "" {
		event, err := r.reply.Event(r.replyTo, p.name)
		if err != nil {
			return err
		}
		if err := p.outbox.Queue(batch, p.outbox.Traced(ctx, event), nil); err != nil {
			return err
		}
	}
	return p.db.Schema.Explain(usertx.Send(ctx, tx, batch))
}

// Reply gives, in tx, the reply that a handler put off with [ReplyLater]. It
// returns [ErrNotAwaited] if the saga has undone the command meanwhile. Call it
// before tx writes anything that the undo's handler would, or they can deadlock.
func (c Command[Req, Reply]) Reply(ctx context.Context, tx pgx.Tx, p *Participant, id string, reply Reply) error {
	return c.answer(ctx, tx, p, id, func(r *record) (err error) {
		r.status, r.reply.Outcome = done, wire.Done
		r.reply.Body, err = c.reply.encode(ctx, r.reply.SagaID, reply)
		return err
	})
}

// Refuse is [Command.Reply] with a refusal. No undo will follow, so tx must
// itself take back what the handler wrote.
func (c Command[Req, Reply]) Refuse(ctx context.Context, tx pgx.Tx, p *Participant, id, reason string) error {
	return c.answer(ctx, tx, p, id, func(r *record) error {
		r.refuse(reason)
		return nil
	})
}

func (c Command[Req, Reply]) answer(ctx context.Context, tx pgx.Tx, p *Participant, id string, fill func(*record) error) error {
	if err := c.belongsTo(p); err != nil {
		return err
	}
	var r record
	var batch pgx.Batch
	p.queueRecall(&batch, id, &r)
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return p.db.Schema.Explain(err)
	}
	switch {
	case r.status == "" || r.name != c.name:
		return fmt.Errorf("%w: no command %s has id %.80q", ErrNotAwaited, c.name, id)
	case r.status != deferred:
		return fmt.Errorf("%w: command %s %q is %s", ErrNotAwaited, c.name, id, r.status)
	}
	if err := fill(&r); err != nil {
		return err
	}
	return p.settle(ctx, tx, new(pgx.Batch), r, "")
}
