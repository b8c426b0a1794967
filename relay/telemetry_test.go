package relay_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/inorder/inorder/internal/testharness/metrictest"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
)

func TestAttemptsAreCountedByOutcome(t *testing.T) {
	f, metrics := newFixture(t), metrictest.New(t)
	var outages atomic.Int64
	f.broker.react(func(_ context.Context, e outbox.Event) error {
		switch {
		case e.Aggregate.ID == "refused":
			return publish.ErrRefused
		case e.Aggregate.ID == "unlucky" && outages.Add(1) <= 2:
			return errors.New("no leader")
		}
		return nil
	})
	f.appendMany("order", 10, 3)
	f.append("refused")
	f.append("unlucky")
	f.start(relay.Config{MeterProvider: metrics, MaxAttempts: 3, AckTimeout: never})

	metrics.Await(31, "inorder_relay_attempts_total", `outcome="confirmed"`)
	metrics.Await(3, "inorder_relay_attempts_total", `outcome="refused"`)
	metrics.Await(2, "inorder_relay_attempts_total", `outcome="unavailable"`)
	metrics.Await(31, "inorder_relay_lag_seconds_count")
}

func TestLagIsInDatabaseTime(t *testing.T) {
	f, metrics := newFixture(t), metrictest.New(t)
	// To this relay, the database's clock is a day behind the host's.
	f.exec(`CREATE FUNCTION clock_timestamp() RETURNS timestamptz LANGUAGE sql RETURN pg_catalog.clock_timestamp() - interval '24 hours'`)
	config := f.Pool.Config()
	config.ConnConfig.RuntimeParams["search_path"] = f.AppSchema + ", pg_catalog"
	f.append("a")
	f.exec(`UPDATE events SET created_at = created_at - interval '24 hours 10 minutes'`)
	f.startOn(f.connectConfig(config), relay.Config{MeterProvider: metrics})

	metrics.Await(1, "inorder_relay_lag_seconds_count")
	if lag := metrics.Sum("inorder_relay_lag_seconds_sum"); lag < 599 || lag > 3600 {
		t.Fatalf("lag is %v s, want ten minutes", lag)
	}
}

func TestStraysAreAReconciliationDifference(t *testing.T) {
	f, metrics := newFixture(t), metrictest.New(t)
	f.appendMany("order", 5, 2)
	f.exec(`UPDATE positions SET snapshot = pg_current_snapshot(), writer = DEFAULT`) // as if they had been read
	f.start(relay.Config{MeterProvider: metrics, ReconcileEvery: brief})
	metrics.Await(10, "inorder_reconciliation_difference_total")
}
