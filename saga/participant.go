package saga

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/setting"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/wire"
)

// ReplyLater is what a handler returns to commit its writes without replying.
// Keep the [Request.ID], and give it to [Command.Reply] or [Command.Refuse].
var ReplyLater = errors.New("saga: reply later") //nolint:staticcheck,revive,errname // Like fs.SkipDir, it is no failure.

// ParticipantConfig is a participant's settings.
type ParticipantConfig struct {
	// Name is the one given to [NewCommand]. It is required.
	Name string
	// Schema holds inorder's tables in the consumer's database. The default is "inorder".
	Schema string
	// MaxEventBytes is [outbox.Outbox.MaxEventBytes] for replies.
	MaxEventBytes int
	// Logger is slog.Default() by default.
	Logger *slog.Logger
}

// Participant carries out the commands of [Remote] steps. Its replies go through
// the outbox, so its database needs a relay.
type Participant struct {
	name string
	// db has no pool: all runs in the transactions that the participant is given.
	db       pg.DB
	outbox   outbox.Outbox
	logger   *slog.Logger
	handlers map[string]handler
}

type handler func(context.Context, pgx.Tx, wire.Command) (json.RawMessage, error)

// NewParticipant returns a participant that gets its commands from c. Register
// its functions with [Handle], then subscribe c to [Participant.Topic].
func NewParticipant(c *consumer.Consumer, config ParticipantConfig) (*Participant, error) {
	if err := checkParticipant(config.Name); err != nil {
		return nil, fmt.Errorf("saga: Name: %w", err)
	}
	p := &Participant{
		name: config.Name, db: pg.DB{Schema: pg.Schema(config.Schema)}, logger: cmp.Or(config.Logger, slog.Default()),
		outbox: outbox.Outbox{Schema: config.Schema, MaxEventBytes: config.MaxEventBytes}, handlers: map[string]handler{},
	}
	if err := p.db.Schema.Validate(); err != nil {
		return nil, fmt.Errorf("saga: Schema: %w", err)
	}
	if err := setting.Count("MaxEventBytes", &config.MaxEventBytes, 0, 1); err != nil {
		return nil, fmt.Errorf("saga: %w", err)
	}
	// One handler for all, or the consumer would pass over a command that this replica does not know.
	c.Handle(p.Topic(), "", p.receive)
	return p, nil
}

// Topic returns the topic of the participant's commands: its name, then ".commands".
func (p *Participant) Topic() string { return wire.CommandTopic(p.name) }

// Commands returns the names of the commands that have a function.
func (p *Participant) Commands() []string { return slices.Sorted(maps.Keys(p.handlers)) }

// Request is a command as its handler sees it.
type Request[T any] struct {
	// ID is unique to this command.
	ID     string
	SagaID string
	// Undoes is, for an undo, the ID of the command to undo. That command was done
	// here, or its reply is still deferred; but the saga may not have seen the reply.
	Undoes string
	Body   T
}

// Handle registers the function that carries out a command. It takes effect once
// for each command: its writes and its reply commit together. It is not called for
// a command that has expired, nor for an undo that has nothing to undo.
//
// An error from [Refuse] rolls back its writes and replies with the refusal;
// [ReplyLater] keeps them and does not reply. The consumer retries any other error.
// Handle panics if the command is another participant's, or already has a function.
func Handle[Req, Reply any](p *Participant, command Command[Req, Reply], handle func(context.Context, pgx.Tx, Request[Req]) (Reply, error)) {
	if err := command.belongsTo(p); err != nil {
		panic(fmt.Errorf("saga.Handle: %w", err))
	}
	if handle == nil || p.handlers[command.name] != nil {
		panic(fmt.Errorf("saga.Handle: command %s needs exactly one function", command.name))
	}
	command.request.mustFit(command.name)
	command.reply.mustFit(command.name)
	p.handlers[command.name] = func(ctx context.Context, tx pgx.Tx, c wire.Command) (json.RawMessage, error) {
		body, err := command.request.decode(ctx, c.SagaID, c.Body)
		if err != nil {
			return nil, err
		}
		reply, err := handle(ctx, tx, Request[Req]{ID: c.CommandID, SagaID: c.SagaID, Undoes: c.Undoes, Body: body})
		if err != nil {
			return nil, err
		}
		return command.reply.encode(ctx, c.SagaID, reply)
	}
}

func (c Command[Req, Reply]) belongsTo(p *Participant) error {
	if c.participant != p.name {
		return fmt.Errorf("command %q is for participant %q, not %q", c.name, c.participant, p.name)
	}
	return nil
}

func (p *Participant) receive(ctx context.Context, tx pgx.Tx, event outbox.Event) (err error) {
	command, err := wire.DecodeCommand(event.Payload)
	if err != nil {
		return err
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		if err != nil && command.RootID != "" {
			err = fmt.Errorf("child of %s%w", store.SagaMention(command.RootID), err)
		}
		if err != nil {
			err = fmt.Errorf("%s%w", store.SagaMention(command.SagaID), err)
		}
	}()
	return p.carryOut(ctx, tx, event, command)
}

// commandSavepoint is where a refusal rolls back to.
const commandSavepoint = "inorder_command"

func (p *Participant) carryOut(ctx context.Context, tx pgx.Tx, event outbox.Event, command wire.Command) error {
	seen, action, now, err := p.recall(ctx, tx, command)
	if err != nil {
		return err
	}
	batch := p.db.Batch(store.Release(commandSavepoint))
	if action.reply.Outcome != "" && !action.reply.Last {
		action.reply.Last = true // No action follows its undo.
		if err := p.queueRecord(batch, action, ""); err != nil {
			return err
		}
	}
	r := record{
		status: done, name: event.Type, replyTo: command.ReplyTo,
		reply: storedReply{wire.Reply{Ref: command.Ref, Outcome: wire.Done}, command.Last},
	}
	switch {
	case seen.status != "" && seen.reply.CommandID == "":
		// An old record is read again. A reply without its body would pass for an empty answer.
		return nil
	case seen.status != "":
		seen.reply.Last = seen.reply.Last || command.Last
		return p.settle(ctx, tx, batch, seen, "") // The saga asks again, so answer again.
	case !command.ExpiresAt.IsZero() && now.After(command.ExpiresAt):
		p.logger.WarnContext(ctx, "saga command expired before it was carried out", "participant", p.name,
			"command", event.Type, "saga", command.SagaID, "late_by", now.Sub(command.ExpiresAt))
		return nil
	case command.Undoes != "" && (action.status == "" || action.status == refused):
		// Not so if it is marked undone: a second undo follows only a first that was refused in the end.
		r.reply.Outcome = wire.NothingToUndo
		return p.settle(ctx, tx, batch, r, "")
	}

	handle := p.handlers[event.Type]
	if handle == nil {
		return fmt.Errorf("participant %s has no function for command %.80q", p.name, event.Type)
	}
	undoes := command.Undoes
	r.reply.Body, err = handle(ctx, tx, command)
	if refusal, ok := errors.AsType[*engine.RefusalError](err); ok {
		r.refuse(refusal.Reason)
		undoes = ""
		err = store.Exec(ctx, tx, p.db.Schema, store.RollbackTo(commandSavepoint))
	} else if errors.Is(err, ReplyLater) {
		r.status, r.reply.Outcome, err = deferred, "", nil
	}
	if err != nil {
		return err
	}
	return p.settle(ctx, tx, batch, r, undoes)
}
