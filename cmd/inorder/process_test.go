//go:build unix

package main

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestRelayRunsFromTheEnvironmentAndStopsOnASignal(t *testing.T) {
	f := setUp(t)
	for i, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		var log output
		process := exec.CommandContext(t.Context(), must(os.Executable()), "relay")
		process.Stderr = &log
		process.Env = append(os.Environ(), "RUN_AS_INORDER=1", "DATABASE_URL="+f.db.URL, "INORDER_SCHEMA="+f.db.Schema+" \r",
			"KAFKA_BROKERS="+strings.Join(f.kafka.Brokers(), ", "), "KAFKA_TLS=", "INORDER_RETENTION=", "INORDER_LOG_FORMAT=JSON",
			"INORDER_MAX_ATTEMPTS= 5 ", "INORDER_RECONCILE_EVERY=1d", "INORDER_ACK_TIMEOUT=10S", "INORDER_SOURCE=Poll")
		f.append(i+1, "one")
		equal(f, "start", nil, process.Start())
		f.awaitHealth()
		equal(f, "signal", nil, process.Process.Signal(signal))
		equal(f, "exit", nil, process.Wait())
		f.contains(log.String(), `"msg":"relay stopped"`)
		equal(f, "listens unasked", false, strings.Contains(log.String(), "listening"))
		equal(f, "live relays", 0, len(f.status().Relays))
	}
}
