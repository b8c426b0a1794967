package admin_test

import (
	"testing"

	"github.com/inorder/inorder/saga"
)

func TestStatusEstimatesManySagasAndMissesNoneInTrouble(t *testing.T) {
	f := setUp(t)
	add := func(n int, definition string, shape int, status, due string) {
		f.exec(`INSERT INTO sagas (id, definition, shape, status, due_at, finished_at, started_at, committed, outline, state)
			SELECT gen_random_uuid(), $2::text, $3::bigint, $4::text, now() + nullif($5::text, '')::interval,
			       CASE WHEN $4::text = 'completed' THEN now() END, now(), false, '', '{}'
			FROM generate_series(1, $1::integer)`, n, definition, shape, status, due)
	}
	add(5, "checkout", 1, "running", "1 day")
	add(4, "checkout", 2, "compensating", "0 s")
	add(3, "checkout", 2, "completed", "")
	add(2, "refund", 1, "running", "-1 hour")
	add(1, "refund", 1, "stuck", "")
	status := f.status()
	equal(f, "counts", must(f.Sagas().InFlight(t.Context())), status.Sagas)
	equal(f, "estimated", false, status.SagasEstimated)

	add(30_000, "checkout", 1, "running", "1 day")
	add(1, "checkout", 1, "stuck", "")
	add(1, "checkout", 1, "running", "-1 hour")
	status = f.status()
	equal(f, "estimated", true, status.SagasEstimated)
	if c := status.Sagas[0]; c.Running < 20_000 || c.Running > 40_000 || c.Stuck != 1 || c.Overdue < 1 {
		t.Errorf("checkout: %+v", c)
	}
	equal(f, "refund", saga.Count{Definition: "refund", Running: 2, Stuck: 1, Overdue: 2}, status.Sagas[1])
}
