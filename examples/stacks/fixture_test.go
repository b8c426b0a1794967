package stacks_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

func TestMain(m *testing.M) {
	// GORM's cache of prepared statements has a goroutine that nothing can stop.
	testharness.Main(m, goleak.IgnoreTopFunction("gorm.io/gorm/internal/lru.NewLRU[...].func1"))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must(f())(t) is f's result.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func column[T any](t *testing.T, pool *pgxpool.Pool, query string) []T {
	t.Helper()
	rows, _ := pool.Query(t.Context(), query)
	return must(pgx.CollectRows(rows, pgx.RowTo[T]))(t)
}

// background runs a service until stop is called or the test ends.
func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := run(ctx); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

// newShop returns a database with the tables orders and invoices.
func newShop(t *testing.T) *inordertest.DB {
	db := inordertest.NewDB(t)
	must(db.Pool.Exec(t.Context(), shopSchema(t)))(t)
	return db
}

func shopSchema(t *testing.T) string { return string(must(os.ReadFile("shopdb/schema.sql"))(t)) }

func appendAll(t *testing.T, pool *pgxpool.Pool, o outbox.Outbox, events ...outbox.Event) (versions []int64) {
	t.Helper()
	check(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) (err error) {
		versions, err = o.AppendAll(t.Context(), tx, events...)
		return err
	}))
	return versions
}

func startRelay(t *testing.T, db *inordertest.DB, publisher message.Publisher) {
	background(t, must(relay.New(db.Pool, publisher, relay.Config{Schema: db.Schema}))(t).Run)
}

// published relays all that db holds, and returns it as the broker got it.
func published(t *testing.T, db *inordertest.DB) []outbox.Event {
	broker := inordertest.NewBroker()
	startRelay(t, db, broker)
	check(t, db.Drain(t.Context()))
	return broker.Events()
}

func kafkaPublisher(t *testing.T, config kafka.Config) *kafka.Publisher {
	config.Brokers = testharness.Kafka(t).Brokers()
	p := must(kafka.NewPublisher(config))(t)
	t.Cleanup(func() { check(t, p.Close()) })
	return p
}

func program(t *testing.T, name string) string {
	t.Helper()
	for _, path := range []string{name, filepath.Join("/usr/sbin", name)} {
		if path, err := exec.LookPath(path); err == nil {
			return path
		}
	}
	t.Fatalf("this test needs %s: install it", name)
	return ""
}

// output runs a program to its end.
func output(t *testing.T, stdin, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program(t, name), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, &stderr)
	}
	return string(out)
}

// blocks returns the code blocks of docs/stacks.md in one language.
func blocks(t *testing.T, language string) (code []string) {
	page := string(must(os.ReadFile("../../docs/stacks.md"))(t))
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(page, -1) {
		code = append(code, match[1])
	}
	return code
}

// documented returns the page's SQL that has the phrase, moved to a schema.
func documented(t *testing.T, schema, phrase string) string {
	t.Helper()
	for _, sql := range blocks(t, "sql") {
		if strings.Contains(sql, phrase) {
			return pg.Schema(schema).SQL(sql)
		}
	}
	t.Fatalf("the page has no SQL with %q", phrase)
	return ""
}

func TestThePagesGoIsCompiled(t *testing.T) {
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	var compiled string
	for _, file := range []string{"../../sqltx/example_test.go", "../../bridge/example_test.go", "databasesql_test.go", "service_test.go"} {
		compiled += squeeze(string(must(os.ReadFile(file))(t)))
	}
	for _, code := range blocks(t, "go") {
		if !strings.Contains(compiled, squeeze(code)) {
			t.Errorf("no example has:\n%s", code)
		}
	}
}
