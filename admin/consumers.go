package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
)

// ErrUnknownConsumer means that no consumer of the name has run on the schema.
var ErrUnknownConsumer = errors.New("no such consumer")

// Consumer is what the replicas of one consumer have reported, and what it has not applied.
type Consumer struct {
	Name string `json:"name"`
	// CreatedAt is when it first ran, or when the schema was upgraded.
	CreatedAt time.Time `json:"created_at"`
	// StartAt is its chosen start, if it has one. With FirstSeen, it begins each
	// aggregate at the first version that it meets.
	StartAt   *time.Time `json:"start_at"`
	FirstSeen bool       `json:"first_seen"`

	Topics []Reading      `json:"topics"`
	Types  []ConsumerType `json:"types"`
	Losses []Loss         `json:"losses"`
	Unapplied
}

// Unapplied counts what a consumer has stored and not applied.
type Unapplied struct {
	// Parked counts events, which the next five split by cause.
	Parked    int64 `json:"parked"`
	Gaps      int64 `json:"gaps"`
	Failed    int64 `json:"failed"`
	Forks     int64 `json:"forks"`
	Unhandled int64 `json:"unhandled"`
	Conflicts int64 `json:"conflicts"`
	// SetAside counts records that are not events.
	SetAside int64 `json:"set_aside"`
	// Estimated means that counting stopped early, so these are lower bounds.
	Estimated bool `json:"estimated"`
}

// ByCause returns the number of parked events for each cause.
func (u Unapplied) ByCause() map[cursor.Cause]int64 {
	return map[cursor.Cause]int64{
		cursor.CauseGap: u.Gaps, cursor.CauseFailed: u.Failed, cursor.CauseFork: u.Forks,
		cursor.CauseUnhandled: u.Unhandled, cursor.CauseConflict: u.Conflicts,
	}
}

// Reading is a consumer's reading of one topic.
type Reading struct {
	Topic string `json:"topic"`
	// Group is empty if the subscriber does not say.
	Group string `json:"group"`
	// Replicas counts the live ones, and SeenAt is when any last reported.
	Replicas int64     `json:"replicas"`
	SeenAt   time.Time `json:"seen_at"`
	// StalledSeconds is how long events have waited at a replica with none finishing.
	StalledSeconds float64 `json:"stalled_seconds"`

	// Positioned means that the subscriber keeps positions. Otherwise the rest is unknown, and zero.
	Positioned bool `json:"positioned"`
	// Lag counts the records that were unread when a replica last looked.
	Lag int64 `json:"lag"`
	// BehindSeconds says that every record older than this has been read.
	BehindSeconds float64 `json:"behind_seconds"`
	// RetentionSeconds is the topic's. It is zero if that is unknown, or for ever.
	RetentionSeconds float64 `json:"retention_seconds"`
}

// ConsumerType is what a consumer does with the events of a type.
type ConsumerType struct {
	AggregateType string `json:"aggregate_type"`
	// EventType is empty for all that have no entry of their own.
	EventType string `json:"event_type"`
	// State is "handled", "ignored" if it was given up by name, or "passed" if nothing ever handled it.
	State string `json:"state"`
	// Passed counts the events that were passed over.
	Passed int64 `json:"passed"`
	// Met means that an event of the type has come, and Gone that the latest replicas lack its handler.
	Met  bool `json:"met"`
	Gone bool `json:"gone"`
}

// Loss is records that left a topic before a consumer had read them.
type Loss struct {
	Topic string `json:"topic"`
	// Cause is "expired", "truncated", "recreated", or "reset" if a reset could not go back as far as it was asked to.
	Cause      string  `json:"cause"`
	Partitions []int32 `json:"partitions"`
	// Records is their number, or 0 if that is unknown.
	Records int64 `json:"records"`
	// Times counts the occasions, and At is the last.
	Times int64     `json:"times"`
	At    time.Time `json:"at"`
}

// Position is how far a consumer has read a partition. Both offsets are -1 until it has read it at all.
type Position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is the next record's, and End is the partition's end as it was at EndReadAt.
	Offset    int64     `json:"offset"`
	End       int64     `json:"end"`
	EndReadAt time.Time `json:"end_read_at"`
}

// Consumers lists every consumer that has run on the schema, by name.
func (a *Admin) Consumers(ctx context.Context) ([]Consumer, error) {
	return readConsumers(ctx, a.db)
}

// Consumer describes one consumer, or returns [ErrUnknownConsumer].
func (a *Admin) Consumer(ctx context.Context, name string) (Consumer, error) {
	return readConsumer(ctx, a.db, name)
}

// Positions lists a consumer's positions, by topic and partition.
func (a *Admin) Positions(ctx context.Context, name string) ([]Position, error) {
	return list[Position](ctx, a, store.ListConsumerPositions(name))
}

func readConsumer(ctx context.Context, db store.Runner, name string) (Consumer, error) {
	all, err := readConsumers(ctx, db)
	if err != nil {
		return Consumer{}, err
	}
	names := column(all, func(c Consumer) string { return c.Name })
	if i := slices.Index(names, name); i >= 0 {
		return all[i], nil
	}
	return Consumer{}, fmt.Errorf("%w: %q is not among %q; check the database and the schema", ErrUnknownConsumer, name, names)
}

func readConsumers(ctx context.Context, db store.Runner) ([]Consumer, error) {
	var (
		registered []Consumer
		topics     []struct {
			Consumer string
			Reading
		}
		types []struct {
			Consumer string
			ConsumerType
		}
		losses []struct {
			Consumer string
			Loss
		}
		unapplied []struct {
			Name string
			Unapplied
		}
	)
	err := db.Run(ctx, collect(&registered, store.ListConsumers()), collect(&topics, store.ListConsumerTopics()),
		collect(&types, store.ListConsumerTypes()), collect(&losses, store.ListConsumerLosses()), collect(&unapplied, store.CountUnappliedQuickly()))
	if err != nil {
		return nil, err
	}
	byName := map[string]*Consumer{}
	of := func(name string) *Consumer {
		if byName[name] == nil {
			byName[name] = &Consumer{Name: name, Topics: []Reading{}, Types: []ConsumerType{}, Losses: []Loss{}}
		}
		return byName[name]
	}
	for _, r := range registered {
		c := of(r.Name)
		c.CreatedAt, c.StartAt, c.FirstSeen = r.CreatedAt, r.StartAt, r.FirstSeen
	}
	for _, t := range topics {
		of(t.Consumer).Topics = append(of(t.Consumer).Topics, t.Reading)
	}
	for _, t := range types {
		of(t.Consumer).Types = append(of(t.Consumer).Types, t.ConsumerType)
	}
	for _, l := range losses {
		of(l.Consumer).Losses = append(of(l.Consumer).Losses, l.Loss)
	}
	for _, u := range unapplied {
		of(u.Name).Unapplied = u.Unapplied
	}
	return column(slices.Sorted(maps.Keys(byName)), func(name string) Consumer { return *byName[name] }), nil
}
