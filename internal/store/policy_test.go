package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
)

const day = 24 * time.Hour

func wantPolicy(t *testing.T, s *store.Store, wishes, want store.Policy) {
	t.Helper()
	got, err := store.StatePolicy(t.Context(), s, wishes)
	check(t, err)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("after stating %+v (-want +in force):\n%s", wishes, diff)
	}
}

func TestReplicasOnlyAddToThePolicy(t *testing.T) {
	_, s := openStore(t)
	wantPolicy(t, s, store.Policy{}, store.Policy{EventRetention: 7 * day, SagaRetention: 7 * day})

	first := store.Policy{EventRetention: time.Hour, SagaRetention: 90 * day, Archive: true, Cluster: "a", Topics: map[string]string{"order": "orders"}}
	wantPolicy(t, s, first, first)
	wantPolicy(t, s, store.Policy{EventRetention: time.Minute, SagaRetention: day, Cluster: "b", Topics: map[string]string{"order": "b"}}, first)

	first.EventRetention, first.Topics["invoice"] = store.Forever, "billing"
	wantPolicy(t, s, store.Policy{EventRetention: store.Forever, Topics: map[string]string{"invoice": "billing"}}, first)
}

func TestAnEngineDoesNotShortenTheDefaultThatKeepsASaga(t *testing.T) {
	db, s := openStore(t)
	_, err := db.Pool.Exec(t.Context(), pg.Schema(db.Schema).SQL(`
		INSERT INTO inorder.sagas (id, definition, shape, committed, state, started_at, finished_at)
		VALUES ('1', 'job', 1, false, '{}', now() - interval '3 days', now() - interval '3 days')`))
	check(t, err)
	wantPolicy(t, s, store.Policy{SagaRetention: day}, store.Policy{EventRetention: 7 * day, SagaRetention: 7 * day})
	wantPolicy(t, s, store.Policy{SagaRetention: 5 * day}, store.Policy{EventRetention: 7 * day, SagaRetention: 5 * day})
}

func TestAnOperatorReplacesOnlyWhatIsNamed(t *testing.T) {
	_, s := openStore(t)
	policy := store.Policy{EventRetention: store.Forever, SagaRetention: day, Archive: true, Cluster: "a", Topics: map[string]string{"x": "x", "y": "y"}}
	wantPolicy(t, s, policy, policy)
	check(t, s.Run(t.Context(), store.ReplacePolicy(store.Policy{EventRetention: day, Topics: map[string]string{"x": "z"}}, true, new(store.Policy))...))
	policy.EventRetention, policy.Archive, policy.Topics["x"] = day, false, "z"
	wantPolicy(t, s, store.Policy{}, policy)
}

func TestReplicasThatStartTogetherAgree(t *testing.T) {
	_, s := openStore(t)
	var replicas errgroup.Group
	policies := make([]store.Policy, 8)
	for i := range policies {
		replicas.Go(func() (err error) {
			policies[i], err = store.StatePolicy(t.Context(), s, store.Policy{Outbox: fmt.Sprint(i)})
			return err
		})
	}
	check(t, replicas.Wait())
	for _, policy := range policies {
		if policy.Outbox == "" || policy.Outbox != policies[0].Outbox {
			t.Fatalf("identities differ: %+v", policies)
		}
	}
}
