package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Cause is why an event is parked.
type Cause = cursor.Cause

const (
	// Gap waits for an earlier version, which is missing or parked itself.
	Gap = cursor.CauseGap
	// Failed is retried with back-off until it succeeds or an operator skips it.
	Failed = cursor.CauseFailed
	// Fork contradicts what was applied, and waits for an operator.
	Fork = cursor.CauseFork
)

// lease is how long other replicas leave a claimed event alone. It need not
// cover the handler, under which the row is locked.
const lease = 5 * time.Second

// queueLookup finds which of a stream's entries are parked already.
func (c *Consumer) queueLookup(batch *pgx.Batch, s *stream) {
	const sql = `SELECT * FROM inorder.parked_among($1::text, $2::text, $3::text, $4::bigint[])`
	versions := make([]int64, len(s.entries))
	for i, e := range s.entries {
		versions[i] = e.event.Version
	}
	s.parked = map[eventKey]parking{}
	batch.Queue(c.db.Schema.SQL(sql), c.config.Name, s.aggregate.Type, s.aggregate.ID, versions).Query(func(rows pgx.Rows) error {
		key, held := eventKey{}, parking{parked: true}
		_, err := pgx.ForEachRow(rows, []any{&key.version, &key.id, &held.attempts, &held.adopted, &held.shelved}, func() error {
			s.parked[key] = held
			return nil
		})
		return err
	})
}

// arrivalColumns hold an entry as it arrived. [Consumer.arrivalArgs] fills arrivalValues.
const (
	arrivalColumns = `consumer, aggregate_type, aggregate_id, version, id, event_type, created_at, previous_id, headers, payload, topic`
	arrivalValues  = `$1::text, $2::text, $3::text, $4::bigint, $5::text, $6::text, $7::timestamptz, $8::text, $9::bytea[], $10::bytea, $11::text`
)

func (c *Consumer) arrivalArgs(e *entry) []any {
	event := &e.event
	return []any{
		c.config.Name, event.Aggregate.Type, event.Aggregate.ID, event.Version, event.ID,
		event.Type, event.CreatedAt, event.PreviousID, store.HeaderList(event.Headers), event.Payload, e.topic,
	}
}

// queuePark parks an entry for its cause.
func (c *Consumer) queuePark(batch *pgx.Batch, e *entry, attempts int) {
	const sql = `
		INSERT INTO inorder.parked (` + arrivalColumns + `, cause, attempts, last_error, next_try)
		VALUES (` + arrivalValues + `, $12::text, $13::integer, $14::text,
			CASE WHEN $12::text = 'failed' THEN clock_timestamp() + $15::bigint * interval '1 microsecond' END)
		ON CONFLICT (consumer, aggregate_type, aggregate_id, version, id) DO UPDATE
		SET topic = excluded.topic, cause = excluded.cause, attempts = excluded.attempts,
			last_error = excluded.last_error, next_try = excluded.next_try, shelved = false`
	var lastError string
	if e.cause == Failed {
		attempts++
		e.attempts = attempts
		lastError = pg.ErrorText(e.failure)
		e.retryIn = retry.Delay(attempts, c.config.RetryDelay, c.config.MaxRetryDelay)
	}
	batch.Queue(c.db.Schema.SQL(sql), append(c.arrivalArgs(e), string(e.cause), attempts, lastError, e.retryIn.Microseconds())...)
}

func (c *Consumer) logParked(e *entry) {
	if e.cause == "" {
		return
	}
	log := c.log.With("aggregate", e.event.Aggregate.String(), "version", e.event.Version, "event_id", e.event.ID)
	switch e.cause {
	case Gap:
		log.Debug("event parked until an earlier version is applied")
	case Failed:
		log.Warn("event failed and is parked", "attempts", e.attempts, "retry_in", e.retryIn, "error", pg.ErrorText(e.failure))
	case Fork:
		log.Error("event contradicts the applied history and is parked; an operator must resolve the fork")
	}
}

// moveStatement sets a locked cursor. Its row says whether parked events woke.
func moveStatement(consumer string, a outbox.Aggregate, from int64, to position, unpark []eventKey, lease time.Duration) pg.Statement {
	versions, ids := make([]int64, len(unpark)), make([]string, len(unpark))
	for i, key := range unpark {
		versions[i], ids[i] = key.version, key.id
	}
	return pg.Exec(`SELECT inorder.move_consumer($1::text, $2::text, $3::text, $4::bigint, $5::bigint, $6::text,
		$7::timestamptz, $8::bigint[], $9::text[], $10::bigint * interval '1 microsecond')`,
		consumer, a.Type, a.ID, from, to.Next, to.LastID, to.latestAt, versions, ids, lease.Microseconds())
}

// claimSQL completes a query that has locked the rows named "chosen".
const claimSQL = `
	UPDATE inorder.parked p SET next_try = now() + $5::bigint * interval '1 microsecond'
	WHERE p.ctid = ANY (ARRAY(SELECT ctid FROM chosen))
	RETURNING ` + store.ParkedEventColumns + `, p.topic`

// claimDue claims up to limit events whose next try has come, among those that
// came by topic or by no router.
func (c *Consumer) claimDue(ctx context.Context, topic string, limit int) ([]*entry, error) {
	const sql = `
		WITH chosen AS (
			SELECT due.ctid FROM (VALUES ($2::text), ($3::text)) AS mine (topic), LATERAL (
				SELECT ctid FROM inorder.parked
				WHERE topic = mine.topic AND consumer = $1::text AND next_try <= now()
				ORDER BY next_try LIMIT $4::bigint FOR UPDATE SKIP LOCKED) due
			LIMIT $4::bigint)` + claimSQL
	return c.claim(ctx, pg.Exec(sql, c.config.Name, "", topic, limit, lease.Microseconds()))
}

// claimRun claims up to limit of an aggregate's parked events that follow from
// its cursor without a gap.
func (c *Consumer) claimRun(ctx context.Context, a outbox.Aggregate, limit int) ([]*entry, error) {
	const sql = `
		WITH head AS (
			SELECT next_version FROM inorder.consumer_cursors WHERE ` + store.InStream + `
		), run AS (
			SELECT ctid, version, octet_length(payload) AS size FROM inorder.parked
			WHERE ` + store.InStream + ` AND cause <> 'fork'
				AND version >= (SELECT next_version FROM head) AND version < (SELECT next_version FROM head) + $4::bigint
			ORDER BY version LIMIT $4::bigint FOR UPDATE SKIP LOCKED
		), chosen AS (
			SELECT ctid FROM (
				SELECT ctid, version - dense_rank() OVER w + 1 AS start, sum(size) OVER (w ROWS UNBOUNDED PRECEDING) - size AS before
				FROM run WINDOW w AS (ORDER BY version)) ranked
			WHERE start = (SELECT next_version FROM head) AND before < $6::bigint)` + claimSQL
	return c.claim(ctx, pg.Exec(sql, c.config.Name, a.Type, a.ID, limit, lease.Microseconds(), maxBatchBytes))
}

func (c *Consumer) claim(ctx context.Context, statement pg.Statement) ([]*entry, error) {
	var entries []*entry
	err := c.run(ctx, statement.Each(func(rows pgx.Rows) error {
		var event outbox.Event
		var topic string
		err := store.ScanParkedEvent(rows, &event, &topic)
		e := c.newEntry(event, topic)
		e.claimed = true
		entries = append(entries, e)
		return err
	}))
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, (*entry).compare)
	return entries, nil
}
