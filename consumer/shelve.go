package consumer

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// A retry that hangs keeps its cursor locked until the deadline, again and again,
// and the aggregate's later events must not hold their partition meanwhile. So they
// are shelved: parked unjudged, without the lock. A shelved row has a next try,
// so it needs no waking, and is judged then as if it had just arrived.

// shelveFirstFor is how long after a shelving new arrivals are checked before they
// wait for a lock, so that a busy aggregate does not cost a wait for each event.
const shelveFirstFor = time.Second

// stepOrShelve is [Consumer.step] for those of the entries that it does not
// shelve, which it returns.
func (c *Consumer) stepOrShelve(ctx, call context.Context, entries []*entry) ([]*entry, *setback) {
	began := time.Now()
	if last := c.shelvedAt.Load(); last != nil && began.Sub(*last) < shelveFirstFor && !entries[0].claimed {
		entries[0].chain.drop(ctx, entries[0])
		entries[0].chain = nil
		entries = c.shelve(ctx, entries)
	}
	for len(entries) > 0 {
		failed := c.step(ctx, call, entries)
		if failed == nil || failed.blame != onDatabase || !isLockTimeout(failed.err) || time.Since(began) > c.dbTimeout {
			return entries, failed
		}
		rest := c.shelve(ctx, entries)
		if len(rest) < len(entries) {
			c.shelvedAt.Store(new(time.Now()))
		}
		entries = rest
	}
	return nil, nil
}

// shelve stores the entries whose aggregate is held by a failed event, and returns
// the others. After an error it returns all, for the next step to meet its cause.
func (c *Consumer) shelve(ctx context.Context, entries []*entry) []*entry {
	const isFailing = `
		SELECT FROM inorder.parked WHERE ` + store.InStream + ` AND cause = 'failed'
			AND version = (SELECT next_version FROM inorder.consumer_cursors WHERE ` + store.InStream + `)`
	// ON CONFLICT alone would wait for the retry, which has deleted its own row.
	const insert = `
		INSERT INTO inorder.parked (` + arrivalColumns + `, cause, attempts, last_error, next_try, shelved)
		SELECT ` + arrivalValues + `, 'gap', 0, '', clock_timestamp() + interval '1 second', true
		WHERE NOT EXISTS (SELECT FROM inorder.parked WHERE ` + store.InStream + ` AND version = $4::bigint AND id = $5::text)
		ON CONFLICT DO NOTHING`

	// With no router, nothing would come back for the row.
	mayShelve := func(e *entry) bool { return e.topic != "" && e.route != notEvent && e.failure == nil }
	if !slices.ContainsFunc(entries, mayShelve) {
		return entries
	}
	failing := map[outbox.Aggregate]bool{}
	var reads []pg.Statement
	for _, s := range streamsOf(entries) {
		reads = append(reads, pg.Exec(isFailing, c.config.Name, s.aggregate.Type, s.aggregate.ID).Each(func(pgx.Rows) error {
			failing[s.aggregate] = true
			return nil
		}))
	}
	if c.run(ctx, reads...) != nil {
		return entries
	}

	var shelved, rest []*entry
	writes := []pg.Statement{pg.Exec(durableSQL)}
	for _, e := range entries {
		if mayShelve(e) && failing[e.event.Aggregate] {
			shelved, writes = append(shelved, e), append(writes, pg.Exec(insert, c.arrivalArgs(e)...))
		} else {
			rest = append(rest, e)
		}
	}
	if len(shelved) == 0 || c.run(ctx, writes...) != nil {
		return entries
	}
	for _, e := range shelved {
		e.done, e.setback, e.cause = true, nil, Gap
	}
	return rest
}
