package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/inorder/inorder/outbox"
)

// idleMargin is how long after a handler's deadline the server itself ends the
// transaction. A frozen or cut-off replica would hold its cursors for ever.
const idleMargin = 5 * time.Second

// stepSQL locks cursors in the order given, and moves them as if every event
// were due, which is usual and then leaves nothing more to write. It scans no
// table, so it has no plan to go wrong. A commit that a crash could erase must
// not be acked, hence synchronous_commit.
const stepSQL = `
	INSERT INTO inorder.consumer_cursors AS c (consumer, aggregate_type, aggregate_id, next_version, last_id, latest_at)
	SELECT $1::text, * FROM unnest($2::text[], $3::text[], $4::bigint[], $5::text[], $6::timestamptz[])
	WHERE (SELECT set_config('idle_in_transaction_session_timeout', '%d', true) || CASE
		WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) ELSE '' END <> '')
	ON CONFLICT (aggregate_id, aggregate_type, consumer) DO UPDATE
	SET was_version = c.next_version, was_id = c.last_id, was_latest_at = c.latest_at,
		next_version = excluded.next_version, last_id = excluded.last_id, latest_at = greatest(c.latest_at, excluded.latest_at)
	RETURNING was_version, was_id, was_latest_at, abandoned_at, waiting`

// stream is one aggregate's share of a step.
type stream struct {
	aggregate outbox.Aggregate
	entries   []*entry
	was       position
	waiting   bool
	parked    map[eventKey]parking
	// woke is set if parked events are due after the step.
	woke bool
}

type eventKey struct {
	version int64
	id      string
}

// step decides in one transaction what becomes of entries, which share a route
// and are sorted: each is applied, parked or found a duplicate.
func (c *Consumer) step(ctx, call context.Context, entries []*entry) *setback {
	if entries[0].route == notEvent {
		return c.stepForeign(ctx, call, entries[0])
	}
	streams := streamsOf(entries)
	t, err := c.begin(ctx, func(batch *pgx.Batch) { c.queueLock(batch, streams) })
	if err != nil {
		return &setback{onDatabase, err}
	}
	defer t.end(ctx)

	var reads, writes pgx.Batch
	for i := range streams {
		if streams[i].waiting {
			streams[i].entries[0].waiting = true
			c.queueLookup(&reads, &streams[i])
		}
	}
	if err := t.send(ctx, &reads); err != nil {
		return &setback{onDatabase, err}
	}

	events := make([]outbox.Event, 0, len(entries))
	changed := false
	for i := range streams {
		changed = c.decide(&streams[i], &events, &writes) || changed
	}
	if !changed {
		return nil
	}
	// Before the handler, so that no way of ending the transaction commits a wrong cursor.
	if err := t.send(ctx, &writes); err != nil {
		return &setback{onDatabase, err}
	}

	var handle func(context.Context, pgx.Tx) error
	if h := entries[0].route.handle; h != nil && len(events) > 0 {
		handle = func(ctx context.Context, tx pgx.Tx) error { return h(ctx, tx, events) }
	}
	if failed := t.finish(ctx, call, handle); failed != nil {
		return failed
	}
	for _, s := range streams {
		s.entries[0].woke = s.woke
		for _, e := range s.entries {
			c.logParked(e)
		}
	}
	return nil
}

func streamsOf(entries []*entry) []stream {
	streams := make([]stream, 0, len(entries))
	for len(entries) > 0 {
		aggregate := entries[0].event.Aggregate
		n := slices.IndexFunc(entries, func(e *entry) bool { return e.event.Aggregate != aggregate })
		if n < 0 {
			n = len(entries)
		}
		streams = append(streams, stream{aggregate: aggregate, entries: entries[:n]})
		entries = entries[n:]
	}
	return streams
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
	batch.Queue(c.stepSQL, c.config.Name, types, ids, nexts, lastIDs, latest).Query(func(rows pgx.Rows) error {
		// Each row is returned as it is written, so in the order given.
		for i := 0; rows.Next(); i++ {
			s := &streams[i]
			if err := rows.Scan(&s.was.Next, &s.was.LastID, (*zeronull.Timestamptz)(&s.was.latestAt),
				(*zeronull.Timestamptz)(&s.was.abandonedAt), &s.waiting); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

// decide judges a stream's entries in turn. It adds those to apply to events,
// and whatever must be written to writes. It reports whether there is anything
// to commit.
func (c *Consumer) decide(s *stream, events *[]outbox.Event, writes *pgx.Batch) (changed bool) {
	at := s.was
	if isNew := at.Next == 0; isNew {
		at.Next = 1
		if c.config.Start == FromFirstSeen {
			at.Next = s.entries[0].event.Version
		}
	}
	var unpark []eventKey
	asHoped := true
	for _, e := range s.entries {
		key := eventKey{e.event.Version, e.event.ID}
		held := s.parked[key]
		verdict := at.judge(&e.event, held)

		e.cause = ""
		switch {
		case verdict == early:
			e.cause = Gap
		case verdict == forked:
			e.cause = Fork
		case verdict == due && e.failure != nil:
			e.cause = Failed
		case verdict == due:
			at.pass(&e.event)
			*events = append(*events, e.shown)
		}

		if e.cause != "" {
			c.queuePark(writes, e, held.attempts)
		} else if held.parked {
			unpark = append(unpark, key)
		}
		asHoped = asHoped && verdict == due && e.cause == ""
		changed = changed || verdict != duplicate || held.parked
	}
	if !asHoped || s.waiting {
		move := moveStatement(c.config.Name, s.aggregate, s.was.Next, at, unpark, lease)
		writes.Queue(c.db.Schema.SQL(move.SQL), move.Args...).QueryRow(func(row pgx.Row) error { return row.Scan(&s.woke) })
	}
	return changed
}
