//go:build released

// These tests build programs at release 1d70eb5, so they need the repository's history.

package migrations_test

import (
	"context"
	"flag"
	"os"
	osexec "os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/inorder/inorder/internal/testharness"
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
	ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
	defer cancel()
	must(t, child.AwaitOutput(ctx, text))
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
