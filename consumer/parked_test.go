package consumer_test

import (
	"testing"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
)

func TestLookingForAParkedVersionReadsNoMoreHoweverManyAreParked(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	ours := pg.DB{Pool: db.Pool, Schema: pg.Schema(db.Schema)}
	const (
		parkSQL = `INSERT INTO parked (version, created_at, attempts, consumer, aggregate_type, aggregate_id, id, topic, cause, last_error, event_type, previous_id, headers, payload)
			SELECT version, now(), 0, 'billing', 'order', id, id || version, '', 'gap', '', 'Changed', '', '{}', '' FROM `
		readSQL = `SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid))::bigint FROM pg_index WHERE indrelid = 'parked'::regclass`
	)
	// The statistics then say that an aggregate has one event, which makes a filter on the version look free.
	if _, err := db.Pool.Exec(ctx, parkSQL+`(SELECT n::text, 2 FROM generate_series(1, 3000) n) e(id, version); ANALYZE parked;`+
		parkSQL+`(SELECT 'long', generate_series(2, 6001)) e(id, version)`); err != nil {
		t.Fatal(err)
	}
	for range 7 { // PostgreSQL may change its plan at the sixth call.
		var before, after int
		found := map[store.EventKey]cursor.Parking{}
		batch := ours.Batch(pg.Exec(readSQL).Into(&before), store.FindParked("billing", order("long"), []int64{3000, 6002}, found), pg.Exec(readSQL).Into(&after))
		if err := db.Pool.SendBatch(ctx, batch).Close(); err != nil {
			t.Fatal(err)
		}
		if read := after - before; len(found) != 1 || read < 1 || read > 13 {
			t.Fatalf("found %v by reading %d index entries", found, read)
		}
	}
}
