package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inorder/inorder/internal/testharness"
)

func TestProgressIsShownEachSecondUntilTheResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stdout, stderr output
		s := &session{stdout: &stdout, stderr: &stderr}
		s.progress("moved %d cursors", 0)
		time.Sleep(900 * time.Millisecond)
		s.progress("moved %d cursors", 7)
		time.Sleep(1500 * time.Millisecond)
		f := &fixture{T: t}
		equal(f, "result", nil, s.tally("moved", 9))
		time.Sleep(time.Minute)
		equal(f, "stderr", "moved 7 cursors (1s)\nmoved 7 cursors (2s)\n", stderr.String())
		equal(f, "stdout", "moved 9\n", stdout.String())
	})
}

func TestCommandsThatWaitForALockSaySo(t *testing.T) {
	f := setUp(t)
	f.append(1, "one")
	f.exec(`INSERT INTO consumers (name) VALUES ('billing')`)
	f.exec(`INSERT INTO parked (consumer, aggregate_type, aggregate_id, version, id, created_at, attempts, topic, cause, last_error, event_type, previous_id, headers, payload)
		VALUES ('mailer', 'order', '42', 1, 'e', now(), 1, '', 'failed', '', 'Changed', '', '{}', '')`)
	lock := must(f.db.Pool.Begin(t.Context()))
	defer lock.Rollback(t.Context())
	must(lock.Exec(t.Context(), `LOCK audit, blocks`))
	must(lock.Exec(t.Context(), `SELECT pg_advisory_xact_lock(hashtextextended('inorder migrate ' || $1::text, 0))`, f.db.AppSchema))

	commands := map[string][]string{
		"migrating":            {"migrate", "up", "--schema", f.db.AppSchema},
		"reset 0 of 1":         {"consumers", "reset", "billing", "--yes"},
		"retried 0 of 1":       {"parked", "retry"},
		"moved 0 cursors":      {"seed", "--yes", "--query=VALUES ('order', '7', 5)"},
		"read 0 events":        {"reconcile", "--repair"},
		"would republish 0 ev": {"republish", f.topic, "--dry-run", "--topic=a=a"},
	}
	codes := make(chan int, len(commands))
	shown := map[string]*output{}
	for note, args := range commands {
		stderr := new(output)
		shown[note] = stderr
		go func() { codes <- run(t.Context(), f.args(args...), nil, new(output), stderr) }()
	}
	for note, stderr := range shown {
		testharness.Eventually(t, note, func() bool { return strings.Contains(stderr.String(), note) })
	}
	equal(f, "unlock", nil, lock.Rollback(t.Context()))
	for range commands {
		equal(f, "exit code", 0, <-codes)
	}
}
