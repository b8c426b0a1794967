package admin

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/saga"
)

// Status is the state of everything that inorder keeps in one schema.
type Status struct {
	// Healthy means that there are no Problems.
	Healthy  bool      `json:"healthy"`
	Problems []Finding `json:"problems"`

	Backlog
	// Held counts the aggregates that have a hold, and HeldBy splits them by its reason.
	Held        int64                   `json:"held"`
	HeldBy      map[cursor.Reason]int64 `json:"held_by"`
	DeadLetters int64                   `json:"dead_letters"`
	// HeldEstimated means that there were too many holds to count. A dead letter is never missed.
	HeldEstimated bool `json:"held_estimated"`

	// OnlyConsumes means that the schema has consumers and has never been appended to, so it needs no relay.
	OnlyConsumes bool `json:"only_consumes"`
	// Relays are the live replicas.
	Relays []Relay `json:"relays"`
	// Slots are the replication slots of those that use the WAL source.
	Slots []Slot `json:"slots"`
	// Consumers are all that have run on the schema.
	Consumers []Consumer `json:"consumers"`
	// Sagas counts the unfinished sagas of each definition.
	Sagas []saga.Count `json:"sagas"`
	// SagasEstimated means that there were too many to count. Stuck and overdue ones never go unnoticed.
	SagasEstimated bool `json:"sagas_estimated"`
}

// Status reads the status. It writes nothing. Its work is bounded, whatever the
// number of events and sagas.
func (a *Admin) Status(ctx context.Context) (Status, error) {
	var s Status
	err := a.checkSchema(ctx)
	if err != nil {
		return Status{}, err
	}
	if s.Backlog, err = a.readBacklog(ctx); err != nil {
		return Status{}, err
	}
	if err := a.countHolds(ctx, &s); err != nil {
		return Status{}, err
	}
	if s.Relays, err = a.Relays(ctx); err != nil {
		return Status{}, err
	}
	if s.Slots, err = a.Slots(ctx); err != nil {
		return Status{}, err
	}
	if s.Consumers, err = a.Consumers(ctx); err != nil {
		return Status{}, err
	}
	if err := a.db.Run(ctx, store.OnlyConsumes(&s.OnlyConsumes)); err != nil {
		return Status{}, err
	}
	if err := a.countSagas(ctx, &s); err != nil {
		return Status{}, err
	}
	ofPolicy, err := a.policyFindings(ctx, s.Relays)
	if err != nil {
		return Status{}, err
	}
	s.Problems = append(a.problems(&s), ofPolicy...)
	s.Healthy = len(s.Problems) == 0
	return s, nil
}

func (a *Admin) countHolds(ctx context.Context, s *Status) error {
	s.HeldBy = map[cursor.Reason]int64{
		cursor.Behind: 0, cursor.Gap: 0, cursor.Unavailable: 0, cursor.Refused: 0, cursor.DeadLetter: 0,
	}
	tally := func(rows pgx.Rows) error {
		var (
			reason cursor.Reason
			count  int64
			cut    bool
		)
		err := rows.Scan(&reason, &count, &cut)
		// Dead letters have a count of their own, which is exact unless it was cut.
		exact := reason == cursor.DeadLetter && s.HeldBy[reason] > 0 && s.HeldBy[reason] <= store.CountedHolds
		if reason != "" && !exact {
			s.HeldBy[reason] = max(s.HeldBy[reason], count)
		}
		s.HeldEstimated = s.HeldEstimated || cut
		return err
	}
	err := a.db.Run(ctx, store.CountHolds().Each(tally))
	if err == nil && s.HeldEstimated {
		err = a.db.Run(ctx, store.EstimateHolds().Each(tally))
	}
	for _, count := range s.HeldBy {
		s.Held += count
	}
	s.DeadLetters = s.HeldBy[cursor.DeadLetter]
	return err
}
