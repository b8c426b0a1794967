package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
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
	// Findings say why it is waiting and what to run. There are none if it is not waiting.
	Findings []Finding `json:"findings"`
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
}

// Inspect describes an aggregate, and says why it is waiting.
func (a *Admin) Inspect(ctx context.Context, aggregate outbox.Aggregate) (Inspection, error) {
	in := Inspection{AggregateType: aggregate.Type, AggregateID: aggregate.ID, Parked: []Parked{}, Findings: []Finding{}}
	if aggregate.Type == "" || aggregate.ID == "" {
		return in, errors.New("an aggregate needs a type and an id")
	}
	var consumers []string
	err := a.db.Run(ctx, store.NextVersion(aggregate, &in.NextVersion), collectNames(&consumers, store.ParkingConsumers()))
	if err != nil {
		return in, err
	}
	if in.Events, err = list[Event](ctx, a, store.EventsNear(aggregate, in.NextVersion)); err != nil {
		return in, err
	}
	holds, err := a.Holds(ctx, HoldFilter{AggregateType: aggregate.Type, AggregateID: aggregate.ID})
	if err != nil {
		return in, err
	}
	relays, err := a.Relays(ctx)
	if err != nil {
		return in, err
	}

	waiting := slices.ContainsFunc(in.Events, func(e Event) bool { return !e.Published })
	if len(holds) > 0 {
		in.Hold = &holds[0]
		if in.Hold.Reason != cursor.Behind {
			in.Findings = append(in.Findings, a.ExplainHold(*in.Hold))
		}
	}
	if waiting && len(relays) == 0 {
		in.Findings = append(in.Findings, a.noRelay())
	} else if waiting && len(in.Findings) == 0 {
		in.Findings = append(in.Findings, a.behind())
	}
	for _, name := range consumers {
		parked, err := a.Parked(ctx, ParkedFilter{Consumer: name, AggregateType: aggregate.Type, AggregateID: aggregate.ID})
		if err != nil {
			return in, err
		}
		for _, p := range parked {
			in.Parked, in.Findings = append(in.Parked, p), append(in.Findings, a.ExplainParked(p))
		}
	}
	if in.NextVersion == 1 && len(in.Events)+len(in.Parked) == 0 {
		return in, fmt.Errorf("%w %q in schema %q", ErrUnknownAggregate, aggregate, a.db.Schema.Name())
	}
	return in, nil
}
