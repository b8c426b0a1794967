package relay_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
)

// evenAmong is a query that holds once n live replicas own all shards, evenly.
func evenAmong(n int) string {
	return fmt.Sprintf(`SELECT coalesce(count(*) = %d AND sum(n) = 32 AND max(n) - min(n) <= 1, false)
		FROM (SELECT count(*) AS n FROM shards JOIN relays ON id = owner GROUP BY owner) owned`, n)
}

func TestReplicasJoinAndLeaveUnderLoad(t *testing.T) {
	f := newFixture(t)
	loadUntil := func(query string) {
		testharness.Eventually(t, query, func() bool {
			f.appendMany("order", 40, 1)
			return f.holds(query)
		})
	}
	var stops []func()
	for n := range 4 {
		stops = append(stops, f.start(relay.Config{}))
		loadUntil(evenAmong(n + 1))
	}
	for n := 3; n > 0; n-- {
		stops[n]()
		loadUntil(evenAmong(n))
	}
	f.drain()
}

func TestAMissingTopicIsNoStall(t *testing.T) {
	f := newFixture(t)
	f.broker.react(func(context.Context, outbox.Event) error { return publish.ErrNoTopic })
	f.append("a")
	r, _ := f.run(f.Pool, f.broker, relay.Config{AckTimeout: brief})
	f.awaitSQL(`SELECT count(*) = 1 FROM holds WHERE outages >= 4`)
	testharness.Eventually(t, "the relay is healthy", func() bool { return r.Health() == nil })
}

func TestACleanStopLeavesNoDuplicatesAndNoLease(t *testing.T) {
	f := newFixture(t)
	f.load("order", 100, 200)
	for range 3 {
		before := len(f.broker.confirmed())
		stop := f.start(relay.Config{})
		testharness.Eventually(t, "some progress", func() bool { n := len(f.broker.confirmed()); return n > before || n == 20_000 })
		stop()
		if !f.holds(`SELECT count(*) = 0 FROM relays`) {
			t.Fatal("the lease outlived the relay")
		}
	}
	f.start(relay.Config{})
	if report := f.drain(); report.Duplicated > 0 {
		t.Errorf("%d duplicates", report.Duplicated)
	}
}

func TestARelayThatHangsInPublishLosesItsShards(t *testing.T) {
	f := newFixture(t)
	hung := f.broker.another()
	hung.hang(func(outbox.Event) bool { return true })
	sick, _ := f.run(f.Pool, hung, relay.Config{AckTimeout: brief})
	f.awaitSQL(evenAmong(1))
	f.appendMany("order", 100, 2)
	testharness.Eventually(t, "health shows the stall", func() bool { return sick.Health() != nil })

	f.appendMany("order", 100, 1) // Appends are not blocked.
	f.start(relay.Config{})
	f.drain()
}

func TestLeasesFollowTheDatabasesClock(t *testing.T) {
	for _, skew := range []string{"10 minutes", "-10 minutes"} {
		t.Run(skew, func(t *testing.T) {
			f := newFixture(t)
			f.exec(`CREATE FUNCTION now() RETURNS timestamptz STABLE RETURN pg_catalog.now() + interval '` + skew + `'`)
			config := f.Pool.Config()
			config.ConnConfig.RuntimeParams["search_path"] = f.AppSchema + ", pg_catalog" // The skewed clock comes first.
			skewed := f.connectConfig(config)
			f.exec(fmt.Sprintf(`INSERT INTO relays (id, expires_at, stalled) VALUES ('dead', %s.now() + interval '1 s', false);
				UPDATE shards SET owner = 'dead'`, f.AppSchema))

			f.appendMany("order", 100, 2)
			f.startOn(skewed, relay.Config{})
			f.startOn(skewed, relay.Config{})
			f.drain()
			f.awaitSQL(evenAmong(2))
			f.awaitSQL(fmt.Sprintf(`SELECT count(*) = 2 FROM relays WHERE expires_at - %s.now() BETWEEN '0 s' AND '4 s'`, f.AppSchema))
		})
	}
}

// A replica that has lost its shard may record a gap which the next owner closes unawares.
func TestAGapIsLookedAtAgainSoonWhileYoungAndRarelyWhenOld(t *testing.T) {
	f := newFixture(t)
	f.appendIn(f.Pool, "a", 2)
	f.start(relay.Config{})
	f.awaitSQL(`SELECT count(*) = 1 FROM holds WHERE reason = 'gap'`)
	if !f.holds(`SELECT next_try - clock_timestamp() <= greatest(clock_timestamp() - since, '1 s') FROM holds`) {
		t.Error("a young gap waits longer than it has stood")
	}

	f.exec(`UPDATE holds SET since = now() - interval '1 day', next_try = now()`)
	f.awaitSQL(`SELECT next_try - clock_timestamp() BETWEEN '30 s' AND '1 minute' FROM holds`)

	f.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version) VALUES ('order', 'a', 3)`)
	f.exec(`UPDATE holds SET since = now(), next_try = now()`)
	f.awaitSQL(`SELECT count(*) = 0 FROM holds`)
}
