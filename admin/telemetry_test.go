package admin_test

import (
	"log"
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness/metrictest"
)

func ExampleAdmin_RegisterMetrics() {
	var pool *pgxpool.Pool // the application's

	exporter, err := prometheus.New()
	if err != nil {
		log.Fatal(err)
	}
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(exporter)))
	http.Handle("/metrics", promhttp.Handler())

	a, err := admin.New(pool, admin.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := a.RegisterMetrics(nil); err != nil {
		log.Fatal(err)
	}
}

func TestGaugesShareAReadingAndVanishWhileTheDatabaseCannotBeRead(t *testing.T) {
	t.Parallel()
	db, metrics := inordertest.NewDB(t), metrictest.New(t)
	exec := func(sql string) {
		t.Helper()
		if _, err := db.Pool.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	exec(`SELECT append('order', 'a', 'E', '') FROM generate_series(1, 3)`)
	a, err := admin.New(db.Pool, admin.Config{Schema: db.Schema})
	if err == nil {
		_, err = a.RegisterMetrics(metrics)
	}
	if err != nil {
		t.Fatal(err)
	}
	metrics.Await(3, "inorder_backlog")

	const scrapes = 200
	before := db.Pool.Stat().AcquireCount()
	for range scrapes {
		metrics.Sum("inorder_backlog")
	}
	if queries := db.Pool.Stat().AcquireCount() - before; queries >= scrapes {
		t.Errorf("%d scrapes made %d queries", scrapes, queries)
	}

	exec(`ALTER TABLE relays RENAME TO hidden`)
	metrics.Await(0, "inorder_status_up")
	for name, want := range map[string]int{"inorder_status_up": 1, "inorder_backlog": 0, "inorder_dead_letters": 0, "inorder_relays": 0} {
		if series := metrics.Series(name); len(series) != want {
			t.Errorf("%s has the series %q, want %d", name, series, want)
		}
	}
	exec(`ALTER TABLE hidden RENAME TO relays`)
	metrics.Await(3, "inorder_backlog")
}
