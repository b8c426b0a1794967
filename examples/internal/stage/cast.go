package stage

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/testharness/tether"
)

// roleVariable makes this program one of its demo's child processes. Its value is a role, as JSON.
const roleVariable = "INORDER_DEMO_ROLE"

// PlayRoleIfChild returns only in the parent, so call it first in main and in TestMain. A child plays its
// [Process.Role] until it is killed.
func PlayRoleIfChild[Role any](play func(Role, context.Context) error) {
	value, isChild := os.LookupEnv(roleVariable)
	if !isChild {
		return
	}
	var role Role
	err := json.Unmarshal([]byte(value), &role)
	if err == nil {
		err = play(role, context.Background())
	}
	fmt.Fprintln(os.Stderr, "stopped:", err)
	os.Exit(1)
}

// A Process is one replica of a service, run by a copy of this program.
type Process struct {
	// Name is unique in the cast. Use it as the process's static id in consumer groups.
	Name, Service string
	// Role reaches the function given to [PlayRoleIfChild], as JSON.
	Role any
	// Spared processes are never killed at random, and Doomed ones are expected to kill themselves.
	Spared, Doomed bool

	child *tether.Process
	kills int
}

// A Cast is a demo's child processes. They end with the stage or with this process, however that ends.
type Cast struct {
	stage     *Stage
	group     *tether.Group
	processes []*Process
}

// NewCast returns a cast with no processes.
func (s *Stage) NewCast() (*Cast, error) {
	group, err := tether.NewGroup("demo", tether.Kill)
	if err != nil {
		return nil, err
	}
	s.CloseLater(group)
	return &Cast{stage: s, group: group}, nil
}

// Addr reserves a loopback address for a process to listen on.
func (c *Cast) Addr() (string, error) {
	port, err := c.group.Port()
	return fmt.Sprint("127.0.0.1:", port), err
}

// Start starts processes, and prints their names.
func (c *Cast) Start(processes ...Process) error {
	c.stage.Printf("Processes  ")
	defer c.stage.Printf("\n")
	for _, p := range processes {
		if err := c.start(&p); err != nil {
			return err
		}
		c.processes = append(c.processes, &p)
		c.stage.Printf(" %s", p.Name)
	}
	return nil
}

func (c *Cast) start(p *Process) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	value, err := json.Marshal(p.Role)
	if err != nil {
		return err
	}
	p.child, err = c.group.Start(tether.Command{Path: self, Env: []string{roleVariable + "=" + string(value)}})
	return err
}

// Check returns the name of a doomed process that has just died, if any. Any other death is an error.
func (c *Cast) Check() (died string, err error) {
	for _, p := range c.processes {
		switch code, exited := p.child.Exited(); {
		case !exited:
		case !p.Doomed || code != -1:
			output := p.child.Output()
			return "", fmt.Errorf("%s ended with status %d:\n%s", p.Name, code, output[max(0, len(output)-2000):])
		case p.kills == 0:
			p.kills++
			died = p.Name
		}
	}
	return died, nil
}

// KillAtRandom sends SIGKILL to a process about once a second and starts it again, until ctx ends. Each round takes
// every process once, in a random order.
func (c *Cast) KillAtRandom(ctx context.Context, random *rand.Rand) error {
	for {
		for _, i := range random.Perm(len(c.processes)) {
			p := c.processes[i]
			if p.Spared {
				continue
			}
			if !retry.Sleep(ctx, UpTo(random, 1500*time.Millisecond)) {
				return nil
			}
			if _, err := c.Check(); err != nil {
				return err
			}
			if _, err := p.child.Stop(context.WithoutCancel(ctx), tether.Kill); err != nil {
				return err
			}
			p.kills++
			retry.Sleep(ctx, UpTo(random, 500*time.Millisecond))
			if err := c.start(p); err != nil {
				return err
			}
		}
	}
}

// Watch reports the death of each doomed process when it comes, until ctx ends.
func (c *Cast) Watch(ctx context.Context, died func(name string)) error {
	for retry.Sleep(ctx, 20*time.Millisecond) {
		if name, err := c.Check(); err != nil {
			return err
		} else if name != "" {
			died(name)
		}
	}
	return nil
}

// Kills counts the kills of each service.
func (c *Cast) Kills() map[string]int {
	kills := map[string]int{}
	for _, p := range c.processes {
		if p.kills > 0 {
			kills[p.Service] += p.kills
		}
	}
	return kills
}

// Await is [Await], cut short by a process that dies unplanned.
func (c *Cast) Await(ctx context.Context, what string, done func() (bool, error)) error {
	return Await(ctx, what, func() (bool, error) {
		if _, err := c.Check(); err != nil {
			return false, err
		}
		return done()
	})
}

// Await polls until done, for at most [Patience].
func Await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	if err := tether.Poll(ctx, done); err != nil {
		return fmt.Errorf("wait for %s: %w", what, err)
	}
	return nil
}

// UpTo returns a random time below limit.
func UpTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}
