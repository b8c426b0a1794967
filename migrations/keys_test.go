package migrations_test

import (
	"testing"

	"github.com/inorder/inorder/inordertest"
)

func TestSagaInstancesRiseWithTime(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	exec(t, db.Pool, `SELECT saga_start(n::text, 'checkout', 0, '', false, '{}', NULL), pg_sleep(0.002) FROM generate_series(1, 10) n`)
	var order string
	must(t, db.Pool.QueryRow(t.Context(), `SELECT string_agg(id, ' ' ORDER BY instance) FROM sagas`).Scan(&order))
	if order != "1 2 3 4 5 6 7 8 9 10" {
		t.Errorf("by their instances, the sagas are in the order %s", order)
	}
}
