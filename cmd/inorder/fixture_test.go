package main

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_INORDER") != "" {
		main()
	}
	testharness.Main(m)
}

type fixture struct {
	*testing.T
	db    *inordertest.DB
	kafka *testharness.Cluster
	// topic is also the aggregate type.
	topic string
}

func setUp(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, db: inordertest.NewDB(t), kafka: testharness.Kafka(t)}
	f.topic = f.kafka.Topic(t, 2, map[string]string{"max.message.bytes": "5000"})
	return f
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T any](f *fixture, what string, want, got T) {
	f.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		f.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) contains(text string, wants ...string) {
	f.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			f.Fatalf("no %q in:\n%s", want, text)
		}
	}
}

// output is safe to read while a command writes.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (f *fixture) args(args ...string) []string {
	return append([]string{"--database-url", f.db.URL, "--schema", f.db.Schema}, args...)
}

func (f *fixture) brokers() string { return "--kafka-brokers=" + strings.Join(f.kafka.Brokers(), ", ") }

// run runs the command, and returns all that it printed.
func (f *fixture) run(wantCode int, stdin string, args ...string) string {
	f.Helper()
	var out output
	if code := run(f.Context(), f.args(args...), strings.NewReader(stdin), &out, &out); code != wantCode {
		f.Fatalf("inorder %q: exit code %d, want %d:\n%s", args, code, wantCode, out.String())
	}
	return out.String()
}

// follow runs a command as the runbook has it, with its placeholders filled in, and answers yes.
func (f *fixture) follow(wantCode int, command string, more ...string) string {
	f.Helper()
	f.contains(string(must(os.ReadFile("../../docs/runbook.md"))), command)
	args := strings.Fields(strings.NewReplacer("TYPE", f.topic, "ID", "42", "NAME", "billing").Replace(command))
	return f.run(wantCode, "y\n", append(args[1:], more...)...)
}

// background runs a service until the test ends.
func (f *fixture) background(service func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- service(ctx) }()
	f.Cleanup(func() {
		cancel()
		equal(f, "the service's error", nil, <-done)
	})
}

// relay runs the relay command until the test ends, and returns its log.
func (f *fixture) relay(args ...string) *output {
	log := new(output)
	f.background(func(ctx context.Context) error {
		if code := run(ctx, f.args(append([]string{"relay", f.brokers()}, args...)...), nil, log, log); code != 0 {
			f.Errorf("relay: exit code %d:\n%s", code, log)
		}
		return nil
	})
	return log
}

func (f *fixture) status() (status admin.Status) {
	f.Helper()
	equal(f, "decode status", nil, json.Unmarshal([]byte(f.run(0, "", "status", "--json")), &status))
	return status
}

// awaitProblem waits until status shows a problem, then runs what it advises and returns the output.
func (f *fixture) awaitProblem(code string) (advised string) {
	f.Helper()
	testharness.Eventually(f, code, func() bool {
		for _, problem := range f.status().Problems {
			if problem.Code == code {
				advised = problem.Do
			}
		}
		return advised != ""
	})
	f.contains(f.run(exitAmiss, "", "status", "--check"), "NOT HEALTHY", advised)
	return f.run(0, "", strings.Fields(advised)[1:]...)
}

func (f *fixture) awaitHealth() {
	f.Helper()
	testharness.Eventually(f, "health", func() bool { s := f.status(); return s.Healthy && s.Events == 0 })
}

func (f *fixture) exec(sql string, args ...any) {
	f.Helper()
	must(f.db.Pool.Exec(f.Context(), sql, args...))
}

func (f *fixture) append(version int, payload string) {
	f.Helper()
	f.exec(`SELECT append($1::text, '42', 'Changed', $2::bytea, $3::bigint)`, f.topic, []byte(payload), version)
}

// published returns the first appearances in the topic, as "version:payload", cut short.
func (f *fixture) published() (story []string) {
	seen := map[string]bool{}
	for _, record := range f.kafka.Records(f, f.topic) {
		for _, header := range record.Headers {
			if version := string(header.Value); header.Key == "aggregate_version" && !seen[version] {
				seen[version] = true
				story = append(story, version+":"+string(record.Value[:min(len(record.Value), 3)]))
			}
		}
	}
	return story
}
