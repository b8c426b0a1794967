package store

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// Blocks are some blocks of one shard, whose events are about a page at most.
type Blocks struct {
	Shard   Shard
	Numbers []int64
}

// listBlocks returns a page's worth of the blocks that a condition and an order select. Their parameters start at $2.
func (s *Store) listBlocks(ctx context.Context, shard Shard, which string, args ...any) (Blocks, error) {
	var (
		blocks        = Blocks{Shard: shard}
		events, bytes int
	)
	sql := `SELECT number, event_count, bytes FROM inorder.blocks WHERE shard = $1::smallint AND ` + which + ` LIMIT 64`
	err := s.Run(ctx, pg.Exec(sql, append([]any{shard}, args...)...).Each(func(rows pgx.Rows) error {
		var number, moreEvents, moreBytes int
		err := rows.Scan(&number, &moreEvents, &moreBytes)
		if events, bytes = events+moreEvents, bytes+moreBytes; len(blocks.Numbers) == 0 || events <= PageRows && bytes <= PageBytes {
			blocks.Numbers = append(blocks.Numbers, int64(number))
		}
		return err
	}))
	return blocks, err
}

// eachBlocks passes on all of a shard's blocks, in order.
func (s *Store) eachBlocks(ctx context.Context, shard Shard, use func(Blocks) error) error {
	for after := int64(0); ; {
		blocks, err := s.listBlocks(ctx, shard, `number > $2::bigint ORDER BY number`, after)
		if err != nil || len(blocks.Numbers) == 0 {
			return err
		}
		if err := use(blocks); err != nil {
			return err
		}
		after = blocks.Numbers[len(blocks.Numbers)-1]
	}
}

// inBlocks is a FROM clause for the events of the blocks of shard $3 with the numbers $4.
const inBlocks = `unnest($4::bigint[]) WITH ORDINALITY r(number, n),
	LATERAL (SELECT ` + retainedColumns + ` FROM inorder.retained_events WHERE shard = $3::smallint AND block = r.number OFFSET 0) e`

var readBlocksSQL = pageSQL(inBlocks)

// ReadBlocks returns all the events of those blocks that are still there.
func (s *Store) ReadBlocks(ctx context.Context, blocks Blocks) ([]*Row, error) {
	return s.readBlocks(ctx, blocks, math.MaxInt64)
}

func (s *Store) readBlocks(ctx context.Context, blocks Blocks, contentsUpTo int64) ([]*Row, error) {
	rows, _, err := s.readRows(ctx, readBlocksSQL, []any{int64(math.MaxInt64), contentsUpTo, blocks.Shard, blocks.Numbers}, math.MaxInt)
	return rows, err
}

// Expired returns the first of a shard's blocks whose retention has passed.
func (s *Store) Expired(ctx context.Context, shard Shard, retention time.Duration) (Blocks, error) {
	return s.listBlocks(ctx, shard, `published_by < now() - $2::bigint * interval '1 microsecond' ORDER BY published_by`, retention.Microseconds())
}

// The policy may have changed since the blocks were listed, and an archive can take long.
const deleteBlocksSQL = `
	WITH allowed AS (
		SELECT FROM inorder.policy WHERE event_retention <= $3::bigint * interval '1 microsecond' AND ($4::boolean OR NOT archive)
	), deleted AS (
		DELETE FROM inorder.blocks WHERE shard = $1::smallint AND number = ANY ($2::bigint[]) AND EXISTS (SELECT FROM allowed) RETURNING events
	), forgotten AS (
		DELETE FROM inorder.given_ids WHERE id = ANY (ARRAY(
			SELECT e.id FROM deleted, unnest(events) e WHERE e.id_given AND (SELECT min(id) FROM inorder.given_ids) IS NOT NULL))
	)
	SELECT EXISTS (SELECT FROM allowed)`

// Delete deletes blocks that expired under the given retention, and their given ids.
// It is not allowed to if the policy now keeps more, or wants them archived.
func (s *Store) Delete(ctx context.Context, blocks Blocks, retention time.Duration, archived bool) (allowed bool, err error) {
	err = s.Run(ctx, withoutFlush, pg.Exec(deleteBlocksSQL, blocks.Shard, blocks.Numbers, retention.Microseconds(), archived).Into(&allowed))
	return allowed, err
}

var checkBlocksSQL = `
	SELECT aggregate_type, aggregate_id, max(version), count(*), count(*) FILTER (WHERE version >= next)
	FROM unnest($2::bigint[]) r(number),
	LATERAL (SELECT aggregate_type, aggregate_id, version FROM inorder.retained_events WHERE shard = $1::smallint AND block = r.number OFFSET 0) e` +
	withCursorSQL + ` GROUP BY 1, 2`

// CheckBlocks compares a shard's cold events with their cursors. For each aggregate of each page, it
// passes on the last version, the number of events, and how many of them are not under the cursor.
func (s *Store) CheckBlocks(ctx context.Context, shard Shard, use func(last Versioned, events, ahead int64)) error {
	return s.eachBlocks(ctx, shard, func(blocks Blocks) error {
		return s.Run(ctx, pg.Exec(checkBlocksSQL, shard, blocks.Numbers).Each(func(rows pgx.Rows) error {
			var (
				last          Versioned
				events, ahead int64
			)
			err := rows.Scan(&last.Type, &last.ID, &last.Version, &events, &ahead)
			use(last, events, ahead)
			return err
		}))
	})
}
