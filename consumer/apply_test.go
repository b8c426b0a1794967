package consumer_test

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
)

func TestDuplicatesHaveNoEffect(t *testing.T) {
	f := setUp(t)
	f.apply(f.consumer(record), event("a", 1), event("a", 1), event("a", 2), event("a", 1), event("a", 2), event("a", 3))
	f.wantEffects("a", ids("a", 3)...)
	f.wantParked()
}

func TestEarlyEventsAreParkedAndAppliedInTurn(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	f.apply(c, event("a", 5), event("a", 3), event("a", 2), event("a", 3), event("b", 1))
	f.wantEffects("a")
	f.wantEffects("b", "b1")
	f.wantParked("a2 gap", "a3 gap", "a5 gap")

	f.apply(c, event("a", 1))
	f.wantEffects("a", ids("a", 3)...)
	f.wantParked("a5 gap")
	f.apply(c, event("a", 4))
	f.wantEffects("a", ids("a", 5)...)
	f.wantParked()
}

var queryModes = []pgx.QueryExecMode{
	pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
	pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
}

func TestParkedEventComesBackIntactInEveryQueryMode(t *testing.T) {
	for _, mode := range queryModes {
		t.Run(mode.String(), func(t *testing.T) {
			f := setUp(t)
			pool := f.pool(f.URL, func(c *pgxpool.Config) { c.MaxConns, c.ConnConfig.DefaultQueryExecMode = 1, mode })
			f.operator.Pool = pool
			var got []outbox.Event
			c := f.consumerOn(pool, consumer.Config{}, func(_ context.Context, _ pgx.Tx, e outbox.Event) error {
				got = append(got, e)
				return nil
			})
			const id = `o'"{,}\ é`
			want := []outbox.Event{event(id, 2), event(id, 3)}
			want[0].Payload, want[0].Headers = []byte{0, 0xff}, map[string]string{"bin\x00": "\xff\x00", "empty": ""}
			want[1].Payload = []byte{}

			in := f.feed(c)
			in.deliver(want...)
			f.wantParked(id+"2 gap", id+"3 gap")
			_, err := f.operator.Skip(ctx, "billing", order(id), 1)
			f.must(err)
			in.stop()
			f.apply(c, want[1])
			equal(t, "events", want, got)
			f.wantParked()
		})
	}
}

func TestMarkersAndUnhandledTypesOnlyMoveTheCursor(t *testing.T) {
	f := setUp(t)
	c := f.consumer(nil)
	c.Handle("order", "Changed", record)
	unknown, marker := event("a", 2), event("a", 3)
	unknown.Type, marker.Type = "Unknown", outbox.Skipped
	f.apply(c, event("a", 1), unknown, marker, event("a", 4))
	f.wantEffects("a", "a1", "a4")

	// A marker that shares its id with an applied event is that event again.
	marker = event("b", 1)
	marker.Type = outbox.Skipped
	last := event("b", 2)
	last.Type = outbox.Skipped
	f.apply(f.consumer(record), event("b", 1), marker, last)
	f.wantEffects("b", "b1")
	f.wantParked()
}

func TestOwnHandlerComesBeforeTheCatchAll(t *testing.T) {
	f := setUp(t)
	c := f.consumer(record)
	var total int
	kind := outbox.Kind[int]{AggregateType: "order", EventType: "Paid"}
	consumer.On(c, kind, func(_ context.Context, _ pgx.Tx, _ outbox.Event, amount int) error {
		total += amount
		return nil
	})
	paid, garbled := event("a", 2), event("a", 3)
	paid.Type, paid.Payload, garbled.Type = "Paid", []byte("42"), "Paid"
	f.apply(c, event("a", 1), paid)
	equal(t, "total", 42, total)
	f.wantEffects("a", "a1")
	if err := c.Apply(ctx, garbled); !errors.Is(err, consumer.ErrParked) {
		t.Fatalf("a payload that does not decode gave %v", err)
	}
}

func TestConsumersAndAggregateTypesHaveTheirOwnCursors(t *testing.T) {
	f := setUp(t)
	invoice := event("1", 1)
	invoice.Aggregate.Type, invoice.ID = "invoice", "invoice"
	for _, name := range []string{"billing", "shipping"} {
		c := f.consumerOn(f.Pool, consumer.Config{Name: name}, record)
		c.Handle("invoice", "", record)
		f.apply(c, event("1", 1), invoice)
	}
	f.wantEffects("1", "11", "invoice", "11", "invoice")
}

func TestTwoReplicasWithTheSameFirstVersionHaveOneEffect(t *testing.T) {
	f := setUp(t)
	g := newGate(t)
	first, second := f.feed(f.consumer(g.holding("a1"))), f.feed(f.consumer(record))
	winner := first.send(event("a", 1))
	testharness.Receive(t, g.reached)
	loser := second.send(event("a", 1))
	f.awaitLockWait()
	g.open()
	awaitAcks(t, winner[0], loser[0])
	f.wantEffects("a", "a1")
	f.wantParked()
}

func TestEventIsNotStrandedByAReplicaApplyingItsPredecessor(t *testing.T) {
	for _, isolation := range []string{"read committed", "serializable"} {
		t.Run(isolation, func(t *testing.T) {
			f := setUp(t)
			pool := f.pool(f.URL, func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["default_transaction_isolation"] = isolation })
			g := newGate(t)
			var replicas errgroup.Group
			applier, parker := f.consumerOn(pool, consumer.Config{}, g.holding("a1")), f.consumerOn(pool, consumer.Config{}, record)
			replicas.Go(func() error { return applier.Apply(ctx, event("a", 1)) })
			testharness.Receive(t, g.reached)
			replicas.Go(func() error { return parker.Apply(ctx, event("a", 2)) })
			f.awaitLockWait()
			g.open()
			f.must(replicas.Wait())
			f.wantEffects("a", "a1", "a2")
			f.wantParked()
		})
	}
}

func TestStartPolicy(t *testing.T) {
	f := setUp(t)
	f.apply(f.consumer(record), event("a", 12))
	f.wantEffects("a")
	f.wantParked("a12 gap")

	late := f.consumerOn(f.Pool, consumer.Config{Name: "late", Start: consumer.FromFirstSeen}, record)
	f.apply(late, event("b", 12), event("b", 11), event("b", 14))
	f.wantEffects("b", "b12")
	f.wantParked("a12 gap", "b14 gap")
}

func TestHandlerSeesNoPlannerSettingsAndCommitsDurably(t *testing.T) {
	f := setUp(t)
	pool := f.pool(f.URL, func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["synchronous_commit"] = "off" })
	var got []string
	c := f.consumerOn(pool, consumer.Config{}, func(ctx context.Context, tx pgx.Tx, _ outbox.Event) error {
		got = append(got, "")
		return tx.QueryRow(ctx, `SELECT concat_ws(' ', current_setting('enable_seqscan'),
			current_setting('plan_cache_mode'), current_setting('synchronous_commit'))`).Scan(&got[len(got)-1])
	})
	f.apply(c, event("a", 2), event("a", 1), event("b", 1))
	equal(t, "settings", []string{"on auto on", "on auto on", "on auto on"}, got)
}

func TestMissingSchemaIsReportedAtStart(t *testing.T) {
	f := setUp(t)
	c, err := consumer.New(f.Pool, consumer.Config{Name: "billing", Schema: "nowhere"})
	f.must(err)
	if err := c.Apply(ctx, event("a", 1)); !errors.Is(err, migrations.ErrNotMigrated) {
		t.Fatalf("Apply returned %v", err)
	}
}

func TestBadConfigNamesTheField(t *testing.T) {
	f := setUp(t)
	for field, config := range map[string]consumer.Config{
		"Name":        {},
		"Schema":      {Name: "c", Schema: strings.Repeat("s", 64)},
		"Start":       {Name: "c", Start: 7},
		"Timeout":     {Name: "c", Timeout: -time.Second},
		"RetryDelay":  {Name: "c", RetryDelay: -1},
		"Concurrency": {Name: "c", Concurrency: -1},
		"MaxBatch":    {Name: "c", MaxBatch: -1},
	} {
		if _, err := consumer.New(f.Pool, config); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("bad %s gave %v", field, err)
		}
	}
	if err := f.consumer(record).Apply(ctx, event("a", 0)); !errors.Is(err, outbox.ErrNotEvent) {
		t.Errorf("version 0 gave %v", err)
	}
}

func TestLongestNamesCanBeParked(t *testing.T) {
	f := setUp(t)
	noise := func(n int) (s string) {
		for len(s) < n {
			s += rand.Text()
		}
		return s[:n]
	}
	e := event(noise(1024), 2)
	e.Aggregate.Type, e.ID, e.PreviousID = noise(249), noise(255), ""
	f.apply(f.consumerOn(f.Pool, consumer.Config{Name: noise(200)}, record), e)
	f.wantParked(e.ID + " gap")
}
