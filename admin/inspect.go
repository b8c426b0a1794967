package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// ErrUnknownAggregate means that the schema has no event, cursor or parked event of the aggregate.
var ErrUnknownAggregate = errors.New("nothing is known of the aggregate")

// Inspection is all about one aggregate.
type Inspection struct {
	AggregateType string `json:"aggregate_type"`
	AggregateID   string `json:"aggregate_id"`
	// NextVersion is the cursor: every version below it has been published.
	NextVersion int64 `json:"next_version"`
	// Events are the retained ones nearest to the cursor, up to 20 on either side.
	Events []Event `json:"events"`
	// Hold is nil if there is none.
	Hold   *Hold    `json:"hold"`
	Parked []Parked `json:"parked"`
	// Consumers are those of this database that have met the aggregate, or handle its type.
	Consumers []Standing `json:"consumers"`
	// Saga is the id of the saga whose commands or replies the events are, if they are.
	Saga string `json:"saga,omitempty"`
	// Findings say why it is waiting and what to run. There are none if it is not waiting.
	Findings []Finding `json:"findings"`
}

// Aggregate returns the aggregate that was inspected.
func (in Inspection) Aggregate() outbox.Aggregate {
	return outbox.Aggregate{Type: in.AggregateType, ID: in.AggregateID}
}

// Standing is how far a consumer has got with an aggregate.
type Standing struct {
	Consumer string `json:"consumer"`
	// NextVersion is the one whose turn it is. Those before FirstVersion were before the consumer's start.
	NextVersion  int64 `json:"next_version"`
	FirstVersion int64 `json:"first_version"`
}

// Event describes a stored event, without its payload.
type Event struct {
	Version   int64     `json:"version"`
	ID        string    `json:"id"`
	Type      string    `json:"type"`
	Bytes     int       `json:"bytes"`
	CreatedAt time.Time `json:"created_at"`
	Published bool      `json:"published"`
	Skipped   bool      `json:"skipped"`
	// Erased means that it became a marker after it was published. Skipped is then set too.
	Erased bool `json:"erased,omitempty"`
	// PublishedBy is a time by which it had been published. The very moment is not stored.
	PublishedBy time.Time `json:"published_by,omitzero"`
}

// Inspect describes an aggregate, and says why it is waiting.
func (a *Admin) Inspect(ctx context.Context, aggregate outbox.Aggregate) (Inspection, error) {
	if aggregate.Type == "" || aggregate.ID == "" {
		return Inspection{}, errors.New("an aggregate needs a type and an id")
	}
	all, err := a.inspectAll(ctx, aggregate)
	if err != nil {
		return Inspection{}, err
	}
	in := all[0]
	met := slices.ContainsFunc(in.Consumers, func(s Standing) bool { return s.NextVersion > 1 })
	if in.NextVersion == 1 && len(in.Events)+len(in.Parked) == 0 && !met {
		return in, fmt.Errorf("%w %q in schema %q", ErrUnknownAggregate, aggregate, a.db.Schema.Name())
	}
	return in, nil
}

// An inspector has what the inspections of several aggregates share.
type inspector struct {
	*Admin
	relays []Relay
	// parking names the consumers that have parked anything.
	parking   []string
	consumers func() ([]Consumer, error)
}

func (a *Admin) inspectAll(ctx context.Context, aggregates ...outbox.Aggregate) ([]Inspection, error) {
	i := inspector{Admin: a, consumers: sync.OnceValues(func() ([]Consumer, error) { return a.Consumers(ctx) })}
	if err := a.db.Run(ctx, collect(&i.relays, store.LiveRelays()), collectNames(&i.parking, store.ParkingConsumers())); err != nil {
		return nil, err
	}
	sagas, err := a.SagasOf(ctx, aggregates...)
	if err != nil {
		return nil, err
	}
	all := make([]Inspection, len(aggregates))
	for n, aggregate := range aggregates {
		in := &all[n]
		in.AggregateType, in.AggregateID, in.Saga = aggregate.Type, aggregate.ID, sagas[aggregate]
		if err := i.read(ctx, in); err != nil {
			return nil, err
		}
		if err := i.explain(in); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (i inspector) read(ctx context.Context, in *Inspection) error {
	// Consumers are read first, so that none is seen ahead of the relay.
	err := i.db.Run(ctx, collect(&in.Consumers, store.Standings(in.Aggregate())), store.NextVersion(in.Aggregate(), &in.NextVersion))
	if err != nil {
		return err
	}
	var holds []Hold
	statements := []pg.Statement{
		collect(&in.Events, store.EventsNear(in.Aggregate(), in.NextVersion)),
		collect(&holds, store.HoldFilter{AggregateType: in.AggregateType, AggregateID: in.AggregateID}.Holds()),
	}
	for _, name := range i.parking {
		filter := store.ParkedFilter{Consumer: name, AggregateType: in.AggregateType, AggregateID: in.AggregateID}
		statements = append(statements, collect(&in.Parked, filter.FirstParked()))
	}
	in.Parked = []Parked{}
	if err = i.db.Run(ctx, statements...); len(holds) > 0 {
		in.Hold = &holds[0]
	}
	return err
}

func (i inspector) explain(in *Inspection) error {
	in.Findings = []Finding{}
	if in.Hold != nil && in.Hold.Reason != cursor.Behind {
		in.Findings = append(in.Findings, i.ExplainHold(*in.Hold))
	}
	waiting := slices.ContainsFunc(in.Events, func(e Event) bool { return !e.Published })
	if waiting && len(i.relays) == 0 {
		in.Findings = append(in.Findings, i.noRelay())
	} else if waiting && len(in.Findings) == 0 {
		in.Findings = append(in.Findings, i.behind())
	}
	in.Findings = append(in.Findings, column(in.Parked, i.ExplainParked)...)
	for _, s := range in.Consumers {
		parked := in.parkedBy(s.Consumer) != nil
		if !parked && s.NextVersion >= in.NextVersion {
			continue
		}
		consumers, err := i.consumers()
		if err != nil {
			return err
		}
		// A consumer that is away or behind retries nothing either.
		if n := slices.IndexFunc(consumers, func(c Consumer) bool { return c.Name == s.Consumer }); n >= 0 {
			c := consumers[n]
			c.Unapplied = Unapplied{} // What it has parked of other aggregates does not keep this one waiting.
			in.Findings = append(in.Findings, i.ConsumerProblems(c)...)
		}
	}
	return nil
}

// parkedBy returns the first event that a consumer has parked, or nil.
func (in Inspection) parkedBy(consumer string) *Parked {
	if n := slices.IndexFunc(in.Parked, func(p Parked) bool { return p.Consumer == consumer }); n >= 0 {
		return &in.Parked[n]
	}
	return nil
}
