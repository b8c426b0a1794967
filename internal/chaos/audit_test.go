package main

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/outbox"
)

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) != "" {
		main()
	}
	testharness.Main(m)
}

var must = testharness.NoError

// cleanRun plays every role in this process, with no faults, and returns the evidence.
func cleanRun(t *testing.T, opts options) (*pgxpool.Pool, arrivals) {
	pool, err := pgxpool.New(t.Context(), testharness.Postgres(t, localpg.Options{}).URL()+"&pool_max_conns=20")
	must(t, err)
	t.Cleanup(pool.Close)
	cluster := testharness.FakeKafka(t)
	must(t, createTables(t.Context(), pool))
	must(t, createTopics(t.Context(), cluster))
	_, err = pool.Exec(t.Context(), `UPDATE pace SET allowed = 1`)
	must(t, err)

	ctx, stop := context.WithCancel(t.Context())
	var running errgroup.Group
	defer func() {
		stop()
		must(t, running.Wait())
	}()
	running.Go(func() error { return role{Brokers: cluster.Brokers()}.publish(ctx, pool) })
	var subscriptions []inordertest.Subscription
	for i, g := range groups {
		running.Go(func() error { return role{Index: i, Brokers: cluster.Brokers()}.consume(ctx, pool) })
		for _, topic := range g.topics {
			subscriptions = append(subscriptions, inordertest.Subscription{Consumer: g.name, AggregateType: topic})
		}
	}
	must(t, write(ctx, pool, append(lanesOf(opts, 0), lanesOf(opts, 1)...)))
	must(t, (&inordertest.DB{Pool: pool}).Drain(ctx, subscriptions...))
	testharness.Eventually(t, "the holds to go", func() bool { return auditLeftovers(ctx, pool) == nil })
	var records recorder
	must(t, records.readAll(ctx, cluster))
	return pool, records.arrivals
}

func TestAuditFailsOnTamperedEvidence(t *testing.T) {
	t.Parallel()
	opts := options{Seed: 1, Events: 1501}
	pool, clean := cleanRun(t, opts)
	if _, err := audit(t.Context(), pool, pool, clean, opts.Events); err != nil {
		t.Fatalf("before tampering: %v", err)
	}

	victim := outbox.Aggregate{Type: payments, ID: "shared-0"}
	const first = ` WHERE aggregate_id = 'shared-0' AND version = 1`
	const effect = first + ` AND consumer = 'single'`
	const again = `INSERT INTO effects (consumer, ` + eventColumns + `) SELECT consumer, ` + eventColumns
	for name, c := range map[string]struct {
		sql   string
		topic func([]arrival) []arrival
		want  string
	}{
		"a lost record":           {topic: func(r []arrival) []arrival { return r[1:] }, want: " 1 lost"},
		"swapped records":         {topic: func(r []arrival) []arrival { r[0], r[1] = r[1], r[0]; return r }, want: " 1 reordered,"},
		"a changed payload":       {topic: func(r []arrival) []arrival { r[0].event.Payload = nil; return r }, want: " 1 phantom"},
		"a late record elsewhere": {topic: func(r []arrival) []arrival { r[0].partition, r[0].millis = 99, 1<<62; return r }, want: " 1 reordered,"},
		"no business row":         {sql: `DELETE FROM ledger` + first, want: " 3 phantom"},
		"too few events":          {sql: `DELETE FROM ledger` + first, want: "1500 events were committed, not 1501"},
		"a missing effect":        {sql: `DELETE FROM effects` + effect, want: " 1 missing"},
		"an idle consumer":        {sql: `DELETE FROM effects WHERE consumer = 'batched'`, want: " 1501 missing"},
		"a double effect":         {sql: again + ` FROM effects` + effect, want: " 1 double"},
		"a late effect": {
			sql:  `WITH moved AS (DELETE FROM effects` + effect + ` RETURNING *) ` + again + ` FROM moved`,
			want: "0 double, 1 reordered",
		},
		"a cursor ahead": {
			sql:  `UPDATE inorder.cursors SET next_version = next_version + 1 WHERE aggregate_id = 'shared-0'`,
			want: "1 cursors have passed",
		},
		"a swept event": {
			sql: `DELETE FROM inorder.events` + first + `;
			      UPDATE inorder.blocks SET events = ARRAY(SELECT e FROM unnest(events) e EXCEPT SELECT e FROM unnest(events) e` + first + `)`,
			want: "1 events were swept",
		},
		"a dead letter": {
			sql: `INSERT INTO inorder.holds (shard, aggregate_type, aggregate_id, through, version, reason)
			      VALUES (0, 'order', 'x', 1, 1, 'dead_letter')`,
			want: "1 holds (dead_letter) remain",
		},
		"a fork": {
			sql: `INSERT INTO inorder.parked (version, created_at, attempts, consumer, aggregate_type, aggregate_id, id, topic,
			                                  cause, last_error, event_type, previous_id, headers, payload)
			      VALUES (1, now(), 0, 'single', 'order', 'x', 'x', '', 'fork', '', 'x', '', '{}', '')`,
			want: "1 parked events (fork) remain",
		},
	} {
		t.Run(name, func(t *testing.T) {
			tx, err := pool.Begin(t.Context())
			must(t, err)
			defer tx.Rollback(t.Context())
			topic := maps.Clone(clean)
			if c.topic != nil {
				// Without duplicates, which could make up for the tampering.
				seen := map[int64]bool{}
				topic[victim] = c.topic(slices.DeleteFunc(slices.Clone(topic[victim]), func(r arrival) bool {
					defer func() { seen[r.event.Version] = true }()
					return seen[r.event.Version]
				}))
			} else {
				_, err = tx.Exec(t.Context(), c.sql)
				must(t, err)
			}
			if _, err := audit(t.Context(), tx, tx, topic, opts.Events); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}

func TestMergeOrdersPartitionsByTimeAndKeepsEachOnesOrder(t *testing.T) {
	t.Parallel()
	at := func(partition int32, millis, version int64) arrival {
		return arrival{outbox.Event{Version: version}, partition, millis}
	}
	var got []int64
	for _, e := range merge([]arrival{at(1, 10, 2), at(1, 12, 6), at(1, 12, 5), at(0, 10, 1), at(0, 10, 3), at(0, 13, 4)}) {
		got = append(got, e.Version)
	}
	if want := []int64{1, 2, 3, 6, 5, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
