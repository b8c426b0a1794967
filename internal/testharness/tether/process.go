package tether

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// A Signal is a signal's name, as kill(1) takes it.
type Signal string

// The signals that a process can be sent.
const (
	Interrupt Signal = "INT"
	Quit      Signal = "QUIT"
	Terminate Signal = "TERM"
	Kill      Signal = "KILL"
	Freeze    Signal = "STOP"
	Thaw      Signal = "CONT"
)

// A Command says what to run.
type Command struct {
	Path string
	Args []string
	Env  []string // "NAME=value", added to this process's environment
	Dir  string   // default: the current folder
	User *User    // default: the current user
}

// A User is an account to run a process as.
type User struct{ UID, GID uint32 }

// A Process is a running or finished command. Its methods are safe for concurrent use.
type Process struct {
	name     string
	pid      int
	log      string
	watchdog *os.File

	mu     sync.Mutex
	exited bool
	code   int
}

// register makes the child announce itself. It holds the pipe open until it has, so the watchdog cannot miss it.
const register = `echo "+ $$" >&3 && exec "$@" 3>&-`

// Start runs c in a process group of its own, with its output in a file of the group's folder.
func (g *Group) Start(c Command) (*Process, error) {
	path, err := exec.LookPath(c.Path)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, fmt.Errorf("start %s: %w", c.Path, os.ErrClosed)
	}
	name := filepath.Base(path)
	log, err := os.CreateTemp(g.Dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command("/bin/sh", append([]string{"-c", register, name, path}, c.Args...)...)
	cmd.Dir = c.Dir
	cmd.Env = append(cmd.Environ(), c.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{g.pipe}
	cmd.SysProcAttr = detached(c.User)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p := &Process{name: name, pid: cmd.Process.Pid, log: log.Name(), watchdog: g.pipe}
	g.processes = append(g.processes, p)
	return p, cmd.Process.Release()
}

// Run runs c to its end. The error of a command that failed holds the end of its output.
func (g *Group) Run(ctx context.Context, c Command) error {
	p, err := g.Start(c)
	if err != nil {
		return err
	}
	defer p.end(g.lastSignal)
	code, err := p.Wait(ctx)
	if err == nil && code != 0 {
		return p.failure(fmt.Errorf("exit status %d", code))
	}
	return err
}

// PID returns the process id.
func (p *Process) PID() int { return p.pid }

// Output returns what the process has written to stdout and stderr, or nothing once its group is closed.
func (p *Process) Output() string {
	out, _ := os.ReadFile(p.log)
	return string(out)
}

// Signal sends sig. It does nothing to a process that has ended.
func (p *Process) Signal(sig Signal) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.exited {
		return nil // once reaped, its id may be another's
	}
	return send(p.pid, sig)
}

// Exited reports whether the process has ended, and its exit code, which is -1 if a signal ended it.
func (p *Process) Exited() (code int, exited bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.exited {
		if p.code, p.exited = reap(p.pid); p.exited {
			fmt.Fprintln(p.watchdog, "-", p.pid)
		}
	}
	return p.code, p.exited
}

// Wait waits for the process to end and returns its exit code, which is -1 if a signal ended it.
func (p *Process) Wait(ctx context.Context) (code int, err error) {
	err = Poll(ctx, func() (exited bool, _ error) {
		code, exited = p.Exited()
		return exited, nil
	})
	if err != nil {
		return 0, p.failure(fmt.Errorf("still running: %w", err))
	}
	return code, nil
}

// Stop sends sig, thaws the process so that it can react, and waits as Wait does.
func (p *Process) Stop(ctx context.Context, sig Signal) (code int, err error) {
	if err := errors.Join(p.Signal(sig), p.Signal(Thaw)); err != nil {
		return 0, err
	}
	return p.Wait(ctx)
}

// Await waits until ready returns true. It fails, with the end of the output, if the process ends first.
func (p *Process) Await(ctx context.Context, ready func() bool) error {
	err := Poll(ctx, func() (bool, error) {
		code, exited := p.Exited()
		if ok := ready(); ok || !exited {
			return ok, nil
		}
		return false, fmt.Errorf("ended early with exit status %d", code)
	})
	if err != nil {
		return p.failure(err)
	}
	return nil
}

func (p *Process) end(first Signal) {
	for _, sig := range []Signal{first, Kill} {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		_, err := p.Stop(ctx, sig)
		cancel()
		if err == nil {
			return
		}
	}
}

func (p *Process) failure(cause error) error {
	out := strings.TrimSpace(p.Output())
	return fmt.Errorf("%s: %w\n%s", p.name, cause, out[max(0, len(out)-4000):])
}

// Poll calls done until it returns true or an error, or ctx ends. It rests for at least twice as long as a call took,
// up to a point, so that a dear look leaves a busy machine to the work that it waits for.
func Poll(ctx context.Context, done func() (bool, error)) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 25*time.Millisecond) {
		began := time.Now()
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(max(pause, min(2*time.Since(began), 200*time.Millisecond))):
		}
	}
}
