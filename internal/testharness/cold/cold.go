// Package cold gives tests and benchmarks cold events without the wait.
package cold

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
)

// Move does one round of a relay's moves, for events of any age, and returns how many moved.
func Move(ctx context.Context, db pg.DB) (moved int64, err error) {
	s, err := store.Open(ctx, db.Pool, db.Schema)
	for shard := store.Shard(0); shard < store.Shards && err == nil; shard++ {
		walk := store.Move{Shard: shard, Period: 1000 * 24 * time.Hour}
		for err == nil && !walk.Done {
			err = s.Move(ctx, &walk)
		}
		moved += walk.Moved
	}
	return moved, err
}

// fillEvents makes four blocks for each shard, as one page of a move does.
const fillEvents = 64_000

const fillSQL = `
WITH event AS MATERIALIZED (
	SELECT i, e.*, hash, inorder.shard_of(hash) AS shard, inorder.new_id() AS id,
	       $5::timestamptz + i * $4::float8 * interval '1 s' AS created_at
	FROM generate_series($1::bigint, $2::bigint) i, LATERAL (SELECT `

const fillRestSQL = `) e(type, aggregate_id, version, event_type, payload),
	LATERAL (SELECT inorder.aggregate_hash(type, aggregate_id)) h(hash) WHERE hash % 2 = $3::integer
), advanced AS (
	INSERT INTO inorder.cursors (aggregate_type, aggregate_id, next_version, last_id, advanced_at)
	SELECT DISTINCT ON (type COLLATE "C", aggregate_id COLLATE "C") type, aggregate_id, version + 1, id, created_at FROM event
	ORDER BY type COLLATE "C", aggregate_id COLLATE "C", version DESC
	ON CONFLICT (aggregate_type, aggregate_id) DO UPDATE
	SET next_version = excluded.next_version, last_id = excluded.last_id, advanced_at = excluded.advanced_at
)
SELECT inorder.add_block(shard, max(created_at), array_agg(
	(version, created_at, false, false, type, aggregate_id, id, event_type, NULL, payload)::inorder.cold_event))
FROM (SELECT *, (row_number() OVER (PARTITION BY shard ORDER BY hash, version) - 1) / 500 AS part FROM event) e
GROUP BY shard, part ORDER BY shard, part`

// Fill stores blocks and cursors as if n events had been appended evenly over the
// past span, published at once and moved. The row is SQL for event number i, from 0:
// its aggregate type, aggregate id, version, event type and payload. An aggregate's
// versions must rise with i.
func Fill(ctx context.Context, db pg.DB, n int64, span time.Duration, row string) error {
	var workers errgroup.Group
	sql, began := db.Schema.SQL(fillSQL)+row+db.Schema.SQL(fillRestSQL), time.Now().Add(-span)
	for half := range 2 {
		workers.Go(func() (err error) {
			for first := int64(0); first < n && err == nil; first += fillEvents {
				batch := db.Batch(pg.Exec(`SELECT set_config('work_mem', '128MB', true), set_config('jit', 'off', true),
					set_config('enable_hashagg', 'off', true), set_config('synchronous_commit', 'off', true)`))
				batch.Queue(sql, first, min(first+fillEvents, n)-1, half, span.Seconds()/float64(n), began)
				err = db.Pool.SendBatch(ctx, batch).Close()
			}
			return err
		})
	}
	return workers.Wait()
}
