package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
)

const asCommand = "INORDER_QUICKSTART_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	testharness.Main(m)
}

func TestReadmeShowsThisProgram(t *testing.T) {
	program, err := os.ReadFile("main.go")
	check(err)
	readme, err := os.ReadFile("../../README.md")
	check(err)
	if !strings.Contains(string(readme), "```go\n"+string(program)+"```") {
		t.Error("README.md and main.go differ")
	}
}

func TestEachRunConsumesTheNextVersion(t *testing.T) {
	server, cluster := testharness.Postgres(t, localpg.Options{}), testharness.FakeKafka(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*testharness.Patience)
	defer cancel()
	check(cluster.CreateTopic(ctx, "order", 3, nil))
	self, err := os.Executable()
	check(err)
	for version := 1; version <= 2; version++ {
		child := testharness.Spawn(t, testharness.Command{Path: self, Env: []string{
			asCommand + "=1", "DATABASE_URL=" + server.URL(), "KAFKA_BROKERS=" + strings.Join(cluster.Brokers(), ","),
		}})
		if err := child.AwaitOutput(ctx, fmt.Sprintf("order/42 %d PaymentTaken", version)); err != nil {
			t.Fatal(err)
		}
		if code, err := child.Terminate(ctx); code != 0 || err != nil || strings.Count(child.Output(), "PaymentTaken") != 1 {
			t.Fatalf("exit status %d, %v; want 0 and one event in:\n%s", code, err, child.Output())
		}
	}
}
