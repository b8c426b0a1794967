package store

import (
	"cmp"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// ListedEvent is a parked event as an operator sees it.
type ListedEvent struct {
	Consumer  string
	Event     outbox.Event
	Topic     string
	Cause     cursor.Cause
	Expected  int64
	Attempts  int
	LastError string
	Since     time.Time
	NextTry   time.Time
}

// parkedCursorSQL is the cursor c of the parked row p, and expectedSQL is its version.
const (
	parkedCursorSQL = `inorder.consumer_cursors c
		WHERE c.consumer = p.consumer AND c.aggregate_type = p.aggregate_type AND c.aggregate_id = p.aggregate_id`
	expectedSQL = `coalesce((SELECT c.next_version FROM ` + parkedCursorSQL + `), 1)`
)

// leftOverSQL says of a parked event and its cursor that the event is a fork, and older than what was applied.
const leftOverSQL = `cause = 'fork' AND created_at < latest_at`

const listedColumns = parkedEventColumns + `, p.consumer, p.topic, p.cause, p.attempts, p.last_error, p.since, p.next_try, ` + expectedSQL

func eachListed(use func(ListedEvent)) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		var p ListedEvent
		err := scanParkedEvent(rows, &p.Event, &p.Consumer, &p.Topic, &p.Cause, &p.Attempts, &p.LastError, &p.Since,
			(*zeronull.Timestamptz)(&p.NextTry), &p.Expected)
		use(p)
		return err
	}
}

// ParkedPage selects the parked events that follow after, by consumer, aggregate
// and version. Zero values select all; an aggregate needs a consumer.
func ParkedPage(consumer string, a outbox.Aggregate, cause cursor.Cause, after ListedEvent, limit int, use func(ListedEvent)) pg.Statement {
	// Each form compares only the key's columns that it leaves open, so that the
	// index starts at the page.
	e := after.Event
	where := `(consumer, aggregate_type, aggregate_id, version, id) > ($1::text, $2::text, $3::text, $4::bigint, $5::text)`
	switch {
	case a != outbox.Aggregate{}:
		e.Aggregate = a
		where = ofAggregateSQL + ` AND (version, id) > ($4::bigint, $5::text)`
	case consumer != "":
		where = `consumer = $1::text AND (aggregate_type, aggregate_id, version, id) > ($2::text, $3::text, $4::bigint, $5::text)`
	}
	s := pg.Exec(`SELECT `+listedColumns+` FROM inorder.parked p WHERE `+where,
		cmp.Or(consumer, after.Consumer), e.Aggregate.Type, e.Aggregate.ID, e.Version, e.ID)
	matching(&s, "cause", string(cause))
	return limited(s, "consumer, aggregate_type, aggregate_id, version, id", limit).Each(eachListed(use))
}

// CountUnapplied selects, for each consumer that has parked or set aside
// anything, a count for each cause and the age of the oldest. It reads every row.
func CountUnapplied() pg.Statement {
	return pg.Exec(`
		SELECT consumer, ` + countsByCause + `, count(*) FILTER (WHERE cause IS NULL) AS set_aside, min(since) AS oldest
		FROM (SELECT consumer, cause, since FROM inorder.parked
			UNION ALL SELECT consumer, NULL, since FROM inorder.set_aside) held
		GROUP BY consumer ORDER BY consumer`)
}

const countsByCause = `count(*) FILTER (WHERE cause = 'gap') AS gap, count(*) FILTER (WHERE cause = 'failed') AS failed,
	count(*) FILTER (WHERE cause = 'fork') AS fork, count(*) FILTER (WHERE cause = 'unhandled') AS unhandled,
	count(*) FILTER (WHERE cause = 'conflict') AS conflict`

// countedParked bounds the rows that [CountUnappliedQuickly] reads for each consumer.
const countedParked = 50_000

// ParkingConsumers selects the consumers that have parked anything.
func ParkingConsumers() pg.Statement { return pg.Exec(distinctOf("inorder.parked", "consumer")) }

// CountUnappliedQuickly is [CountUnapplied] with a bound on its work.
func CountUnappliedQuickly() pg.Statement {
	return pg.Exec(`
		SELECT name, p.*, s.*, greatest(p.parked, s.set_aside) = $1::bigint AS estimated
		FROM (`+ParkingConsumers().SQL+` UNION `+distinctOf("inorder.set_aside", "consumer")+`) c(name),
		LATERAL (SELECT count(*), `+countsByCause+` FROM (SELECT cause FROM inorder.parked WHERE consumer = name LIMIT $1::bigint) p
		) p(parked, gaps, failed, forks, unhandled, conflicts),
		LATERAL (SELECT count(*) AS set_aside FROM (SELECT FROM inorder.set_aside WHERE consumer = name LIMIT $1::bigint) s) s
		ORDER BY name`, countedParked)
}

// ParkedFilter selects aggregates by their first parked event. An empty field matches all.
type ParkedFilter struct {
	Consumer, AggregateType, AggregateID string
	Cause                                cursor.Cause
	EventType                            string
	AfterConsumer                        string
	After                                outbox.Aggregate
	Limit                                int
}

// FirstParked describes the first parked event of each selected aggregate, without its payload.
func (f ParkedFilter) FirstParked() pg.Statement {
	s := pg.Exec(`
		SELECT consumer, aggregate_type, aggregate_id, cause, ` + expectedSQL + ` AS expected,
		       version, id AS event_id, event_type, attempts, last_error, since,
		       EXISTS (SELECT FROM ` + parkedCursorSQL + ` AND ` + leftOverSQL + `) AS left_over
		FROM (SELECT DISTINCT ON (consumer, aggregate_type, aggregate_id) * FROM inorder.parked
		      ORDER BY consumer, aggregate_type, aggregate_id, version, id) p WHERE true`)
	matching(&s, "consumer", f.Consumer)
	matching(&s, "aggregate_type", f.AggregateType)
	matching(&s, "aggregate_id", f.AggregateID)
	matching(&s, "cause", string(f.Cause))
	matching(&s, "event_type", f.EventType)
	if f.Consumer != "" && f.Consumer == f.AfterConsumer {
		following(&s, "aggregate_type, aggregate_id", f.After.Type, f.After.ID) // So that the index starts at the page.
	} else {
		following(&s, "consumer, aggregate_type, aggregate_id", f.AfterConsumer, f.After.Type, f.After.ID)
	}
	return limited(s, "consumer, aggregate_type, aggregate_id", f.Limit)
}
