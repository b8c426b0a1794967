package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
)

// defaultMaxEventBytes is the outbox's. It is checked here so that the refusal
// of a command is its step's failure, not the transaction's.
const defaultMaxEventBytes = 1_000_000

// replyTime is the end of a timeout that is kept for the reply. An overloaded participant
// reaches each command just before it expires; if the saga gave up then too, all that work would be undone.
func replyTime(timeout time.Duration) time.Duration { return min(timeout/4, 10*time.Second) }

func (t *turn) send(ctx context.Context, f *flow.Frame, action Action) (err error) {
	ctx, end := t.observe(f).span(ctx)
	defer func() { end(err) }()
	id, state := t.row.ID, *t.stateOf(f)
	body, err := withCodec(ctx, f, func(ctx context.Context) (json.RawMessage, error) { return action.Request(ctx, id, state) })
	if err != nil {
		return err
	}
	command := wire.Command{
		Ref:     wire.Ref{CommandID: t.saga.Key(f), SagaID: t.row.ID, Instance: t.instanceOf(f), RootID: t.row.Root},
		ReplyTo: t.ReplyTopic, Undoes: t.saga.Undoes(f), Last: t.saga.LastSend(f), Body: body,
	}
	// Only what the saga may give up on expires. The rest is wanted however late.
	if t.saga.MayGiveUp(f) {
		command.ExpiresAt = t.saga.Now.Add(f.Step.Timeout - replyTime(f.Step.Timeout)).UTC()
	}
	event, err := command.Event(action.Participant, action.Command)
	if err != nil {
		return err
	}
	if limit := cmp.Or(t.Outbox.MaxEventBytes, defaultMaxEventBytes); len(event.Payload) > limit {
		return fmt.Errorf("command %s is %d bytes; the limit is %d", action.Command, len(event.Payload), limit)
	}
	t.commands = append(t.commands, t.Outbox.Traced(ctx, event))
	t.saga.Send(f)
	t.logBody(body)
	return nil
}

// recorded reports that f's answer is in the state. The history gets a reply or a result; it has a signal already.
func (t *turn) recorded(f *flow.Frame) {
	answer, kind := f.Answer, f.Kind()
	if t.saga.Done(f); kind == flow.Remote || kind == flow.External || kind == flow.Child {
		t.logBody(answer)
	}
}

// logBody adds what was sent or answered to the entry that the saga has just logged.
func (t *turn) logBody(body json.RawMessage) {
	if string(body) != "null" && string(body) != "{}" {
		t.saga.Log[len(t.saga.Log)-1].Body = body
	}
}

// instanceOf names the stream of f's commands. A participant takes a stream's
// commands in turn, so each branch has its own, with another last group of digits.
func (t *turn) instanceOf(f *flow.Frame) string {
	branch := t.saga.BranchOf(f)
	if branch == "" || !t.row.BranchStreams {
		return t.row.Instance
	}
	hash := sha256.Sum256([]byte(t.row.Instance + branch))
	return fmt.Sprintf("%.24s%x", t.row.Instance, hash[:6])
}

// Envelope addresses a message to a saga. An empty instance stands for any.
func Envelope(id, instance string, message flow.Message) store.SagaMessage {
	text, _ := json.Marshal(message) // Its body has been through a JSON encoder or decoder.
	return store.SagaMessage{
		SagaID: id, Instance: instance, Subject: string(message.Subject), Name: message.Name, SignalID: message.ID, JSON: string(text),
	}
}

// SagaOfReply returns the id of the saga that a reply is for.
func SagaOfReply(event outbox.Event) string {
	reply, _ := wire.DecodeReply(event.Payload) // Handling it reports the error.
	return reply.SagaID
}

// HandleReplies hands replies to their sagas. That takes no definition, so a replica that
// does not know a saga loses nothing. It waits for a saga's lock only if it needs no other.
func (e *Engine) HandleReplies(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
	var posts pgx.Batch
	ids, refusals := make([]string, len(events)), make([]store.Refusal, len(events))
	for i, event := range events {
		reply, err := wire.DecodeReply(event.Payload)
		if err != nil {
			return err
		}
		ids[i] = reply.SagaID
		e.db.Queue(&posts, store.PostToSaga(Envelope(reply.SagaID, reply.Instance, messageOf(reply)), &refusals[i]))
	}
	if ids = slices.Compact(ids); len(ids) > 1 {
		var locked bool
		if err := tx.SendBatch(ctx, e.db.Batch(store.TryLockSagas(ids, &locked)...)).Close(); err != nil || !locked {
			return cmp.Or(e.db.Schema.Explain(err), consumer.ErrBusy)
		}
	}
	// A reply to a saga that is finished, gone or another database's is refused, and stale.
	err := tx.SendBatch(ctx, &posts).Close()
	if slices.Contains(refusals, "") {
		e.Notifier.Wake()
	}
	return e.db.Schema.Explain(err)
}

func messageOf(reply wire.Reply) flow.Message {
	message := flow.Message{Subject: flow.Reply, Name: reply.CommandID, Outcome: flow.Done, Body: reply.Body}
	switch reply.Outcome {
	case wire.Refused:
		message.Outcome, message.Body, message.Detail = flow.Refused, nil, pg.ErrorText(errors.New(reply.Reason))
	case wire.NothingToUndo:
		message.Outcome, message.Body = flow.Skipped, nil
	}
	return message
}

const (
	// replyGrace is the longest that a deadline waits for replies to be read.
	replyGrace = 5 * time.Minute
	// catchUpTime is what a subscriber that keeps no positions gets for that, once it has started.
	catchUpTime = 15 * time.Second
)

// mustWaitForReplies reports whether a deadline has passed that a reply may have met,
// which is in the broker and has not been read.
func (t *turn) mustWaitForReplies(ctx context.Context) (bool, error) {
	var awaited, racing bool
	var deadline time.Time
	for f := range t.saga.All() {
		if f.Stuck || t.saga.CauseOf(f) != nil && !f.Undoing {
			continue
		}
		awaited = awaited || awaitsReply(f)
		racing = racing || f.Phase == flow.Open && f.Step.Kind == flow.Race
		decisive := awaitsReply(f) || f.Phase == flow.Open || racing && f.Phase == flow.Waiting
		if decisive && f.Due.After(deadline) && !f.Due.After(t.saga.Now) {
			deadline = f.Due
		}
	}
	if !awaited || deadline.IsZero() {
		return false, nil
	}
	// The grace counts only while an engine is there to wait.
	if since := t.since.Load(); t.saga.Now.Sub(t.row.Stalled) > replyGrace && (since == nil || time.Since(*since) > replyGrace) {
		return false, nil
	}
	var read bool
	err := t.tx.Send(ctx, t.db.Batch(store.RepliesRead(t.ReplyTopic, t.saga.Now.Sub(deadline), catchUpTime, &read)))
	return !read, err
}
