package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/tether"
)

// asCommand makes the test binary run main.
const asCommand = "INORDER_DEMO_AS_COMMAND"

func TestMain(m *testing.M) {
	stage.PlayRoleIfChild(role.play)
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	testharness.Main(m)
}

// openStage returns a stage on the shared servers, and checks at the end that closing it left nothing on them.
func openStage(t *testing.T) *stage.Stage {
	t.Helper()
	servers := stage.Servers{DatabaseURL: testharness.PostgresURL(t), Brokers: strings.Join(testharness.Kafka(t).Brokers(), ",")}
	s := stage.New(t.Output())
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("close the stage: %v", err)
		}
		if left := leftOnServers(t, s.Name); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	})
	if err := s.Open(t.Context(), servers); err != nil {
		t.Fatal(err)
	}
	return s
}

// leftOnServers lists the schemas, topics and groups whose names start with prefix.
func leftOnServers(t *testing.T, prefix string) []string {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	conn, err := pgx.Connect(ctx, testharness.PostgresURL(t))
	must(t, err)
	defer conn.Close(ctx)
	var names []string
	must(t, conn.QueryRow(ctx, `SELECT array_agg(nspname::text) FROM pg_namespace`).Scan(&names))

	client, err := kgo.NewClient(kgo.SeedBrokers(testharness.Kafka(t).Brokers()...))
	must(t, err)
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(ctx)
	must(t, err)
	groups, err := kadm.NewClient(client).ListGroups(ctx)
	must(t, err)
	return slices.DeleteFunc(slices.Concat(names, topics.Names(), groups.Groups()), func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

var must = testharness.NoError

// startCommand runs the demo as a user does, with a folder of its own for temporary files.
func startCommand(t *testing.T, databaseURL, brokers string, args ...string) (_ *testharness.Child, tmp string) {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	tmp, err = os.MkdirTemp("", "inorder-demo-test-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(tmp) })
	must(t, os.Chmod(tmp, 0o755)) // Under root, PostgreSQL runs as another user.
	return testharness.Spawn(t, testharness.Command{Path: self, Args: args, Env: []string{
		asCommand + "=1", "DATABASE_URL=" + databaseURL, "KAFKA_BROKERS=" + brokers, "TMPDIR=" + tmp,
	}}), tmp
}

func expectExit(t *testing.T, command *testharness.Child, tmp string, wantCode int, wantOutput string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*stage.Patience)
	defer cancel()
	code, err := command.Wait(ctx)
	must(t, err)
	if output := command.Output(); code != wantCode || !strings.Contains(output, wantOutput) {
		t.Errorf("exit status %d, want %d and %q in:\n%s", code, wantCode, wantOutput, output)
	}
	if left, _ := filepath.Glob(filepath.Join(tmp, "*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestDemoNeedsNothingRunningAndLeavesNothing(t *testing.T) {
	t.Parallel()
	command, tmp := startCommand(t, "", "")
	expectExit(t, command, tmp, 0, "The audit passed.")
}

func TestInterruptLeavesTheUsersServersAsTheyWere(t *testing.T) {
	t.Parallel()
	// The user's URL leads to tables with the same names as the demo's.
	db := inordertest.NewDB(t)
	_, err := db.Pool.Exec(t.Context(), `CREATE TABLE orders AS SELECT 'mine' AS id`)
	must(t, err)
	broker := testharness.Kafka(t).Brokers()[0]

	command, tmp := startCommand(t, " "+db.URL+"\r\n", " "+broker+", "+broker+",\r\n")
	ctx, cancel := context.WithTimeout(t.Context(), stage.Patience)
	defer cancel()
	must(t, command.AwaitOutput(ctx, "SIGKILL"))
	_, name, _ := strings.Cut(command.Output(), "in schemas ")
	name, _, _ = strings.Cut(name, "*")
	if made := leftOnServers(t, name); name == "" || len(made) < 5 {
		t.Fatalf("run %q has made only %v; want a schema, three topics and groups", name, made)
	}
	must(t, command.Signal(tether.Interrupt))
	expectExit(t, command, tmp, 1, "saga-checkout: interrupted")

	if left := leftOnServers(t, name); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	var rows []string
	must(t, db.Pool.QueryRow(t.Context(), `SELECT ARRAY(SELECT id FROM orders UNION ALL SELECT id FROM events UNION ALL SELECT id FROM sagas)`).Scan(&rows))
	if diff := cmp.Diff([]string{"mine"}, rows); diff != "" {
		t.Errorf("the user's rows (-want +got):\n%s", diff)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	url := testharness.PostgresURL(t)
	for want, c := range map[string]struct {
		url, brokers string
		args         []string
	}{
		"DATABASE_URL: cannot parse": {url: "not a url"},
		"KAFKA_BROKERS: ":            {url: url, brokers: "127.0.0.1"},
		"-orders must be":            {args: []string{"--orders=-1"}},
		"-source must be":            {args: []string{"-source=binlog"}},
		"choose one of":              {args: []string{"-lab", "-chaos"}},
		`unexpected argument "lab"`:  {args: []string{"lab"}},
	} {
		command, tmp := startCommand(t, c.url, c.brokers, c.args...)
		expectExit(t, command, tmp, 1, want)
	}
}
