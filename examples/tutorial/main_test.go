package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
)

const asCommand = "INORDER_TUTORIAL_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	testharness.Main(m)
}

var must = testharness.NoError

func TestTheTutorialShowsEachFileWhole(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/tutorial.md")
	must(t, err)
	names, err := filepath.Glob("*.go")
	must(t, err)
	for _, name := range names {
		if name == "doc.go" || name == "main_test.go" {
			continue
		}
		code, err := os.ReadFile(name)
		must(t, err)
		if !strings.Contains(string(page), "`"+name+"`:\n\n```go\n"+string(code)+"```") {
			t.Errorf("docs/tutorial.md and %s differ", name)
		}
	}
}

// As with compose.yaml, the broker creates topics.
func TestTwoProcessesCompleteOneOrderAndCompensateAnother(t *testing.T) {
	t.Parallel()
	server, cluster := testharness.Postgres(t, localpg.Options{}), testharness.FakeKafka(t, kfake.AllowAutoTopicCreation())
	ctx, cancel := context.WithTimeout(t.Context(), 2*testharness.Patience)
	defer cancel()
	self, err := os.Executable()
	must(t, err)
	admin, err := pgx.Connect(ctx, server.URL())
	must(t, err)
	defer admin.Close(ctx)

	shop := func(database, output string, args ...string) {
		child := testharness.Spawn(t, testharness.Command{Path: self, Args: args, Env: []string{
			asCommand + "=1", "DATABASE_URL=" + server.URL() + "&dbname=" + database, "KAFKA_BROKERS=" + strings.Join(cluster.Brokers(), ","),
		}})
		must(t, child.AwaitOutput(ctx, output))
	}
	for _, service := range []string{"stock", "orders"} {
		_, err := admin.Exec(ctx, "CREATE DATABASE "+service)
		must(t, err)
		shop(service, "relay started", service)
	}
	shop("orders", "order-1 completed", "buy", "order-1", "visa")
	shop("orders", "order-2 compensated the card has expired", "buy", "order-2", "expired")
}
