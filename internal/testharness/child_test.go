package testharness_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/internal/testharness/tether"
)

func TestMain(m *testing.M) {
	switch os.Getenv("HARNESS_ROLE") {
	case "own a server":
		server, err := localpg.Start(context.Background(), localpg.Options{})
		if err != nil {
			panic(err)
		}
		// Background jobs and test2json hand SIGINT down ignored, so the default cannot be relied on.
		interrupted := make(chan os.Signal, 1)
		signal.Notify(interrupted, os.Interrupt)
		fmt.Println(server.Addr(), "is up")
		<-interrupted
		os.Exit(130)
		_ = server.Close()
	case "leak":
		testharness.ReportLeaksAtOnce()
		go func() { select {} }()
	}
	testharness.Main(m)
}

func TestServerAndFolderGoHoweverTheParentEnds(t *testing.T) {
	t.Parallel()
	for _, signal := range []tether.Signal{tether.Kill, tether.Interrupt, tether.Quit} {
		t.Run(string(signal), func(t *testing.T) {
			t.Parallel()
			// Under root the server's user has to pass through this folder, which t.TempDir would not allow.
			temp, err := os.MkdirTemp("", "parent-")
			check(t, err)
			defer os.RemoveAll(temp)
			check(t, os.Chmod(temp, 0o711))
			folders := func() int {
				found, _ := filepath.Glob(filepath.Join(temp, "*"))
				return len(found)
			}

			parent := testharness.Spawn(t, testharness.Command{Env: []string{"HARNESS_ROLE=own a server", "TMPDIR=" + temp}})
			check(t, parent.AwaitOutput(t.Context(), "is up"))
			addr := strings.Fields(parent.Output())[0]
			session, err := net.Dial("tcp", addr)
			check(t, err)
			defer session.Close()
			if n := folders(); n != 1 {
				t.Fatalf("%d folders, want 1", n)
			}

			_, err = parent.Stop(t.Context(), signal)
			check(t, err)
			check(t, session.SetDeadline(time.Now().Add(testharness.Patience/2)))
			if _, err := io.Copy(io.Discard, session); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatal("the server outlived its parent")
			}
			testharness.Eventually(t, "the folder to go", func() bool { return folders() == 0 })
		})
	}
}

func TestMainFailsOnALeakedGoroutine(t *testing.T) {
	t.Parallel()
	child := testharness.Spawn(t, testharness.Command{Args: []string{"-test.run=^$"}, Env: []string{"HARNESS_ROLE=leak"}})
	code, err := child.Wait(t.Context())
	check(t, err)
	if code != 1 || !strings.Contains(child.Output(), "unexpected goroutines") {
		t.Fatalf("exit code %d, output:\n%s", code, child.Output())
	}
}

func TestChildIsFrozenThawedAndTerminated(t *testing.T) {
	t.Parallel()
	const script = `trap 'exit 7' TERM; while :; do echo tick; sleep 0.01; done`
	child := testharness.Spawn(t, testharness.Command{Path: "sh", Args: []string{"-c", script}})
	check(t, child.AwaitOutput(t.Context(), "tick"))

	check(t, child.Freeze())
	var frozen string
	testharness.Eventually(t, "the ticks to stop", func() bool {
		frozen = child.Output()
		time.Sleep(300 * time.Millisecond)
		return child.Output() == frozen
	})
	check(t, child.Thaw())
	testharness.Eventually(t, "more ticks", func() bool { return child.Output() != frozen })

	if code, err := child.Terminate(t.Context()); code != 7 || err != nil {
		t.Fatalf("got exit code %d, %v; want 7", code, err)
	}
}

func TestProgramIsBuiltOnce(t *testing.T) {
	t.Parallel()
	binary := testharness.Build(t, "./testdata/hello")
	if again := testharness.Build(t, "./testdata/hello"); again != binary {
		t.Fatalf("built as %s and again as %s", binary, again)
	}
	check(t, testharness.Spawn(t, testharness.Command{Path: binary}).AwaitOutput(t.Context(), "hello"))
}
