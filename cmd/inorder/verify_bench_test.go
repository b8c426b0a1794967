//go:build linux

package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/inorder/inorder/inordertest"
)

var aggregates = flag.Int("aggregates", 200_000, "how many aggregates BenchmarkVerify compares")

// BenchmarkVerify runs the command, as a process of its own, on cursors with
// random ids in no order. The consumer lacks the last event of one in 1,000.
func BenchmarkVerify(b *testing.B) {
	producer, consumer := inordertest.NewDB(b), inordertest.NewDB(b)
	rows := fmt.Sprintf(`(SELECT n, md5(n::text)::uuid::text FROM generate_series(1, %d) n) t(n, id)`, *aggregates)
	must(producer.Pool.Exec(b.Context(), `
		INSERT INTO cursors (aggregate_type, aggregate_id, next_version, last_id) SELECT 'order', id, 4, id FROM `+rows+`;
		INSERT INTO events (hash, shard, size, aggregate_type, aggregate_id, version, id, event_type, payload)
		SELECT hash, shard_of(hash), 0, 'order', id, 3, id, 'Paid', '' FROM `+rows+`, aggregate_hash('order', id) hash WHERE n % 1000 = 0;
		ANALYZE cursors`))
	must(consumer.Pool.Exec(b.Context(), `
		INSERT INTO consumers (name) VALUES ('billing');
		INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('billing', 'order', 'billing', true);
		INSERT INTO consumer_positions (consumer, topic, partition, next_offset, end_offset, end_read_at) VALUES ('billing', 'order', 0, 1, 1, now() + '1 day');
		INSERT INTO consumer_cursors (consumer, aggregate_type, aggregate_id, next_version, last_id, latest_at)
		SELECT 'billing', 'order', id, 4 - (n % 1000 = 0)::integer, id, now() FROM `+rows+`;
		ANALYZE consumer_cursors`))

	for b.Loop() {
		command := exec.CommandContext(b.Context(), os.Args[0], "verify", "--json", "--consumer=billing",
			"--database-url", consumer.URL, "--schema", consumer.Schema, "--producer", producer.URL, "--producer-schema", producer.Schema)
		command.Env = append(os.Environ(), "RUN_AS_INORDER=1")
		out, err := command.Output()
		if command.ProcessState.ExitCode() != exitAmiss || !strings.Contains(string(out), fmt.Sprintf(`"missing": %d`, *aggregates/1000)) {
			b.Fatalf("%v: %s", err, out)
		}
		if usage, ok := command.ProcessState.SysUsage().(*syscall.Rusage); ok {
			b.ReportMetric(float64(usage.Maxrss)/1024, "peak-MiB")
		}
	}
}
