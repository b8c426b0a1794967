package store

import (
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// parkedEventColumns are the event in the parked row p, as [scanParkedEvent] reads them.
const parkedEventColumns = `p.aggregate_type, p.aggregate_id, p.version, p.id, p.event_type,
	p.created_at, p.previous_id, p.outbox, p.headers, p.payload`

// ofAggregateSQL picks the rows of consumer $1 for the aggregate of type $2 and id $3.
const ofAggregateSQL = `consumer = $1::text AND aggregate_type = $2::text AND aggregate_id = $3::text`

// scanParkedEvent scans [parkedEventColumns] into e, and the columns after them into more.
func scanParkedEvent(row pgx.Row, e *outbox.Event, more ...any) error {
	var headers [][]byte
	err := row.Scan(append([]any{&e.Aggregate.Type, &e.Aggregate.ID, &e.Version, &e.ID, &e.Type,
		&e.CreatedAt, &e.PreviousID, &e.Outbox, &headers, &e.Payload}, more...)...)
	e.Headers, e.CreatedAt = headerMap(headers), e.CreatedAt.UTC()
	return err
}

// headerList returns headers as they are stored: names and values in turn, sorted by name.
func headerList(headers map[string]string) [][]byte {
	list := make([][]byte, 0, 2*len(headers))
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		list = append(list, []byte(name), []byte(headers[name]))
	}
	return list
}

// headerMap undoes [headerList].
func headerMap(list [][]byte) map[string]string {
	if len(list) == 0 {
		return nil
	}
	headers := make(map[string]string, len(list)/2)
	for pair := range slices.Chunk(list, 2) {
		headers[string(pair[0])] = string(pair[1])
	}
	return headers
}

// EventKey tells an aggregate's parked events apart. After a fork, two can have one version.
type EventKey struct {
	Version int64
	ID      string
}

// FindParked adds an aggregate's parked events of the given versions to found.
func FindParked(consumer string, a outbox.Aggregate, versions []int64, found map[EventKey]cursor.Parking) pg.Statement {
	return pg.Exec(`SELECT * FROM inorder.parked_among($1::text, $2::text, $3::text, $4::bigint[])`, consumer, a.Type, a.ID, versions).
		Each(func(rows pgx.Rows) error {
			key, parking := EventKey{}, cursor.Parking{Parked: true}
			err := rows.Scan(&key.Version, &key.ID, &parking.Attempts, &parking.Adopted, &parking.Shelved, &parking.Disputed)
			found[key] = parking
			return err
		})
}

// Parkable is an event as it arrived, and the topic that brought it, if any.
type Parkable struct {
	Event outbox.Event
	Topic string
}

const (
	insertParkedSQL = `INSERT INTO inorder.parked (consumer, aggregate_type, aggregate_id, version, id, event_type, created_at,
		previous_id, outbox, headers, payload, topic, cause, attempts, last_error, next_try, shelved) `
	parkableSQL = `$1::text, $2::text, $3::text, $4::bigint, $5::text, $6::text, $7::timestamptz, $8::text, $9::text, $10::bytea[], $11::bytea, $12::text`
)

func (p *Parkable) args(consumer string, more ...any) []any {
	e := &p.Event
	return append([]any{
		consumer, e.Aggregate.Type, e.Aggregate.ID, e.Version, e.ID, e.Type, e.CreatedAt, e.PreviousID, e.Outbox, headerList(e.Headers), e.Payload, p.Topic,
	}, more...)
}

// Park stores an event whose cursor is locked. Only a failed one gets a next try.
func Park(consumer string, p *Parkable, cause cursor.Cause, attempts int, lastError string, retryIn time.Duration) pg.Statement {
	return pg.Exec(insertParkedSQL+`VALUES (`+parkableSQL+`, $13::text, $14::integer, $15::text,
			CASE WHEN $13::text = 'failed' THEN clock_timestamp() + $16::bigint * interval '1 microsecond' END, false)
		ON CONFLICT (consumer, aggregate_type, aggregate_id, version, id) DO UPDATE
		SET topic = excluded.topic, cause = excluded.cause, attempts = excluded.attempts,
			last_error = excluded.last_error, next_try = excluded.next_try, shelved = false`,
		p.args(consumer, string(cause), attempts, lastError, retryIn.Microseconds())...)
}

// Shelve stores an event without its cursor's lock, if a failed event holds its
// aggregate, and sets *shelved if one does. The row has a next try, so it needs no
// waking, and is judged then as if it had just arrived. It needs pinned plans.
func Shelve(consumer string, p *Parkable, shelved *bool) pg.Statement {
	// ON CONFLICT alone would wait for a retry that has deleted its own row.
	return pg.Exec(`
		WITH failing AS (
			SELECT FROM inorder.parked WHERE `+ofAggregateSQL+` AND cause = 'failed'
				AND version = (SELECT next_version FROM inorder.consumer_cursors WHERE `+ofAggregateSQL+`) LIMIT 1
		), stored AS (`+insertParkedSQL+`
			SELECT `+parkableSQL+`, 'gap', 0, '', clock_timestamp() + interval '1 second', true FROM failing
			WHERE NOT EXISTS (SELECT FROM inorder.parked WHERE `+ofAggregateSQL+` AND version = $4::bigint AND id = $5::text)
			ON CONFLICT DO NOTHING)
		SELECT EXISTS (SELECT FROM failing)`, p.args(consumer)...).Into(shelved)
}
