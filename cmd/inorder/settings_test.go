package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/migrations"
)

func TestDurationsAreReadAsTypedOrRefused(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"90m": 90 * time.Minute, "1H30M": 90 * time.Minute, "10S": 10 * time.Second, "200MS": 200 * time.Millisecond,
		`"7d"`: 7 * day, " '7D'\r\n": 7 * day, "7 days": 7 * day, "1d 12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "2w": 14 * day,
		"6M": 0, "6 M": 0, "1M 15D": 0, "1m2w": 0, "6mo": 0, "6 months": 0, "1y": 0, "30": 0, "0d": 0, "-1h": 0, "1,5h": 0, "1h30": 0, "P7D": 0, "400000d": 0, "1..5h": 0, "": 0,
	} {
		if got, err := parseDuration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

// process runs the command as a process of its own, and returns all that it printed.
func (f *fixture) process(wantCode int, environment []string, args ...string) string {
	f.Helper()
	process := exec.CommandContext(f.Context(), must(os.Executable()), args...)
	process.Env = append(append(os.Environ(), "RUN_AS_INORDER=1", "DATABASE_URL="+f.db.URL, "INORDER_SCHEMA="+f.db.Schema), environment...)
	printed, err := process.CombinedOutput()
	if code := process.ProcessState.ExitCode(); code != wantCode {
		f.Fatalf("%q inorder %q: %v, want exit code %d:\n%s", environment, args, err, wantCode, printed)
	}
	return string(printed)
}

func TestASettingThatIsAmbiguousOrCannotWorkIsRefusedByName(t *testing.T) {
	f := setUp(t)
	for variable, want := range map[string]string{
		"INORDER_RETENTION=6M": "months or minutes", `INORDER_RETENTION="6m"`: "months or minutes",
		"INORDER_RETENTION=30": "positive duration", "INORDER_RETENTION=30s": "under a minute",
		"INORDER_MAX_ATTEMPTS=0": "no limit", "INORDER_MAX_IN_FLIGHT=10k": "whole number", "INORDER_MAX_IN_FLIGHT=-1": "whole number",
		"INORDER_TOPIC=a=b": "did you mean INORDER_TOPICS", "INORDER_RETENTOIN=forever": "did you mean INORDER_RETENTION",
		"inorder_retention=forever": "did you mean INORDER_RETENTION",
	} {
		name, _, _ := strings.Cut(variable, "=")
		f.contains(f.process(exitUsage, []string{variable}, "relay"), name, want)
	}
	for _, mapping := range []string{"order=orders;invoice=invoices", "order*=orders", "order=my orders"} {
		f.contains(f.run(exitFailed, "", "relay", f.brokers(), "--topic", mapping), "--topic", "letters, digits")
	}
	for _, flag := range []string{"--retention", "--saga-retention"} {
		f.contains(f.run(exitUsage, "", "policy", "set", "--yes", flag, "6 m"), flag, "write 6min for minutes")
	}
	f.contains(f.run(exitUsage, "", "republish", "--since=6M"), "--since", "months or minutes")
	f.contains(f.run(exitUsage, "", "holds", "list", "--limit=-1"), "--limit", "whole number")
}

func TestQuotesAndSpacesAroundASettingAreNotPartOfIt(t *testing.T) {
	f := setUp(t)
	f.append(1, "one")
	f.contains(f.process(0, []string{
		`DATABASE_URL="` + f.db.URL + "\"\r", `INORDER_SCHEMA= '` + f.db.Schema + `'`, "INORDER_PORT=tcp://127.0.0.1:80",
	}, "status", `--json="true"`), `"backlog": 1,`)
	f.contains(f.run(0, "", "status", "--json", `--schema="`+f.db.Schema+`" `), `"backlog": 1,`)
}

func TestASchemaInAnotherLetterCaseIsNotCreatedBesideTheFirst(t *testing.T) {
	f := setUp(t)
	f.contains(f.run(exitFailed, "", "migrate", "up", "--schema", strings.ToUpper(f.db.Schema)), "letter case", f.db.Schema)
}

func TestNoErrorShowsAPassword(t *testing.T) {
	f := setUp(t)
	hidden := func(printed string) {
		t.Helper()
		if strings.Contains(printed, "hunter") || strings.Contains(printed, "tail") {
			t.Errorf("printed %s", printed)
		}
	}
	for _, url := range []string{
		"postgres://me:hunter@tail@127.0.0.1:1/shop", "postgres://me:hunter@tail/tail@127.0.0.1:1/shop",
		"postgres://me:hunter@tail?tail=tail@127.0.0.1:1/shop", "postgres://me:12/tail@127.0.0.1:1/shop",
		"postgres://me:hunter%tail@127.0.0.1:1/shop", "postgresql+psycopg://me:hunter@127.0.0.1:1/shop?sslmode=disable",
		"jdbc:postgresql://127.0.0.1:1/shop?user=me&password=hunter", "host=127.0.0.1 port=1 password=hunter tail",
	} {
		printed := f.run(exitFailed, "", "status", "--database-url", url)
		f.contains(printed, "DATABASE_URL", "percent-encoded")
		hidden(printed)
		hidden(f.run(exitUsage, "", "status", url))
		hidden(f.run(exitUsage, "", url))
	}
	const url = "postgres://me:hunter@tail@127.0.0.1:1/shop"
	hidden(f.run(exitUsage, "", "relay", "--retention", url))
	hidden(f.run(exitUsage, "", "status", "--databse-url="+url))
	hidden(f.run(exitUsage, "", "relay", "--kafka-password", "hunter", "tail"))
	hidden(f.run(exitFailed, "", "status", "--schema", url))
	hidden(f.run(exitFailed, "", "sagas", "show", url))
}

func TestARelayRunsAndRestartsOnANewerSchemaThatAllowsIt(t *testing.T) {
	f := setUp(t)
	f.exec(`INSERT INTO inorder_migrations (version, oldest_program) VALUES (1000, $1)`, migrations.Latest())
	f.contains(f.run(0, "", "migrate", "up"), "version 1000")
	f.append(1, "one")
	f.relay()
	f.awaitHealth()
	f.exec(`DELETE FROM epoch`) // as a failover does
	f.append(2, "two")
	f.awaitHealth()
	equal(f, "published", []string{"1:one", "2:two"}, slices.Compact(f.published()))
}
