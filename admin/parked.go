package admin

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Parked is an aggregate that a consumer is stuck on, described by its first parked event.
type Parked struct {
	Consumer      string         `json:"consumer"`
	AggregateType string         `json:"aggregate_type"`
	AggregateID   string         `json:"aggregate_id"`
	Cause         consumer.Cause `json:"cause"`
	// Expected is the version whose turn it is, and Version is the first that is parked.
	Expected  int64     `json:"expected"`
	Version   int64     `json:"version"`
	EventID   string    `json:"event_id"`
	EventType string    `json:"event_type"`
	Attempts  int       `json:"attempts"`
	LastError string    `json:"last_error"`
	Since     time.Time `json:"since"`
	// LeftOver marks a fork that is older than what was applied. Unless a clock
	// was set back, it is of the history that was lost, and is to be skipped.
	LeftOver bool `json:"left_over"`
}

// Aggregate returns the aggregate that is parked.
func (p Parked) Aggregate() outbox.Aggregate {
	return outbox.Aggregate{Type: p.AggregateType, ID: p.AggregateID}
}

// SkipsThrough is the last version that [Admin.SkipParked] gives up on: of a
// gap, the last that is missing, and otherwise the first parked event's own.
func (p Parked) SkipsThrough() int64 {
	return consumer.Parked{Cause: p.Cause, Expected: p.Expected, Event: outbox.Event{Version: p.Version}}.SkipsThrough()
}

// ParkedFilter selects parked aggregates. An empty field matches all.
type ParkedFilter struct {
	Consumer, AggregateType, AggregateID string
	// Cause and EventType are those of the first parked event.
	Cause     consumer.Cause
	EventType string
	// AfterConsumer and After are the consumer and the aggregate that ended the page before.
	AfterConsumer string
	After         outbox.Aggregate
	// Limit, if positive, is the most aggregates to select.
	Limit int
}

// Parked lists the aggregates that consumers are stuck on, in order of consumer and aggregate. It reads no payloads.
func (a *Admin) Parked(ctx context.Context, f ParkedFilter) ([]Parked, error) {
	return list[Parked](ctx, a, store.ParkedFilter(f).FirstParked())
}

func (a *Admin) operator(note string) consumer.Operator {
	return consumer.Operator{Pool: a.db.Pool, Schema: a.db.Schema.Name(), Actor: a.actor, Note: note}
}

// RetryParked ends the back-off of the selected aggregates whose handler failed, and returns their number.
func (a *Admin) RetryParked(ctx context.Context, filter ParkedFilter) (int, error) {
	parked, err := a.Parked(ctx, filter)
	retried := 0
	parked = slices.DeleteFunc(parked, func(p Parked) bool { return p.Cause != consumer.Failed })
	for _, p := range parked {
		a.progress(Progress{"retried", retried, len(parked)})
		if _, err := a.operator("").Retry(ctx, p.Consumer, p.Aggregate()); err != nil {
			return retried, err
		}
		retried++
	}
	return retried, err
}

// SkipParked makes one consumer give up on what blocks an aggregate, as
// [Admin.Parked] listed it; see [Parked.SkipsThrough]. Those versions never
// take effect there. If the aggregate is no longer stuck in that way, it returns
// [ErrChanged]. The note goes into the audit log.
func (a *Admin) SkipParked(ctx context.Context, p Parked, note string) error {
	_, err := a.operator(note).SkipListed(ctx, consumer.Parked{
		Consumer: p.Consumer, Cause: p.Cause, Expected: p.Expected,
		Event: outbox.Event{Aggregate: p.Aggregate(), Version: p.Version, ID: p.EventID},
	})
	return err
}

// ResolveFork makes a consumer follow an aggregate's new history, on top of
// what the old one did. See [consumer.Operator.ResolveFork].
func (a *Admin) ResolveFork(ctx context.Context, p Parked, note string) error {
	_, err := a.operator(note).ResolveFork(ctx, p.Consumer, p.Aggregate())
	return err
}

// SetAside is a record that a consumer met and that is not an event.
type SetAside struct {
	ID       int64     `json:"id"`
	Consumer string    `json:"consumer"`
	Topic    string    `json:"topic"`
	Reason   string    `json:"reason"`
	Times    int64     `json:"times"`
	Since    time.Time `json:"since"`
}

// SetAside lists the oldest set-aside records of a consumer, or of all for "".
// If most is positive, it lists no more than that.
func (a *Admin) SetAside(ctx context.Context, consumerName string, most int) ([]SetAside, error) {
	return list[SetAside](ctx, a, store.RecordFacts(consumerName, most))
}

// Discard deletes a set-aside record. The note goes into the audit log.
func (a *Admin) Discard(ctx context.Context, r SetAside, note string) error {
	_, err := a.operator(note).Discard(ctx, r.ID)
	return err
}
