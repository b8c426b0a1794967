package engine

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
)

// Post returns the statement that puts a message in a saga's inbox. It sets
// *problem to why it did not, or to "". An empty instance stands for any.
func Post(id, instance string, message flow.Message, problem *string) pg.Statement {
	text, _ := json.Marshal(message) // Its body has been through a JSON encoder or decoder.
	const post = `SELECT coalesce(inorder.saga_post($1::text, nullif($2::text, ''), $3::text, $4::text, $5::text), '')`
	return pg.Exec(post, id, instance, string(message.Subject), message.Name, string(text)).Into(problem)
}

// HandleReply hands a reply to its saga. That takes no definition, so a replica
// that does not know the saga loses nothing.
func (e *Engine) HandleReply(ctx context.Context, tx pgx.Tx, event outbox.Event) error {
	reply, err := wire.DecodeReply(event.Payload)
	if err != nil {
		return err
	}
	message := flow.Message{Subject: flow.Reply, Name: reply.CommandID, Outcome: flow.Done, Body: reply.Body}
	switch reply.Outcome {
	case wire.Refused:
		message.Outcome, message.Body, message.Detail = flow.Refused, nil, pg.ErrorText(errors.New(reply.Reason))
	case wire.NothingToUndo:
		message.Outcome, message.Body = flow.Skipped, nil
	}
	// A reply to a saga that is finished, gone or another database's is stale.
	var stale string
	post := Post(reply.SagaID, reply.Instance, message, &stale)
	defer e.Bell.Ring()
	return tx.QueryRow(ctx, e.db.Schema.SQL(post.SQL), post.Args...).Scan(&stale)
}

// call is an attempt at an external action.
type call struct {
	run      func(context.Context, Attempt, []byte) (json.RawMessage, error)
	attempt  Attempt
	probe    probe
	state    []byte
	slot     chan struct{}
	instance string
	// deadline ends the call well before the saga can give up on it.
	deadline time.Time
	timeout  time.Duration
	result   flow.Message
}

// call makes a call, with no connection held, and posts its result.
func (e *Engine) call(ctx context.Context, c call) {
	defer func() { <-c.slot }()
	c.result.Outcome = flow.Done
	ctx, end := c.probe.start(ctx)
	err := e.within(ctx, c.deadline, c.attempt, func(ctx context.Context) (err error) {
		c.result.Body, err = c.run(ctx, c.attempt, c.state)
		return err
	})
	end(err)
	if err != nil {
		c.result.Body = nil
		c.result.Outcome, c.result.Detail = outcome(err)
	}
	if c.result.Outcome == flow.TimedOut && !time.Now().Before(c.deadline) {
		c.result.Detail = flow.NoAnswer(c.timeout) // As if the saga had been first to notice.
	}

	var problem string
	post := Post(c.attempt.SagaID, c.instance, c.result, &problem)
	const tries = 20
	for failures := 1; failures <= tries; failures++ {
		posting, cancel := context.WithTimeout(ctx, e.patience)
		err = e.db.Run(posting, post)
		cancel()
		if err == nil || !retry.Sleep(ctx, retry.Delay(failures, 50*time.Millisecond, 5*time.Second)) {
			break
		}
	}
	if err != nil || problem != "" {
		e.Logger.ErrorContext(ctx, "result of a saga's call was not recorded", "saga", c.attempt.SagaID,
			"step", c.attempt.Step, "outcome", c.result.Outcome, "problem", problem, "error", err)
	}
	e.Bell.Ring()
}
