package consumer

import (
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/inorder/inorder/internal/pg"
)

// idleMargin is how long after a handler's deadline the server itself ends the
// transaction. A frozen or cut-off replica would hold its cursors for ever.
const idleMargin = 5 * time.Second

// lockWait is how long a step waits for a cursor before it asks why; see [Consumer.shelve].
const lockWait = 200 * time.Millisecond

// restoreSQL gives the handler its session's own lock_timeout back, once the last cursor is locked.
const restoreSQL = `set_config('lock_timeout', current_setting('inorder_consumer.lock_timeout'), true)`

func isLockTimeout(err error) bool { return pg.Code(err) == pgerrcode.LockNotAvailable }

// lockSQL locks cursors in the order given, and moves them as if every event
// were due, which is usual and then leaves nothing more to write. It scans no
// table, so it has no plan to go wrong. Its WHERE is always true, and makes the
// transaction's settings without a statement of their own: a commit that a crash
// could erase must not be acked.
const lockSQL = `
	INSERT INTO inorder.consumer_cursors AS c (consumer, aggregate_type, aggregate_id, next_version, last_id, latest_at)
	SELECT $1::text, %s
	WHERE (SELECT set_config('idle_in_transaction_session_timeout', '%d', true)
		|| set_config('inorder_consumer.lock_timeout', current_setting('lock_timeout'), true) || set_config('lock_timeout', '%d', true)
		|| CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) ELSE '' END <> '')
	ON CONFLICT (aggregate_id, aggregate_type, consumer) DO UPDATE
	SET was_version = c.next_version, was_last_id = c.last_id, was_latest_at = c.latest_at,
		next_version = excluded.next_version, last_id = excluded.last_id, latest_at = greatest(c.latest_at, excluded.latest_at)
	RETURNING was_version, was_last_id, was_latest_at, abandoned_at, waiting, %s`

// lockStatements are lockSQL for one aggregate, where arrays would cost more
// than the write, and for many.
type lockStatements struct{ one, many string }

func newLockStatements(schema pg.Schema, timeout time.Duration) lockStatements {
	from := func(rows, then string) string {
		return schema.SQL(fmt.Sprintf(lockSQL, rows, (timeout + idleMargin).Milliseconds(), lockWait.Milliseconds(), then))
	}
	return lockStatements{
		one:  from(`$2::text, $3::text, $4::bigint, $5::text, $6::timestamptz`, restoreSQL),
		many: from(`unnest($2::text[]), unnest($3::text[]), unnest($4::bigint[]), unnest($5::text[]), unnest($6::timestamptz[])`, `''`),
	}
}

// queueLock really writes each cursor, even a new one. Were it only read, one
// replica could park version 2 while another applied 1 and saw nothing parked.
func (c *Consumer) queueLock(batch *pgx.Batch, streams []stream) {
	n := len(streams)
	types, ids, lastIDs := make([]string, n), make([]string, n), make([]string, n)
	nexts, latest := make([]int64, n), make([]time.Time, n)
	for i, s := range streams {
		var hoped position
		for _, e := range s.entries {
			hoped.pass(&e.event)
		}
		types[i], ids[i] = s.aggregate.Type, s.aggregate.ID
		nexts[i], lastIDs[i], latest[i] = hoped.Next, hoped.LastID, hoped.latestAt
	}
	var lock *pgx.QueuedQuery
	if n == 1 {
		lock = batch.Queue(c.lock.one, c.config.Name, types[0], ids[0], nexts[0], lastIDs[0], latest[0])
	} else {
		lock = batch.Queue(c.lock.many, c.config.Name, types, ids, nexts, lastIDs, latest)
		batch.Queue(`SELECT ` + restoreSQL)
	}
	lock.Query(func(rows pgx.Rows) error {
		// Each row is returned as it is written, so in the order given.
		for i := 0; rows.Next(); i++ {
			s := &streams[i]
			if err := rows.Scan(&s.was.Next, &s.was.LastID, (*zeronull.Timestamptz)(&s.was.latestAt),
				(*zeronull.Timestamptz)(&s.was.abandonedAt), &s.waiting, nil); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}
