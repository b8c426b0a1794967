package engine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
)

// defaultMaxEventBytes is the outbox's. It is checked here so that the refusal
// of a command is its step's failure, not the transaction's.
const defaultMaxEventBytes = 1_000_000

func (t *turn) send(ctx context.Context, f *flow.Frame, action Action) (err error) {
	ctx, end := t.probe(f).span(ctx)
	defer func() { end(err) }()
	body, err := action.Request(*t.stateOf(f))
	if err != nil {
		return err
	}
	command := wire.Command{
		Ref:     wire.Ref{CommandID: t.saga.Key(f), SagaID: t.row.id, Instance: t.row.instance},
		ReplyTo: t.ReplyTopic, Undoes: t.saga.Undoes(f), Body: body,
	}
	// Only what the saga may give up on expires. The rest is wanted however late.
	if t.saga.MayGiveUp(f) {
		command.ExpiresAt = t.saga.Now.Add(f.Step.Timeout).UTC()
	}
	event, err := command.Event(action.Participant, action.Command)
	if err != nil {
		return err
	}
	if limit := cmp.Or(t.Outbox.MaxEventBytes, defaultMaxEventBytes); len(event.Payload) > limit {
		return fmt.Errorf("command %s is %d bytes; the limit is %d", action.Command, len(event.Payload), limit)
	}
	t.events = append(t.events, t.Outbox.Traced(ctx, event))
	t.saga.Send(f)
	return nil
}
