package admin_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

func (f *fixture) seed(query string) (admin.Seeded, error) {
	return f.Seed(f.Context(), admin.Seeding{Query: query})
}

func (f *fixture) cursors() (n int) {
	equal(f, "count", nil, f.db.Pool.QueryRow(f.Context(), `SELECT count(*) FROM cursors`).Scan(&n))
	return n
}

func TestSeedingOnlyMovesUp(t *testing.T) {
	f := setUp(t)
	const query = `SELECT 'order', i, 7 FROM generate_series(1, 4500) i -- three batches`
	equal(f, "dry run", 4500, must(f.Seed(t.Context(), admin.Seeding{Query: query, DryRun: true})).Moved)
	equal(f, "cursors after it", 0, f.cursors())
	equal(f, "moved", 4500, must(f.seed(query)).Moved)
	equal(f, "moved again", 1, must(f.seed(`VALUES ('order', 1, 3), ('order', 2, 9), ('order', 2, 8)`)).Moved)
	for id, want := range map[string]int64{"1": 8, "2": 10} {
		equal(f, "cursor", want, must(f.Inspect(t.Context(), outbox.Aggregate{Type: "order", ID: id})).NextVersion)
	}
}

func TestSeedingRefusesToPassUnpublishedEvents(t *testing.T) {
	f := setUp(t)
	open := f.begin(pgx.ReadCommitted)
	must(open.Exec(t.Context(), appendSQL, "b", nil, 2))
	const query = `VALUES ('order', 'a', 5), ('order', 'b', 5)`
	_, err := f.seed(query)
	equal(f, "refused while open", true, errors.Is(err, admin.ErrProducerOpen))
	equal(f, "commit", nil, open.Commit(t.Context()))
	_, err = f.seed(query)
	equal(f, "refused once committed", true, errors.Is(err, admin.ErrUnpublished))
	equal(f, "cursors", 0, f.cursors())
}

func TestASnapshotOlderThanTheSeedingCannotAppendUnderIt(t *testing.T) {
	f := setUp(t)
	repeatable, serializable := f.begin(pgx.RepeatableRead), f.begin(pgx.Serializable)
	must(repeatable.Exec(t.Context(), `SELECT 1`))
	must(serializable.Exec(t.Context(), `SELECT 1`))
	must(f.seed(`VALUES ('order', 'a', 5)`))
	_, err := repeatable.Exec(t.Context(), appendSQL, "a", nil, nil)
	equal(f, "the next version", pgerrcode.SerializationFailure, pg.Code(err))
	_, err = serializable.Exec(t.Context(), appendSQL, "a", nil, 3)
	equal(f, "a given version", pgerrcode.SerializationFailure, pg.Code(err))
	must(f.begin(pgx.RepeatableRead).Exec(t.Context(), appendSQL, "a", nil, nil))
}

func TestBadQueriesAreExplained(t *testing.T) {
	f := setUp(t)
	for query, want := range map[string]string{
		` ; `:                                        "empty",
		`SELECT 'order', 'a'`:                        "type, id and version",
		`SELECT 'order', NULL, 1`:                    "NULL",
		`SELECT 'order', 'a', -1`:                    "is -1",
		`SELECT 'o', 'a', v FROM no`:                 `"no" does not exist`,
		`SELECT 'o', 'a', append('o', 'a', 'E', '')`: "read-only",
	} {
		if _, err := f.seed(query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", query, err, want)
		}
	}
}
