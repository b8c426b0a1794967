package store

import (
	"strconv"
	"testing"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

func TestManyStatesAreEachReadOnce(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	s, err := Open(t.Context(), db.Pool, pg.Schema(db.Schema))
	if err != nil {
		t.Fatal(err)
	}
	aggregates := make([]outbox.Aggregate, manyStates+1)
	for i := range aggregates {
		aggregates[i] = outbox.Aggregate{Type: "order", ID: strconv.Itoa(i + 1)}
	}
	if _, err := db.Pool.Exec(t.Context(), `INSERT INTO cursors (aggregate_type, aggregate_id, next_version)
		SELECT 'order', n, n FROM generate_series(1, $1::integer) n`, len(aggregates)); err != nil {
		t.Fatal(err)
	}
	states, err := s.States(t.Context(), aggregates)
	found := map[string]bool{}
	for _, state := range states {
		found[state.Aggregate.ID] = true
	}
	if err != nil || len(states) != len(aggregates) || len(found) != len(aggregates) {
		t.Fatalf("got %d states of %d aggregates, and error %v; want %d", len(states), len(found), err, len(aggregates))
	}
}
