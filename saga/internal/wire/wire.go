// Package wire is the form that commands and replies take as events.
// docs/saga-format.md describes it for participants in other languages.
package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"
	"unicode/utf8"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// MaxIDBytes bounds a saga's id, and every other id in a command or a reply.
const MaxIDBytes = 255

// ReplyType is the event type of every reply.
const ReplyType = "Reply"

// The outcomes of a command.
const (
	Done    = "done"
	Refused = "refused"
	// NothingToUndo answers an undo whose action never took effect.
	NothingToUndo = "nothing_to_undo"
)

var topicName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,248}$`)

// IsTopic reports whether name can be a topic and an aggregate type.
func IsTopic(name string) bool { return topicName.MatchString(name) }

// IsID reports whether id can be stored and indexed.
func IsID(id string) bool { return id != "" && len(id) <= MaxIDBytes && pg.IsText(id) }

// CommandTopic returns the topic of a participant's commands.
func CommandTopic(participant string) string { return participant + ".commands" }

// Ref names a command. Its reply repeats it.
type Ref struct {
	CommandID string `json:"command_id"`
	SagaID    string `json:"saga_id"`
	Instance  string `json:"instance"`
	// RootID is a child's outermost parent, so that erasing that finds the child's commands in any database.
	RootID string `json:"root_id,omitempty"`
}

func (r Ref) check() error {
	return errors.Join(checkID("command_id", r.CommandID), checkID("saga_id", r.SagaID), checkID("instance", r.Instance))
}

func checkID(field, id string) error {
	if !IsID(id) {
		return fmt.Errorf("%s must be 1 to %d bytes of text", field, MaxIDBytes)
	}
	return nil
}

// Command is the payload of a command. The event's type is the command's name.
type Command struct {
	Ref
	ReplyTo   string    `json:"reply_to"`
	Undoes    string    `json:"undoes,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Last promises that the saga will never send this id again.
	Last bool            `json:"last,omitempty"`
	Body json.RawMessage `json:"body"`
}

// Event returns the command as the next event of its stream.
func (c Command) Event(participant, name string) (outbox.Event, error) {
	return outbox.Kind[Command]{AggregateType: CommandTopic(participant), EventType: name}.Event(c.Instance, c)
}

// DecodeCommand returns the command in a payload, or an error that names the field at fault.
func DecodeCommand(payload []byte) (Command, error) {
	c := Command{Body: json.RawMessage("null")}
	err := decode(payload, &c)
	if err == nil {
		err = c.check()
	}
	if err == nil && c.Undoes != "" {
		err = checkID("undoes", c.Undoes)
	}
	if err == nil && !IsTopic(c.ReplyTo) {
		err = errors.New("reply_to must be a topic name")
	}
	if err != nil {
		return Command{}, fmt.Errorf("malformed saga command: %w", err)
	}
	return c, nil
}

// Reply is the payload of a reply.
type Reply struct {
	Ref
	Outcome string          `json:"outcome"`
	Reason  string          `json:"reason,omitempty"`
	Body    json.RawMessage `json:"body,omitempty"`
}

// Event returns the reply as the next event of its stream.
func (r Reply) Event(topic, participant string) (outbox.Event, error) {
	return outbox.Kind[Reply]{AggregateType: topic, EventType: ReplyType}.Event(r.Instance+"/"+participant, r)
}

// DecodeReply returns the reply in a payload, or an error that names the field at fault.
func DecodeReply(payload []byte) (Reply, error) {
	r := Reply{Body: json.RawMessage("null")}
	err := decode(payload, &r)
	if err == nil {
		err = r.check()
	}
	if err == nil && r.Outcome != Done && r.Outcome != Refused && r.Outcome != NothingToUndo {
		err = fmt.Errorf("outcome is %.40q, not %q, %q or %q", r.Outcome, Done, Refused, NothingToUndo)
	}
	if err != nil {
		return Reply{}, fmt.Errorf("malformed saga reply: %w", err)
	}
	return r, nil
}

func decode(payload []byte, into any) error {
	if !utf8.Valid(payload) {
		return errors.New("it is not UTF-8")
	}
	return json.Unmarshal(payload, into)
}
