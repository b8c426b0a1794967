package consumer

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
)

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
	t, streams, err := c.beginStep(ctx, entries)
	if err != nil {
		return &setback{onDatabase, err}
	}
	defer t.end(ctx)
	t.runner = entries[0].runner

	var reads, writes pgx.Batch
	for i := range streams {
		// A cursor does not know of shelved events.
		streams[i].waiting = streams[i].waiting || slices.ContainsFunc(streams[i].entries, func(e *entry) bool { return e.claimed })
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
		c.observer.count(ctx, entries, 0)
		return nil
	}
	if writes.Len() == 0 { // Otherwise the worker may need a connection to follow up.
		t.chain = entries[0].chain
	}
	// Before the handler, so that no way of ending the transaction commits a wrong cursor.
	if err := t.send(ctx, &writes); err != nil {
		return &setback{onDatabase, err}
	}

	var handle func(context.Context, pgx.Tx) error
	if h := entries[0].route.handle; h != nil && len(events) > 0 {
		handle = func(ctx context.Context, tx pgx.Tx) error { return c.observer.handle(ctx, tx, h, events) }
	}
	if failed := t.finish(ctx, call, handle); failed != nil {
		return failed
	}
	c.observer.count(ctx, entries, len(events))
	for _, s := range streams {
		s.entries[0].woke = s.woke
		for _, e := range s.entries {
			c.logParked(e)
		}
	}
	return nil
}

// beginStep returns a transaction that has locked the cursors of entries.
func (c *Consumer) beginStep(ctx context.Context, entries []*entry) (*transaction, []stream, error) {
	if a := entries[0].chain.claim(entries[0]); a != nil {
		return a.t, a.streams, a.err
	}
	streams := streamsOf(entries)
	t, err := c.begin(ctx, func(batch *pgx.Batch) { c.queueLock(batch, streams) })
	return t, streams, err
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
		case verdict == due && held.attempts > 0 && !e.claimed && e.topic != "":
			// It has failed before, and its retry will come. Here it could hold its partition again.
			asHoped = false
			continue
		case verdict == due:
			at.pass(&e.event)
			*events = append(*events, e.shown())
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
