//go:build released

// These tests build programs at release 1d70eb5, so they need the repository's history.

package migrations_test

import (
	"context"
	"flag"
	"maps"
	"os"
	osexec "os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/migrations"
)

var remake = flag.Bool("remake", false, "write testdata/fixture.sql anew")

// buildReleased builds testdata/released inside a copy of the release.
func buildReleased(t *testing.T) (program string) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(filepath.Join(dir, "migrations", "testdata"), os.DirFS("testdata")))
	build := osexec.CommandContext(t.Context(), "sh", "-ec",
		`git -C .. archive -o "$1/release.tar" 1d70eb5; cd "$1"; tar xf release.tar; go build -o released ./migrations/testdata/released`, "sh", dir)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the release: %v\n%s", err, output)
	}
	return filepath.Join(dir, "released")
}

func awaitOutput(t *testing.T, child *testharness.Child, text string) {
	t.Helper()
	await(t, child, func(output string) bool { return strings.Contains(output, text) })
}

func await(t *testing.T, child *testharness.Child, printed func(output string) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
	defer cancel()
	must(t, child.Await(ctx, func() bool { return printed(child.Output()) }))
}

func TestTheReleaseLeavesEveryKindOfWork(t *testing.T) {
	w := newWorld(t)
	awaitOutput(t, testharness.Spawn(t, w.command(buildReleased(t), "app", "fixture")), "ready\n")
	wantEveryKindOfWork(w)
	if !*remake {
		return
	}
	dump := osexec.CommandContext(t.Context(), "pg_dump", "--data-only", "--column-inserts", "--rows-per-insert=1000", w.url)
	dump.Env = append(os.Environ(), "PGTZ=UTC", "PGOPTIONS=-c bytea_output=escape") // Payloads hold times too.
	script, err := dump.Output()
	must(t, err)
	noise := regexp.MustCompile(`(?m)^(--|SET |SELECT pg_catalog.set_config|\\).*\n|^\n`)
	must(t, os.WriteFile("testdata/fixture.sql", noise.ReplaceAll(script, nil), 0o644))
}

func TestUnderAnUpgradeTheReleasesWritersCarryOnAndItsOtherPartsStopSafely(t *testing.T) {
	ctx, w, released := t.Context(), newWorld(t), buildReleased(t)
	service := testharness.Spawn(t, w.command(released, "app", "service"))
	writer := testharness.Spawn(t, w.command(released, "app", "writer"))
	awaitWrites := func(more int) {
		want := strings.Count(writer.Output(), "wrote") + more
		await(t, writer, func(output string) bool { return strings.Count(output, "wrote") >= want })
	}
	testharness.Eventually(t, "the release to finish sagas", func() bool {
		return len(w.column(`SELECT subject FROM effects WHERE what = 'confirmed'`)) >= 4
	})

	must(t, migrations.Up(ctx, w.Connect("owner"), ""))
	// Give the old sweeps something to delete.
	exec(t, w.superuser, `SELECT inorder.saga_start('old', definition, shape, outline, true, '{}', NULL) FROM inorder.sagas LIMIT 1;
		UPDATE inorder.sagas SET status = 'completed', due_at = NULL, finished_at = now() - interval '30 days' WHERE id = 'old';
		UPDATE inorder.shards SET swept_at = now() - interval '30 days'`)
	stored := func() []string {
		// An external call that had begun may still take effect.
		return w.column(`SELECT 'effects ' || count(*) FROM effects WHERE key IS NULL
			UNION ALL SELECT 'steps ' || count(*) FROM inorder.saga_history
			UNION ALL SELECT 'applied ' || sum(next_version) FROM inorder.consumer_cursors
			UNION ALL SELECT 'parked ' || count(*) FROM inorder.parked
			UNION ALL SELECT 'set aside ' || count(*) FROM inorder.set_aside
			UNION ALL SELECT 'kept ' || id FROM inorder.sagas WHERE id = 'old'`)
	}
	const publishedSQL = `SELECT sum(next_version)::text FROM inorder.cursors`
	before, published := stored(), w.column(publishedSQL)
	awaitOutput(t, service, "schema is newer than this program")
	awaitOutput(t, service, "saga housekeeping")
	awaitWrites(10)
	if diff := cmp.Diff(published, w.column(publishedSQL)); diff != "" {
		t.Errorf("the old relay went on (-before +after):\n%s", diff)
	}

	// A new relay feeds the old consumers, until each has surely tried and committed what it would.
	acked, logged := w.ends("order"), len(service.Output())
	w.runRelay()
	await(t, service, func(output string) bool { return strings.Contains(output[logged:], "consumer=billing") })
	awaitWrites(20)
	if diff := cmp.Diff(before, stored()); diff != "" {
		t.Errorf("the old parts went on (-before +after):\n%s", diff)
	}
	for _, child := range []*testharness.Child{writer, service} {
		if _, exited := child.Exited(); exited {
			t.Fatalf("a program ended:\n%s", child.Output())
		}
	}
	code, err := writer.Terminate(ctx)
	if must(t, err); code != 0 {
		t.Fatalf("the writer failed:\n%s", writer.Output())
	}
	_, err = service.Terminate(ctx)
	must(t, err)
	if committed := w.committed("billing"); committed > acked {
		t.Errorf("the old consumer acked %d records, of which only %d came before the upgrade", committed, acked)
	}

	w.runShop()
	want := map[string]string{}
	for line := range strings.Lines(writer.Output()) {
		id := strings.TrimSpace(strings.TrimPrefix(line, "wrote"))
		want["order "+id], want["saga "+id] = "placed, confirmed", checkedOut
	}
	awaitEqual(t, "every effect, once", want, func() map[string]string {
		effects := w.effects()
		// The release swept sagas as they finished.
		maps.DeleteFunc(effects, func(subject, _ string) bool { return strings.HasPrefix(subject, "status") })
		return effects
	})
}

func (w *world) kafka() *kadm.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(w.Brokers...))
	must(w.t, err)
	w.t.Cleanup(client.Close)
	return kadm.NewClient(client)
}

// ends returns the sum of a topic's end offsets.
func (w *world) ends(topic string) (sum int64) {
	ends, err := w.kafka().ListEndOffsets(w.t.Context(), topic)
	must(w.t, err)
	ends.Each(func(end kadm.ListedOffset) { sum += end.Offset })
	return sum
}

// committed returns the sum of a group's offsets.
func (w *world) committed(group string) (sum int64) {
	offsets, err := w.kafka().FetchOffsets(w.t.Context(), group)
	must(w.t, err)
	offsets.Each(func(offset kadm.OffsetResponse) { sum += offset.At })
	return sum
}
