package relay_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
)

// age makes all that was published a month old, and every shard due for its sweep.
func (f *fixture) age() {
	f.t.Helper()
	f.exec(`UPDATE events SET created_at = created_at - interval '30 days'; UPDATE blocks SET published_by = published_by - interval '30 days'`)
	f.awaitMoved()
	f.exec(`UPDATE shards SET swept_at = '2000-01-01'`)
}

// awaitMaintenance outlasts a relay's longest pause between sweeps. The relays must reconcile often.
func (f *fixture) awaitMaintenance() {
	f.t.Helper()
	f.awaitSQL(`SELECT min(reconciled_at) > '` + time.Now().Add(3*time.Second).Format(time.RFC3339Nano) + `' FROM shards`)
}

func (f *fixture) wantRetained(n int) {
	f.t.Helper()
	var got int
	if f.check(f.Pool.QueryRow(f.t.Context(), `SELECT count(*) FROM retained_events`).Scan(&got)); got != n {
		f.t.Fatalf("%d events are retained, want %d", got, n)
	}
}

func TestADefaultRelayDeletesNothingThatItsNeighbourArchives(t *testing.T) {
	f, _ := newServerFixture(t)
	var archived sync.Map
	f.start(relay.Config{ReconcileEvery: brief})
	stopArchiver := f.start(relay.Config{Archive: func(_ context.Context, events []outbox.Event) error {
		for _, e := range events {
			archived.Store(e.ID, true)
		}
		return nil
	}})
	f.awaitSQL(evenAmong(2))
	f.appendMany("order", 200, 1)
	f.drain()
	f.age()
	f.awaitSQL(`SELECT count(*) = 0 FROM retained_events`)
	for _, e := range f.broker.confirmed() {
		if _, ok := archived.Load(e.ID); !ok {
			t.Fatalf("%v was deleted unarchived", e.Aggregate)
		}
	}

	stopArchiver()
	f.appendMany("order", 200, 1)
	f.drain()
	f.age()
	f.awaitProblem("no_archive", "")
	f.awaitMaintenance()
	f.wantRetained(200)
	f.setPolicy(admin.PolicyChange{Archive: new(false)})
	f.awaitSQL(`SELECT count(*) = 0 FROM retained_events`)
}

func TestTheLongestRetentionHoldsUntilAnOperatorShortensIt(t *testing.T) {
	f, _ := newServerFixture(t)
	f.start(relay.Config{Retention: relay.Forever})()
	f.start(relay.Config{ReconcileEvery: brief})
	f.start(relay.Config{ReconcileEvery: brief, Retention: time.Second})
	f.appendMany("order", 100, 1)
	f.drain()
	f.age()
	f.awaitMaintenance()
	f.wantRetained(100)
	f.setPolicy(admin.PolicyChange{Retention: admin.Retention(time.Hour)})
	f.awaitSQL(`SELECT count(*) = 0 FROM retained_events`)
}

func TestAReplicaDoesNotShortenTheDefaultRetentionByStarting(t *testing.T) {
	f, _ := newServerFixture(t)
	f.start(relay.Config{ReconcileEvery: brief})
	f.appendMany("order", 100, 1)
	f.drain()
	f.start(relay.Config{ReconcileEvery: brief, Retention: time.Second})()
	f.awaitSQL(`SELECT event_retention = interval '168 hours' FROM policy`)
	f.start(relay.Config{Retention: 30 * 24 * time.Hour})
	f.awaitSQL(`SELECT event_retention = interval '720 hours' FROM policy`)
}

func TestKeepingMoreStopsADeletionThatIsUnderWay(t *testing.T) {
	f, _ := newServerFixture(t)
	f.append("a")
	var archived atomic.Bool
	f.start(relay.Config{Retention: time.Second, Archive: func(ctx context.Context, _ []outbox.Event) error {
		_, err := f.admin().SetPolicy(ctx, admin.PolicyChange{Retention: admin.Retention(time.Hour)}, "")
		f.exec(`UPDATE shards SET swept_at = '2000-01-01' WHERE shard = (SELECT shard FROM retained_events)`)
		archived.Store(err == nil)
		return err
	}})
	testharness.Eventually(t, "it is archived", archived.Load)
	f.awaitSQL(`SELECT min(swept_at) > '2000-01-01' FROM shards`)
	f.wantRetained(1)
}

func TestAnUndecidedRetentionDeletesNothingUntilItIsStated(t *testing.T) {
	f, _ := newServerFixture(t)
	f.exec(`INSERT INTO policy_statements (setting) VALUES ('event_retention')`) // as an upgrade leaves it
	f.start(relay.Config{ReconcileEvery: brief})
	f.appendMany("order", 100, 1)
	f.drain()
	f.age()
	f.awaitProblem("retention_undecided", "")
	f.awaitMaintenance()
	f.wantRetained(100)
	f.start(relay.Config{Retention: 24 * time.Hour})
	f.awaitSQL(`SELECT count(*) = 0 FROM retained_events`)
	f.awaitHealthy()
}

func TestTheStartLineShowsWhatIsInForce(t *testing.T) {
	f := newFixture(t)
	f.setPolicy(admin.PolicyChange{Retention: admin.Retention(90 * 24 * time.Hour), Archive: new(true)})
	var log bytes.Buffer
	f.start(relay.Config{Retention: time.Hour, Logger: slog.New(slog.NewTextHandler(&log, nil))})()
	for _, want := range []string{"retention=90d archive_required=true", "ack_timeout=10s", "asked=1h0m0s in_force=90d"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, &log)
		}
	}
}

// topicsSeen is a publisher that notes the topics that it is given.
type topicsSeen struct {
	*broker
	topics sync.Map
}

func (b *topicsSeen) Publish(topic string, messages ...*message.Message) error {
	b.topics.Store(topic, true)
	return b.broker.Publish(topic, messages...)
}

func (b *topicsSeen) wantOnly(t *testing.T, want string) {
	t.Helper()
	if _, ok := b.topics.LoadAndDelete(want); !ok {
		t.Errorf("nothing went to %s", want)
	}
	for topic := range b.topics.Range {
		t.Errorf("events went to %s", topic)
	}
}

func TestATypeKeepsItsTopicUntilAnOperatorMovesIt(t *testing.T) {
	f := newFixture(t)
	b := &topicsSeen{broker: f.broker}
	f.run(f.Pool, b, relay.Config{})
	f.run(f.Pool, b, relay.Config{Topics: map[string]string{"order": "orders"}})
	f.appendMany("order", 100, 1)
	f.drain()
	b.wantOnly(t, "orders")
	f.appendMany("invoice", 1, 1)
	f.drain()
	b.wantOnly(t, "invoice")

	for _, mapping := range []map[string]string{{"order": "order"}, {"invoice": "billing"}} {
		err := f.newRelay(f.Pool, b, relay.Config{Topics: mapping, Retention: relay.Forever}).Run(t.Context())
		if !errors.Is(err, relay.ErrPolicy) || !strings.Contains(err.Error(), "inorder policy set --topic") {
			t.Errorf("a relay with %v: %v", mapping, err)
		}
	}
	if !f.holds(`SELECT event_retention = '7 days' FROM policy`) {
		t.Error("a relay that was refused changed the policy")
	}

	f.setPolicy(admin.PolicyChange{Topics: admin.Mapping{"order": "moved"}})
	f.awaitRenewals()
	f.appendMany("order", 100, 1)
	f.drain()
	b.wantOnly(t, "moved")
}

// cluster is a broker with a topic of its own, which names its cluster unless it is silent.
type cluster struct {
	*broker
	id     string
	silent atomic.Bool
}

func (f *fixture) newCluster(id string) *cluster {
	return &cluster{broker: &broker{t: f.t, topic: &topic{}}, id: id}
}

func (c *cluster) ClusterID(context.Context) (string, error) {
	if c.silent.Load() {
		return "", errDown
	}
	return c.id, nil
}

var _ publish.Cluster = (*cluster)(nil)

func TestARelayOfAnotherClusterIsRefusedUntilAnOperatorMoves(t *testing.T) {
	f := newFixture(t)
	first, second := f.newCluster("first"), f.newCluster("second")
	old, _ := f.runUnwatched(f.Pool, first, relay.Config{})
	err := f.newRelay(f.Pool, second, relay.Config{}).Run(t.Context())
	if !errors.Is(err, relay.ErrPolicy) || !strings.Contains(err.Error(), "inorder policy set --cluster=second") {
		t.Fatalf("the second relay: %v", err)
	}

	f.setPolicy(admin.PolicyChange{Cluster: "second"})
	f.awaitProblem("relay_cluster", "first")
	f.appendMany("order", 100, 2)
	f.awaitSQL(`SELECT count(*) = 100 FROM holds`)
	f.runUnwatched(f.Pool, second, relay.Config{})
	f.drainInto(second.confirmed)
	if sent := len(first.confirmed()); sent > 0 || !errors.Is(old.Health(), relay.ErrPolicy) {
		t.Errorf("the old cluster got %d events, and its relay's health is %v", sent, old.Health())
	}
	if _, err := f.admin().Republish(t.Context(), struct {
		publish.Sender
		publish.Cluster
	}{publish.SenderOf(first), first}, admin.Republication{}); err == nil || len(first.confirmed()) > 0 {
		t.Errorf("republishing to the old cluster: %v", err)
	}
}

func TestARelaySendsNothingUntilItKnowsItsCluster(t *testing.T) {
	f := newFixture(t)
	first, second := f.newCluster("first"), f.newCluster("second")
	first.silent.Store(true)
	second.silent.Store(true)
	f.runUnwatched(f.Pool, first, relay.Config{})
	f.runUnwatched(f.Pool, second, relay.Config{})
	f.awaitSQL(evenAmong(2))
	f.appendMany("order", 100, 2)
	f.awaitSQL(`SELECT count(*) = 100 FROM holds WHERE reason = 'unavailable'`)

	first.silent.Store(false)
	f.awaitSQL(`SELECT cluster IS NOT DISTINCT FROM 'first' FROM policy`)
	second.silent.Store(false)
	f.drainInto(first.confirmed)
	if sent := len(second.confirmed()); sent > 0 {
		t.Errorf("the second cluster got %d events", sent)
	}
}

func TestEventsCarryTheirOutboxsIdentity(t *testing.T) {
	f := newFixture(t)
	identities := map[string]int{}
	for _, f := range []*fixture{f, fixtureOn(t, inordertest.NewDB(t))} {
		for range 2 {
			f.exec(`SELECT append('order', 'a', 'E', '', headers => '{"inorder_outbox": "copied"}')`)
			stop := f.start(relay.Config{})
			f.drain()
			stop()
		}
		for _, e := range f.broker.confirmed() {
			identities[e.Outbox]++
		}
	}
	if len(identities) != 2 || identities[""]+identities["copied"] > 0 {
		t.Errorf("events of two outboxes carry %v", identities)
	}
}
