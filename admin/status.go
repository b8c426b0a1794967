package admin

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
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

	// Relays are the live replicas.
	Relays []Relay `json:"relays"`
	// Slots are the replication slots of those that use the WAL source.
	Slots []Slot `json:"slots"`
	// Consumers are those that have something parked or set aside.
	Consumers []Consumer `json:"consumers"`
	// Sagas counts the unfinished sagas of each definition.
	Sagas []saga.Count `json:"sagas"`
	// SagasEstimated means that there were too many to count. Stuck and overdue ones never go unnoticed.
	SagasEstimated bool `json:"sagas_estimated"`
}

// Relay is a live replica.
type Relay struct {
	ID        string    `json:"id"`
	StartedAt time.Time `json:"started_at"`
	// Stalled means that its broker confirms nothing.
	Stalled bool    `json:"stalled"`
	Shards  []int16 `json:"shards"`
	// Topics is its mapping of aggregate types to topics.
	Topics map[string]string `json:"topics"`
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
	if err := a.db.Run(ctx, collect(&s.Consumers, pg.Exec(consumersSQL, countedParked))); err != nil {
		return Status{}, err
	}
	if err := a.countSagas(ctx, &s); err != nil {
		return Status{}, err
	}
	s.Problems = a.problems(&s)
	s.Healthy = len(s.Problems) == 0
	return s, nil
}

const relaysSQL = `
	SELECT id, started_at, stalled, ARRAY(SELECT shard FROM inorder.shards WHERE owner = r.id ORDER BY shard), topics
	FROM inorder.relays r WHERE expires_at >= now() ORDER BY id`

// Relays returns the live replicas.
func (a *Admin) Relays(ctx context.Context) ([]Relay, error) {
	var relays []Relay
	err := a.db.Run(ctx, collect(&relays, pg.Exec(relaysSQL)))
	return relays, err
}

// countedHolds bounds the holds read of each kind: dead letters, other trouble, and no trouble.
const countedHolds = 10_000

// reasonSQL is the reason of the hold t, or NULL if the cursor has passed all of it.
const reasonSQL = `(SELECT CASE WHEN next <= t.version THEN t.reason WHEN next <= t.through THEN 'behind' END
	FROM (SELECT ` + nextSQL + ` OFFSET 0) c(next))`

// A plain false would be folded into a comparison that the index does not have.
const countHoldsSQL = `
	SELECT coalesce(` + reasonSQL + `, ''), count(*), max(n) > $1::bigint FROM (
		(SELECT h.*, row_number() OVER () AS n FROM inorder.shards s, LATERAL (SELECT * FROM inorder.holds
		 WHERE shard = s.shard AND (reason <> 'behind') = true AND next_try IS NULL OFFSET 0) h LIMIT $1::bigint + 1)
		UNION ALL
		(SELECT h.*, row_number() OVER () FROM inorder.shards s, LATERAL (SELECT * FROM inorder.holds
		 WHERE shard = s.shard AND (reason <> 'behind') = true AND next_try IS NOT NULL OFFSET 0) h LIMIT $1::bigint + 1)
		UNION ALL
		(SELECT h.*, row_number() OVER () FROM inorder.shards s, LATERAL (SELECT * FROM inorder.holds
		 WHERE shard = s.shard AND (reason <> 'behind') = (SELECT false) OFFSET 0) h LIMIT $1::bigint + 1)
	) t GROUP BY 1`

// A page has several times as many holds as events.
var estimateHoldsSQL = `
	SELECT coalesce(` + reasonSQL + `, ''), sum(weight)::bigint, true FROM ` + sampleSQL("inorder.holds", sampledPages/2) + ` GROUP BY 1`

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
		exact := reason == cursor.DeadLetter && s.HeldBy[reason] > 0 && s.HeldBy[reason] <= countedHolds
		if reason != "" && !exact {
			s.HeldBy[reason] = max(s.HeldBy[reason], count)
		}
		s.HeldEstimated = s.HeldEstimated || cut
		return err
	}
	err := a.db.Run(ctx, pg.Exec(countHoldsSQL, countedHolds).Each(tally))
	if err == nil && s.HeldEstimated {
		err = a.db.Run(ctx, pg.Exec(estimateHoldsSQL).Each(tally))
	}
	for _, count := range s.HeldBy {
		s.Held += count
	}
	s.DeadLetters = s.HeldBy[cursor.DeadLetter]
	return err
}
