package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Page sizes.
const (
	defaultPage = 100
	maxPage     = 1000
)

// ErrNotFound means that there is nothing of the kind to repair.
var ErrNotFound = errors.New("not found")

// Operator inspects and repairs the consumers of one database, whether or not
// they are running. Those that are notice a repair within about a second.
type Operator struct {
	Pool *pgxpool.Pool
	// Schema holds inorder's tables. The default is "inorder".
	Schema string
}

// Parked is an event that has not taken effect.
type Parked struct {
	Consumer string
	Event    outbox.Event
	Topic    string
	Cause    Cause
	// Expected is the version whose turn it is.
	Expected  int64
	Attempts  int
	LastError string
	Since     time.Time
	// NextTry is zero while the event waits for another, or for an operator.
	NextTry time.Time
}

// ParkedQuery selects a page of parked events. Zero fields select all.
type ParkedQuery struct {
	Consumer string
	// Aggregate needs Consumer.
	Aggregate outbox.Aggregate
	Cause     Cause
	// After is the last item of the page before.
	After Parked
	// Limit is 100 by default, and at most 1,000.
	Limit int
}

// SetAside is a record that is not an event.
type SetAside struct {
	ID       int64
	Consumer string
	Topic    string
	// Message has a nil payload for a null value.
	Message *message.Message
	Reason  string
	// Times counts identical records, redeliveries included.
	Times int64
	Since time.Time
}

// SetAsideQuery selects a page of set-aside records. Zero fields select all.
type SetAsideQuery struct {
	Consumer string
	// AfterID is the ID of the last item of the page before.
	AfterID int64
	// Limit is 100 by default, and at most 1,000.
	Limit int
}

// Count is how much one consumer holds: parked events by cause, and set-aside records.
type Count struct {
	Consumer                    string
	Gap, Failed, Fork, SetAside int64
	// Oldest is when the first of them was stored.
	Oldest time.Time
}

func (o Operator) run(ctx context.Context, statements ...pg.Statement) error {
	schema := pg.Schema(o.Schema)
	if err := schema.Validate(); err != nil {
		return err
	}
	return pg.DB{Pool: o.Pool, Schema: schema}.Run(ctx, statements...)
}

func pageSize(limit int) (int, error) {
	if limit < 0 || limit > maxPage {
		return 0, fmt.Errorf("limit is %d; it must be between 0 and %d", limit, maxPage)
	}
	return cmp.Or(limit, defaultPage), nil
}

// Counts returns a count for each consumer that holds anything, by name. It
// reads every parked row, though no payload.
func (o Operator) Counts(ctx context.Context) ([]Count, error) {
	const sql = `
		SELECT consumer, count(*) FILTER (WHERE cause = 'gap'), count(*) FILTER (WHERE cause = 'failed'),
			count(*) FILTER (WHERE cause = 'fork'), count(*) FILTER (WHERE cause IS NULL), min(since)
		FROM (SELECT consumer, cause, since FROM inorder.parked
			UNION ALL SELECT consumer, NULL, since FROM inorder.set_aside) held
		GROUP BY consumer ORDER BY consumer`
	var counts []Count
	err := o.run(ctx, pg.Exec(sql).Each(func(rows pgx.Rows) error {
		count, err := pgx.RowToStructByPos[Count](rows)
		counts = append(counts, count)
		return err
	}))
	return counts, err
}

const parkedColumns = eventColumns + `, p.consumer, p.topic, p.cause, p.attempts, p.last_error, p.since, p.next_try,
	(SELECT c.next_version FROM inorder.consumer_cursors c
		WHERE c.consumer = p.consumer AND c.aggregate_type = p.aggregate_type AND c.aggregate_id = p.aggregate_id)`

func collectParked(into *[]Parked) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		var p Parked
		err := scanEvent(rows, &p.Event, &p.Consumer, &p.Topic, &p.Cause, &p.Attempts, &p.LastError, &p.Since,
			(*zeronull.Timestamptz)(&p.NextTry), &p.Expected)
		*into = append(*into, p)
		return err
	}
}

// Parked returns a page of parked events, by consumer, aggregate and version.
func (o Operator) Parked(ctx context.Context, query ParkedQuery) ([]Parked, error) {
	limit, err := pageSize(query.Limit)
	if err != nil {
		return nil, err
	}
	switch query.Cause {
	case "", Gap, Failed, Fork:
	default:
		return nil, fmt.Errorf("cause is %q; it must be %s, %s or %s", query.Cause, Gap, Failed, Fork)
	}

	// Each form compares only the key's columns that it leaves open, so that the
	// index starts at the page.
	after := query.After.Event
	where := `(consumer, aggregate_type, aggregate_id, version, id) > ($1::text, $2::text, $3::text, $4::bigint, $5::text)`
	switch {
	case query.Aggregate != outbox.Aggregate{} && query.Consumer == "":
		return nil, errors.New("selecting an aggregate needs a consumer")
	case query.Aggregate != outbox.Aggregate{}:
		after.Aggregate = query.Aggregate
		where = inStream + ` AND (version, id) > ($4::bigint, $5::text)`
	case query.Consumer != "":
		where = `consumer = $1::text AND (aggregate_type, aggregate_id, version, id) > ($2::text, $3::text, $4::bigint, $5::text)`
	}
	sql := `SELECT ` + parkedColumns + ` FROM inorder.parked p WHERE ` + where + ` AND $6::text IN ('', cause)
		ORDER BY consumer, aggregate_type, aggregate_id, version, id LIMIT $7::bigint`
	var page []Parked
	err = o.run(ctx, pg.Exec(sql, cmp.Or(query.Consumer, query.After.Consumer), after.Aggregate.Type, after.Aggregate.ID,
		after.Version, after.ID, string(query.Cause), limit).Each(collectParked(&page)))
	return page, err
}

const setAsideColumns = `id, consumer, topic, reason, times, since, uuid, headers, payload`

func collectSetAside(into *[]SetAside) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		var s SetAside
		var uuid, payload []byte
		var headers [][]byte
		err := rows.Scan(&s.ID, &s.Consumer, &s.Topic, &s.Reason, &s.Times, &s.Since, &uuid, &headers, &payload)
		s.Message = message.NewMessage(string(uuid), payload)
		maps.Copy(s.Message.Metadata, headerMap(headers))
		*into = append(*into, s)
		return err
	}
}

// SetAside returns a page of set-aside records, oldest first.
func (o Operator) SetAside(ctx context.Context, query SetAsideQuery) ([]SetAside, error) {
	limit, err := pageSize(query.Limit)
	if err != nil {
		return nil, err
	}
	where := `consumer = $1::text`
	if query.Consumer == "" {
		where = `$1::text = ''`
	}
	sql := `SELECT ` + setAsideColumns + ` FROM inorder.set_aside WHERE ` + where + ` AND id > $2::bigint ORDER BY id LIMIT $3::bigint`
	var page []SetAside
	err = o.run(ctx, pg.Exec(sql, query.Consumer, query.AfterID, limit).Each(collectSetAside(&page)))
	return page, err
}
