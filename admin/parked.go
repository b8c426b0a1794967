package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Consumer counts what one consumer has not applied.
type Consumer struct {
	Name string `json:"name"`
	// Parked counts events, which Gaps, Failed and Forks split by cause.
	Parked int64 `json:"parked"`
	Gaps   int64 `json:"gaps"`
	Failed int64 `json:"failed"`
	Forks  int64 `json:"forks"`
	// SetAside counts records that are not events.
	SetAside int64 `json:"set_aside"`
	// Estimated means that counting stopped early, so these are lower bounds.
	Estimated bool `json:"estimated"`
}

// countedParked bounds the rows read for each consumer.
const countedParked = 50_000

// distinctSQL selects a column's values by hopping along an index that it leads.
func distinctSQL(table, column string) string {
	return fmt.Sprintf(`(WITH RECURSIVE hop(value) AS (
		SELECT min(%[2]s) FROM %[1]s UNION ALL SELECT (SELECT min(%[2]s) FROM %[1]s WHERE %[2]s > value) FROM hop WHERE value IS NOT NULL
	) SELECT value FROM hop WHERE value IS NOT NULL)`, table, column)
}

var consumersSQL = `
	SELECT name, p.*, s.records, greatest(p.events, s.records) = $1::bigint
	FROM (` + distinctSQL("inorder.parked", "consumer") + ` UNION ` + distinctSQL("inorder.set_aside", "consumer") + `) c(name),
	LATERAL (SELECT count(*) AS events, count(*) FILTER (WHERE cause = 'gap'), count(*) FILTER (WHERE cause = 'failed'), count(*) FILTER (WHERE cause = 'fork')
	         FROM (SELECT cause FROM inorder.parked WHERE consumer = name LIMIT $1::bigint) p) p,
	LATERAL (SELECT count(*) AS records FROM (SELECT FROM inorder.set_aside WHERE consumer = name LIMIT $1::bigint) s) s
	ORDER BY name`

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
}

// Aggregate returns the aggregate that is parked.
func (p Parked) Aggregate() outbox.Aggregate {
	return outbox.Aggregate{Type: p.AggregateType, ID: p.AggregateID}
}

// SkipsThrough is the last version that [Admin.SkipParked] gives up on: of a
// gap, the last that is missing, and otherwise the first parked event's own.
func (p Parked) SkipsThrough() int64 {
	if p.Cause == consumer.Gap && p.Expected < p.Version {
		return p.Version - 1
	}
	return p.Version
}

// ParkedFilter selects parked aggregates. An empty field matches all.
type ParkedFilter struct {
	Consumer, AggregateType, AggregateID string
	// Cause and EventType are those of the first parked event.
	Cause     consumer.Cause
	EventType string
	// Limit, if positive, is the most aggregates to select.
	Limit int
}

// Parked lists the aggregates that consumers are stuck on. It reads no payloads.
func (a *Admin) Parked(ctx context.Context, f ParkedFilter) ([]Parked, error) {
	s := pg.Exec(`
		SELECT consumer, aggregate_type, aggregate_id, cause,
		       (SELECT next_version FROM inorder.consumer_cursors c
		        WHERE c.consumer = p.consumer AND c.aggregate_type = p.aggregate_type AND c.aggregate_id = p.aggregate_id),
		       version, id, event_type, attempts, last_error, since
		FROM (SELECT DISTINCT ON (consumer, aggregate_type, aggregate_id) * FROM inorder.parked
		      ORDER BY consumer, aggregate_type, aggregate_id, version, id) p WHERE true`)
	match(&s, "consumer", f.Consumer)
	match(&s, "aggregate_type", f.AggregateType)
	match(&s, "aggregate_id", f.AggregateID)
	match(&s, "cause", string(f.Cause))
	match(&s, "event_type", f.EventType)
	limit(&s, "consumer, aggregate_type, aggregate_id", f.Limit)
	var parked []Parked
	err := a.db.Run(ctx, collect(&parked, s))
	return parked, err
}

func (a *Admin) operator(note string) consumer.Operator {
	return consumer.Operator{Pool: a.db.Pool, Schema: a.db.Schema.Name(), Actor: a.actor, Note: note}
}

// RetryParked ends the back-off of the selected aggregates whose handler failed, and returns their number.
func (a *Admin) RetryParked(ctx context.Context, filter ParkedFilter) (int, error) {
	parked, err := a.Parked(ctx, filter)
	retried := 0
	for _, p := range parked {
		if p.Cause != consumer.Failed {
			continue
		}
		if _, err := a.operator("").Retry(ctx, p.Consumer, p.Aggregate()); err != nil {
			return retried, err
		}
		retried++
	}
	return retried, err
}

// SkipParked makes one consumer give up on what blocks an aggregate, as
// [Admin.Parked] listed it; see [Parked.SkipsThrough]. Those versions never
// take effect there. The note goes into the audit log.
func (a *Admin) SkipParked(ctx context.Context, p Parked, note string) error {
	_, err := a.operator(note).Skip(ctx, p.Consumer, p.Aggregate(), p.SkipsThrough())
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
	s := pg.Exec(`SELECT id, consumer, topic, reason, times, since FROM inorder.set_aside WHERE true`)
	match(&s, "consumer", consumerName)
	limit(&s, "id", most)
	var records []SetAside
	err := a.db.Run(ctx, collect(&records, s))
	return records, err
}

// Discard deletes a set-aside record. The note goes into the audit log.
func (a *Admin) Discard(ctx context.Context, r SetAside, note string) error {
	_, err := a.operator(note).Discard(ctx, r.ID)
	return err
}
