package store

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
)

// SagaHistory calls each with what each of a saga's transactions did, a JSON array,
// oldest first. It does so at least once if the saga exists.
func SagaHistory(id string, each func(at time.Time, entries []byte) error) pg.Statement {
	return pg.Exec(`SELECT coalesce(h.at, s.started_at), coalesce(h.entries, '[]')
		FROM inorder.sagas s LEFT JOIN inorder.saga_history h ON h.saga = s.id WHERE s.id = $1::text ORDER BY h.revision`, id).
		Each(func(rows pgx.Rows) error {
			var at time.Time
			var entries []byte
			if err := rows.Scan(&at, &entries); err != nil {
				return err
			}
			return each(at, entries)
		})
}
