package admin

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// A saga's commands and replies are events of aggregates, its streams. docs/saga-format.md has their names.

const commandsSuffix, replyType = ".commands", "Reply"

var (
	replyStream = regexp.MustCompile(`^[0-9a-f-]{36}/[a-zA-Z0-9._-]+$`)
	// sagaField reads a payload of which only the head was fetched.
	sagaField = regexp.MustCompile(`"saga_id"\s*:\s*("(?:[^"\\]|\\.)*")`)
)

// kindOf says what an aggregate's events are, by its name.
func kindOf(a outbox.Aggregate) MomentKind {
	switch {
	case strings.HasSuffix(a.Type, commandsSuffix):
		return CommandMoment
	case replyStream.MatchString(a.ID):
		return ReplyMoment
	}
	return EventMoment
}

// SagasOf returns the id of the saga for each of the aggregates whose events are commands or
// replies, if one of them is here: held, parked or retained. The saga may be another database's.
func (a *Admin) SagasOf(ctx context.Context, aggregates ...outbox.Aggregate) (map[outbox.Aggregate]string, error) {
	sagas := map[outbox.Aggregate]string{}
	streams := slices.DeleteFunc(slices.Clone(aggregates), func(a outbox.Aggregate) bool { return kindOf(a) == EventMoment })
	if len(streams) == 0 {
		return sagas, nil
	}
	return sagas, a.db.Run(ctx, store.StreamHeads(streams, func(stream outbox.Aggregate, head []byte) {
		var id string
		if field := sagaField.FindSubmatch(head); field != nil && json.Unmarshal(field[1], &id) == nil {
			sagas[stream] = id
		}
	}))
}
