package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/testharness"
)

func TestEmptySelectorDoesNotWidenARepair(t *testing.T) {
	f := setUp(t)
	for _, args := range [][]string{
		{"holds", "skip", "order", "", "--cause=gap"},
		{"holds", "skip", "", "42"},
		{"holds", "skip", "--cause=dead_letter", "--event-type="},
		{"parked", "resolve-fork", "--consumer=billing", "order", ""},
		{"set-aside", "discard", "--consumer=billing", "0"},
	} {
		f.contains(f.run(exitUsage, "", append(args, "--yes")...), "is empty")
	}
}

func TestInterruptAtTheQuestionIsANo(t *testing.T) {
	f := setUp(t)
	silence, keyboard := io.Pipe()
	defer keyboard.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	var out output
	code := make(chan int, 1)
	go func() { code <- run(ctx, f.args("seed", `--query=VALUES ('order', '42', 7)`), silence, &out, &out) }()
	testharness.Eventually(t, "the question", func() bool { return strings.Contains(out.String(), "Go ahead?") })
	interrupt()
	testharness.Eventually(t, "the command to end", func() bool { return len(code) > 0 })
	equal(f, "exit code", exitFailed, <-code)
	f.contains(out.String(), "nothing was changed")
}
