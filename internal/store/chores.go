package store

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/pg"
)

// Chore is periodic work that a shard's owner does. Its value is the column
// that says when it was last done.
type Chore string

// The chores.
const (
	Sweeping    Chore = "swept_at"
	Reconciling Chore = "reconciled_at"
)

// DueFor returns those of a replica's shards whose chore was last done longer
// ago than every, the longest overdue first.
func (s *Store) DueFor(ctx context.Context, chore Chore, replica string, every time.Duration) ([]Shard, error) {
	var shards []Shard
	err := s.Run(ctx, pg.Exec(fmt.Sprintf(`
		SELECT ARRAY(SELECT shard FROM inorder.shards
		             WHERE owner = $1::text AND %[1]s < now() - $2::bigint * interval '1 ms' ORDER BY %[1]s)`, chore),
		replica, every.Milliseconds()).Into(&shards))
	return shards, err
}

// Done records that a shard's chore is done.
func (s *Store) Done(ctx context.Context, chore Chore, shard Shard) error {
	return s.Run(ctx, pg.Exec(fmt.Sprintf(`UPDATE inorder.shards SET %s = now() WHERE shard = $1::smallint`, chore), shard))
}
