package migrations_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/migrations"
)

func TestAnUpgradeLeavesRetentionsUndecidedAndKeepsTheRelaysMapping(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	schema := releasedSchema(t, db, "_old")
	exec(t, db.Pool, schema.SQL(`
		SELECT inorder.append('order', '1', 'Placed', ''), inorder.saga_start('1', 'checkout', 1, '', false, '{}', NULL);
		INSERT INTO inorder.cursors (aggregate_type, aggregate_id, next_version)
		VALUES ('invoice', '1', 2), ('note', '1', 2), ('note', '2', 2), ('order', '2', 2), ('user', '1', 2);
		INSERT INTO inorder.relays (id, expires_at, stalled, topics)
		VALUES ('a', now(), false, '{"order": "orders", "invoice": "x"}'), ('b', now(), false, '{"order": "orders", "invoice": "y"}')`))
	must(t, migrations.Up(t.Context(), db.Pool, schema.Name()))

	a, err := admin.New(db.Pool, admin.Config{Schema: schema.Name()})
	must(t, err)
	policy, err := a.Policy(t.Context())
	must(t, err)
	if diff := cmp.Diff(admin.Policy{Topics: admin.Mapping{"order": "orders", "note": "note", "user": "user"}}, policy); diff != "" {
		t.Errorf("policy (-want +got):\n%s", diff)
	}
	for _, want := range []bool{true, false} {
		status, err := a.Status(t.Context())
		must(t, err)
		for _, code := range []string{"retention_undecided", "saga_retention_undecided"} {
			if slices.ContainsFunc(status.Problems, func(f admin.Finding) bool { return f.Code == code }) != want {
				t.Errorf("%s should be %v among %v", code, want, status.Problems)
			}
		}
		_, err = a.SetPolicy(t.Context(), admin.PolicyChange{Retention: admin.Forever, SagaRetention: admin.Forever}, "")
		must(t, err)
	}
}
