package inordertest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness/tether"
)

// patience bounds a wait that the caller did not.
const patience = time.Minute

// A Subscription says that a consumer reads the events of an aggregate type.
type Subscription struct{ Consumer, AggregateType string }

// One statement has one snapshot, so it cannot miss a handler that finishes one event by appending another.
const unfinishedSQL = `
	(SELECT format('%s/%s: version %s is not published', e.aggregate_type, to_json(e.aggregate_id), min(e.version))
		|| coalesce((SELECT format(' (held at %s: %s, %s attempts, last error %s)',
		                           h.version, h.reason, h.attempts, to_json(h.last_error))
		             FROM inorder.holds h
		             WHERE h.aggregate_type = e.aggregate_type AND h.aggregate_id = e.aggregate_id), '')
	 FROM inorder.events e LEFT JOIN inorder.cursors c USING (aggregate_type, aggregate_id)
	 WHERE e.version >= coalesce(c.next_version, 1)
	 GROUP BY e.aggregate_type, e.aggregate_id LIMIT 5)
	UNION ALL
	(SELECT format('%s/%s: version %s is parked by %s (%s, %s attempts, last error %s)', aggregate_type,
	               to_json(aggregate_id), version, to_json(consumer), cause, attempts, to_json(last_error))
	 FROM inorder.parked ORDER BY cause = 'gap', version LIMIT 5)
	UNION ALL
	(SELECT format('%s/%s: version %s has not reached %s', c.aggregate_type, to_json(c.aggregate_id),
	               coalesce(k.next_version, 1), to_json(s.consumer))
	 FROM unnest($1::text[], $2::text[]) s (consumer, aggregate_type)
	 JOIN inorder.cursors c ON c.aggregate_type = s.aggregate_type
	 LEFT JOIN inorder.consumer_cursors k
	   ON k.consumer = s.consumer AND k.aggregate_type = c.aggregate_type AND k.aggregate_id = c.aggregate_id
	 WHERE coalesce(k.next_version, 1) < c.next_version LIMIT 5)`

// Drain waits until every committed event is published, no consumer has parked events, and each given subscription
// has applied all that was published. The database cannot see what is still in the broker, so name the consumers
// that the test depends on. The relays and consumers must be running.
//
// When ctx ends, or after a minute if it has no deadline, the error says what is stuck.
func (db *DB) Drain(ctx context.Context, subscriptions ...Subscription) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	var consumers, types, stuck []string
	for _, s := range subscriptions {
		consumers, types = append(consumers, s.Consumer), append(types, s.AggregateType)
	}
	err := tether.Poll(ctx, func() (quiet bool, err error) {
		// A look that has begun is finished, so that there is always something to say.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		// Planned each time, because the tables grow from nothing.
		rows, _ := db.Pool.Query(ctx, pg.Schema(db.Schema).SQL(unfinishedSQL), pgx.QueryExecModeExec, consumers, types)
		stuck, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return len(stuck) == 0, err
	})
	if err != nil {
		return fmt.Errorf("not drained: %w\n%s", err, strings.Join(stuck, "\n"))
	}
	return nil
}
