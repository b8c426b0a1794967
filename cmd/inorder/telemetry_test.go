package main

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
)

func TestRelayOnTheWALServesMetricsAndShowsItsSlot(t *testing.T) {
	f := setUp(t)
	server := testharness.Postgres(t, localpg.Options{Settings: map[string]string{
		"wal_level": "logical", "max_wal_senders": "4", "max_replication_slots": "4",
	}})
	f.db = inordertest.NewDBAt(t, server.URL())
	f.exec(`SELECT pg_create_logical_replication_slot('inorder_events_of_another_schema', 'pgoutput')`)
	f.contains(f.run(exitFailed, "", "relay", f.brokers(), "--source=binlog"), `"binlog"`, `"wal"`)

	log := f.relay("--listen=127.0.0.1:0", "--source=WAL", "--listen-notify")
	testharness.Eventually(t, "a slot that retains WAL", func() bool { return f.status().RetainedWAL() > 0 })
	testharness.Eventually(t, "LISTEN", func() bool {
		return must(f.db.Pool.Exec(t.Context(), `SELECT FROM pg_stat_activity WHERE query ILIKE 'LISTEN%'`)).RowsAffected() > 0
	})
	slots := f.status().Slots
	equal(f, "slots", 1, len(slots))
	f.contains(f.run(0, "", "status"), "WAL RETAINED", slots[0].Name)
	var doctor output
	run(t.Context(), f.args("doctor"), nil, &doctor, &doctor)
	f.contains(doctor.String(), "WAL RETAINED", slots[0].Name)

	f.append(1, "one")
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(log.String())[1]
	for _, line := range []string{
		`inorder_relays{schema="S"} 1`, `inorder_backlog{schema="S"} 0`, `inorder_relay_lag_seconds_count{schema="S"} 1`,
		`inorder_relay_attempts_total{outcome="confirmed",schema="S"} 1`, `inorder_wal_retained_bytes{schema="S"} `,
	} {
		testharness.Eventually(t, line, func() bool {
			response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)))
			equal(f, "GET /metrics", nil, err)
			defer response.Body.Close()
			return strings.Contains(string(must(io.ReadAll(response.Body))), strings.Replace(line, "S", f.db.Schema, 1))
		})
	}
}
