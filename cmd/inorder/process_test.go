//go:build unix

package main

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/inorder/inorder/internal/testharness"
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

func TestUIServesThePageAndStopsOnASignal(t *testing.T) {
	f := setUp(t)
	var log output
	process := exec.CommandContext(t.Context(), must(os.Executable()), f.args("ui", "--listen=127.0.0.1:0")...)
	process.Stderr, process.Env = &log, append(os.Environ(), "RUN_AS_INORDER=1")
	equal(f, "start", nil, process.Start())
	listening := regexp.MustCompile(`address=(127\.0\.0\.1:\d+)\n`)
	testharness.Eventually(t, "an address", func() bool { return listening.MatchString(log.String()) })

	url := "http://" + listening.FindStringSubmatch(log.String())[1]
	testharness.Eventually(t, "the schema's status on the page", func() bool {
		response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)))
		equal(f, "GET", nil, err)
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK && strings.Contains(string(must(io.ReadAll(response.Body))), "no relay is alive")
	})
	equal(f, "signal", nil, process.Process.Signal(syscall.SIGTERM))
	equal(f, "exit", nil, process.Wait())
}
