package saga

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/flow"
	"github.com/inorder/inorder/saga/internal/wire"
)

// Command is a request that a participant answers with a Reply, or refuses.
// The saga and the participant share it.
type Command[Request, Reply any] struct {
	participant, name string
	request           body[Request]
	reply             body[Reply]
}

// NewCommand returns a participant's command of the given name. It panics if
// either name is unfit.
func NewCommand[Request, Reply any](participant, name string) Command[Request, Reply] {
	if err := checkParticipant(participant); err != nil {
		panic(fmt.Errorf("saga.NewCommand: %w", err))
	}
	if !isName(name) {
		panic(fmt.Errorf("saga.NewCommand: name %q %s", name, nameRule))
	}
	return Command[Request, Reply]{participant: participant, name: name}
}

// WithCodecs returns the command with codecs for its request and its reply. Nil is JSON,
// as without. A codec is told the aggregate of type "saga" whose id is the saga's.
func (c Command[Request, Reply]) WithCodecs(request outbox.Codec[Request], reply outbox.Codec[Reply]) Command[Request, Reply] {
	c.request.codec, c.reply.codec = request, reply
	return c
}

func checkParticipant(name string) error {
	if !wire.IsTopic(wire.CommandTopic(name)) {
		return fmt.Errorf(`participant %q must be 1 to 240 ASCII letters, digits, "_", "." or "-", and start with a letter or digit`, name)
	}
	return nil
}

// Remote is a step that another service carries out. The command goes through
// the outbox and the reply comes through a consumer, so neither is lost.
type Remote[S any] struct {
	Name string
	Do   RemoteCall[S]
	// Undo, if set, goes to the same participant when the saga turns back, unless
	// Do was refused. It may be sent before Do's reply is in the state. The
	// participant ignores it if Do never took effect.
	Undo RemoteCall[S]
	// When, if set, must hold or the step is skipped.
	When func(S) bool
	// Timeout is how long to wait for a reply; then the command expires and the
	// saga turns back. The default is 5 minutes.
	Timeout time.Duration
	// Retry covers errors on the saga's side. If Attempts is set, a command that
	// times out is also sent again, under the same id.
	Retry Retry
}

// RemoteCall is what [Call] returns.
type RemoteCall[S any] struct{ action engine.Action }

// Call sends command with the request made from the state, and gives the reply
// to record, which may be nil.
func Call[S, Request, Reply any](command Command[Request, Reply], request func(S) Request, record func(*S, Reply)) RemoteCall[S] {
	action := engine.Action{Participant: command.participant, Command: command.name, Lossy: command.request.lossy()}
	if record != nil {
		action.Record, action.Answer, action.Reads = noting(command.reply.read, record), command.reply.form(), command.reply.contentType()
		action.Lossy = errors.Join(action.Lossy, command.reply.lossy())
	}
	if request != nil {
		action.Request = func(ctx context.Context, sagaID string, stored []byte) (json.RawMessage, error) {
			return reading(func(s S) (json.RawMessage, error) { return command.request.encode(ctx, sagaID, request(s)) })(stored)
		}
	}
	return RemoteCall[S]{action}
}

func (r Remote[S]) compile(c *compiler, _ *S) *flow.Step {
	do, undo := r.Do.action, r.Undo.action
	undoable := undo.Request != nil || undo.Command != ""
	c.need(do.Request != nil && do.Command != "", r.Name, "Do needs a command and a request")
	c.need(!undoable || undo.Request != nil && undo.Command != "", r.Name, "Undo needs a command and a request")
	c.need(!undoable || undo.Participant == do.Participant, r.Name, "Undo must go to the same participant as Do, or it could overtake it")
	step := flow.Step{Name: r.Name, Kind: flow.Remote, Undoable: undoable, Timeout: c.time(r.Name, "Timeout", r.Timeout, 5*time.Minute)}
	step.Participant, step.Command, step.UndoCommand = do.Participant, do.Command, undo.Command
	return add(c, step, r.When, r.Retry, engine.Code{Do: do, Undo: undo, Records: do.Record != nil})
}
