package store

import (
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// ConsumerCursor is one aggregate's cursor in a consumer's transaction.
type ConsumerCursor struct {
	Aggregate outbox.Aggregate
	// Hoped is where the transaction's events take it, if all are due.
	Hoped cursor.Applied
	// Was and HasParked are as locking found them. Shelved events do not count.
	Was       cursor.Applied
	HasParked bool
	// StartAt is the consumer's chosen start, if the cursor is new or began before that.
	// A replica that remembers another has not heard of a reset yet.
	StartAt time.Time
}

// cursorWait is how long locking waits for a cursor before it fails.
const cursorWait = 200 * time.Millisecond

// restoreLockTimeoutSQL gives the handler its session's own setting back, once the last cursor is locked.
const restoreLockTimeoutSQL = `set_config('lock_timeout', current_setting('inorder_consumer.lock_timeout'), true)`

// lockCursorsSQL also moves the cursors as hoped, which is usual and then leaves
// nothing more to write. It scans no table, so it has no plan to go wrong. Its
// WHERE is always true, and spares the lock's settings a statement of their own.
func lockCursorsSQL(rows, start, then string) string {
	return fmt.Sprintf(`
		INSERT INTO inorder.consumer_cursors AS c (consumer, aggregate_type, aggregate_id, next_version, last_id, latest_at, outbox)
		SELECT $1::text, %s
		WHERE num_nulls(set_config('inorder_consumer.lock_timeout', current_setting('lock_timeout'), true),
			set_config('lock_timeout', '%d', true), pg_advisory_xact_lock_shared($2::bigint)) = 0
		ON CONFLICT (aggregate_id, aggregate_type, consumer) DO UPDATE
		SET was_version = c.next_version, was_last_id = c.last_id, was_latest_at = c.latest_at,
			next_version = excluded.next_version, last_id = excluded.last_id, latest_at = greatest(c.latest_at, excluded.latest_at),
			outbox = coalesce(nullif(c.outbox, ''), excluded.outbox)
		RETURNING was_version, was_last_id, was_latest_at, abandoned_at, first_version, outbox, outbox_from, uncompared, waiting,
			CASE WHEN was_version = 0 THEN %s ELSE start_at END, %s`,
		rows, cursorWait.Milliseconds(), start, then)
}

// For one aggregate, arrays and a subquery would cost more than the write.
var (
	lockOneCursorSQL = lockCursorsSQL(`$3::text, $4::text, $5::bigint, $6::text, $7::timestamptz, $8::text`,
		`inorder.start_of($1::text)`, restoreLockTimeoutSQL)
	lockManyCursorsSQL = lockCursorsSQL(`unnest($3::text[]), unnest($4::text[]), unnest($5::bigint[]), unnest($6::text[]),
		unnest($7::timestamptz[]), unnest($8::text[])`, `(SELECT inorder.start_of($1::text))`, `''`)
)

// LockCursors locks the cursors in the order given, and fills in how they were.
//
// It really writes each, even a new one. Were it only read, one replica could
// park version 2 while another applied 1 and saw nothing parked.
func LockCursors(schema pg.Schema, consumer string, cursors []ConsumerCursor) []pg.Statement {
	row := 0
	read := func(rows pgx.Rows) error {
		c := &cursors[row%len(cursors)] // Rows come as they are written. The statement may be run again.
		row++
		return rows.Scan(&c.Was.Next, &c.Was.LastID, (*zeronull.Timestamptz)(&c.Was.LatestAt), (*zeronull.Timestamptz)(&c.Was.AbandonedAt),
			&c.Was.First, &c.Was.Outbox, &c.Was.OutboxFrom, (*zeronull.Int8)(&c.Was.Uncompared),
			&c.HasParked, (*zeronull.Timestamptz)(&c.StartAt), nil)
	}
	if c := &cursors[0]; len(cursors) == 1 {
		return []pg.Statement{pg.Exec(lockOneCursorSQL, consumer, consumerLock(schema, consumer),
			c.Aggregate.Type, c.Aggregate.ID, c.Hoped.Next, c.Hoped.LastID, c.Hoped.LatestAt, c.Hoped.Outbox).Each(read)}
	}
	return []pg.Statement{
		pg.Exec(lockManyCursorsSQL, consumer, consumerLock(schema, consumer),
			column(cursors, func(c *ConsumerCursor) string { return c.Aggregate.Type }),
			column(cursors, func(c *ConsumerCursor) string { return c.Aggregate.ID }),
			column(cursors, func(c *ConsumerCursor) int64 { return c.Hoped.Next }),
			column(cursors, func(c *ConsumerCursor) string { return c.Hoped.LastID }),
			column(cursors, func(c *ConsumerCursor) time.Time { return c.Hoped.LatestAt }),
			column(cursors, func(c *ConsumerCursor) string { return c.Hoped.Outbox })).Each(read),
		pg.Exec(`SELECT ` + restoreLockTimeoutSQL),
	}
}

// MoveCursor sets a locked cursor, and unparks the given events. It sets *woke if
// that closes the gap before parked ones, which then become due after [ClaimLease].
func MoveCursor(consumer string, c *ConsumerCursor, to cursor.Applied, unpark []EventKey, woke *bool) pg.Statement {
	return pg.Exec(`SELECT inorder.move_consumer($1::text, $2::text, $3::text, $4::bigint, $5::bigint, $6::text,
		$7::timestamptz, $8::bigint[], $9::text[], $10::bigint * interval '1 ms')`,
		consumer, c.Aggregate.Type, c.Aggregate.ID, c.Was.Next, to.Next, to.LastID, to.LatestAt,
		column(unpark, func(k *EventKey) int64 { return k.Version }), column(unpark, func(k *EventKey) string { return k.ID }),
		ClaimLease.Milliseconds()).Into(woke)
}

// SetCursorOrigin stores a locked cursor's first version, outbox and uncompared version, and the consumer's start.
// It is an upsert so that it has no plan.
func SetCursorOrigin(consumer string, a outbox.Aggregate, to cursor.Applied, start time.Time) pg.Statement {
	return pg.Exec(`
		INSERT INTO inorder.consumer_cursors (consumer, aggregate_type, aggregate_id, next_version, last_id, latest_at)
		VALUES ($1::text, $2::text, $3::text, 1, '', now())
		ON CONFLICT (aggregate_id, aggregate_type, consumer) DO UPDATE
		SET first_version = $4::bigint, outbox = $5::text, outbox_from = $6::bigint, start_at = $7::timestamptz, uncompared = nullif($8::bigint, 0)`,
		consumer, a.Type, a.ID, to.First, to.Outbox, to.OutboxFrom, zeronull.Timestamptz(start), to.Uncompared)
}
