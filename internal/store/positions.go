package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// Position is how far a shard has been read: every event that the snapshot
// sees is under its cursor or covered by a hold.
type Position struct {
	Shard    Shard
	Snapshot Snapshot
	// Restored means that the stored position came from a dump. Snapshot is then
	// the current one, and becomes true once the shard is reconciled with it.
	Restored bool
}

// Positions are new positions. They are saved only for the shards that Owner still owns.
type Positions struct {
	Owner     string
	Snapshots map[Shard]Snapshot
}

// A position came from a dump if its row was not written by the transaction that it names.
const restoredSQL = `xmin <> writer::xid`

const positionsSQL = `
	SELECT shard, (CASE WHEN restored THEN pg_current_snapshot() ELSE snapshot END)::text, restored
	FROM (SELECT *, ` + restoredSQL + ` AS restored FROM inorder.positions) p
	WHERE shard = ANY ($1::smallint[]) ORDER BY shard`

// Positions returns the shards' positions.
func (s *Store) Positions(ctx context.Context, shards []Shard) (positions []Position, err error) {
	err = s.Run(ctx, pg.Collect(&positions, pgx.RowToStructByPos, pg.Exec(positionsSQL, shards)))
	return positions, err
}

// The parameters are numbered for [saveSQL].
const movePositionsSQL = `
UPDATE inorder.positions SET snapshot = ($19::text[])[array_position($18::smallint[], shard)]::pg_snapshot, writer = DEFAULT
WHERE shard = ANY (ARRAY(SELECT shard FROM inorder.shards WHERE shard = ANY ($18::smallint[]) AND owner = $20::text))`
