package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// Reading is an aggregate type, and a consumer that has handled it.
type Reading struct{ Consumer, AggregateType string }

// Readings returns those of the given aggregate types. Consumers of schema 4 left only their cursors to tell by.
func Readings(ctx context.Context, db Runner, aggregateTypes ...string) (readings []Reading, err error) {
	err = db.Run(ctx, pg.Collect(&readings, pgx.RowToStructByPos, pg.Exec(`
		SELECT name, type FROM inorder.consumers, unnest($1::text[]) type, LATERAL (
			SELECT FROM inorder.consumer_types WHERE (consumer, aggregate_type, state) = (name, type, 'handled')
			UNION ALL SELECT FROM inorder.consumer_cursors WHERE (consumer, aggregate_type) = (name, type) LIMIT 1) read
		ORDER BY 1, 2`, aggregateTypes)))
	return readings, err
}
