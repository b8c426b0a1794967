package testharness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/inorder/inorder/internal/testharness/tether"
)

// A Command says what to run. An empty Path runs the current binary again.
type Command = tether.Command

// A Child is a process that cannot outlive this one. It also has Output, Wait, Exited and PID.
type Child struct {
	*tether.Process
	group *tether.Group
}

// StartChild starts a process and captures its output.
func StartChild(c Command) (_ *Child, err error) {
	if c.Path == "" {
		if c.Path, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	group, err := tether.NewGroup("child", tether.Kill)
	if err != nil {
		return nil, err
	}
	process, err := group.Start(c)
	if err != nil {
		return nil, errors.Join(err, group.Close())
	}
	return &Child{Process: process, group: group}, nil
}

// Spawn is StartChild for tests. The child is killed when the test ends.
func Spawn(t TB, c Command) *Child {
	t.Helper()
	return start(t, "start a child", func(context.Context) (*Child, error) { return StartChild(c) })
}

// AwaitOutput waits until the child has printed text. It fails if the child ends without doing so.
func (c *Child) AwaitOutput(ctx context.Context, text string) error {
	return c.Await(ctx, func() bool { return strings.Contains(c.Output(), text) })
}

// Terminate sends SIGTERM, waits for the child to end, and returns its exit code.
func (c *Child) Terminate(ctx context.Context) (code int, err error) {
	return c.Stop(ctx, tether.Terminate)
}

// Kill sends SIGKILL and waits for the child to end.
func (c *Child) Kill(ctx context.Context) error {
	_, err := c.Stop(ctx, tether.Kill)
	return err
}

// Freeze suspends the child, as a long pause of its machine would.
func (c *Child) Freeze() error { return c.Signal(tether.Freeze) }

// Thaw resumes a frozen child.
func (c *Child) Thaw() error { return c.Signal(tether.Thaw) }

// Close kills the child if it still runs, and discards its output.
func (c *Child) Close() error { return c.group.Close() }

var builds struct {
	sync.Mutex
	group    *tether.Group // its watchdog removes the binaries when this process ends
	binaries map[string]string
}

// BuildProgram builds a main package, once per process, and returns the binary's path.
func BuildProgram(ctx context.Context, pkg string) (binary string, err error) {
	builds.Lock()
	defer builds.Unlock()
	if binary, ok := builds.binaries[pkg]; ok {
		return binary, nil
	}
	if builds.group == nil {
		if builds.group, err = tether.NewGroup("build", tether.Kill); err != nil {
			return "", err
		}
		builds.binaries = map[string]string{}
	}
	binary = filepath.Join(builds.group.Dir, fmt.Sprint(len(builds.binaries)), path.Base(path.Join("main", pkg)))
	if err := builds.group.Run(ctx, Command{Path: "go", Args: []string{"build", "-o", binary, pkg}}); err != nil {
		return "", err
	}
	builds.binaries[pkg] = binary
	return binary, nil
}

// Build is BuildProgram for tests.
func Build(t TB, pkg string) (binary string) {
	t.Helper()
	must(t, "build "+pkg, startTimeout, func(ctx context.Context) (err error) {
		binary, err = BuildProgram(ctx, pkg)
		return err
	})
	return binary
}
