package main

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

const relays = 3

// A cast is the demo's child processes. They end with this process, however it ends.
type cast struct {
	group  *tether.Group
	actors []*actor
}

type actor struct {
	role
	process *tether.Process
	kills   int
}

// roles returns the processes to run. Under chaos, engines and participants have replicas too.
func roles(common role, opts options) (all []role) {
	add := func(service string, replicas int) {
		for replica := range replicas {
			common.Service, common.Replica = service, replica+1
			all = append(all, common)
		}
	}
	replicas := 1
	if opts.chaos {
		replicas = 2
	}
	add("relay", relays)
	add("orders", replicas)
	add("warehouse", replicas)
	add("fraud-desk", 1)
	add("books", 1)
	add("provider", 1)
	if !opts.chaos {
		all[1].DieFrom = orderID(opts.orders / 2)
	}
	return all
}

func (c *cast) start(a *actor) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	value, err := json.Marshal(a.role)
	if err != nil {
		return err
	}
	a.process, err = c.group.Start(tether.Command{Path: self, Env: []string{roleVariable + "=" + string(value)}})
	return err
}

// check returns the relay that has just been killed as planned, if any. Any other death is an error.
func (c *cast) check() (killed *actor, err error) {
	for _, a := range c.actors {
		switch code, exited := a.process.Exited(); {
		case !exited:
		case a.DieFrom == "" || code != -1:
			output := a.process.Output()
			return nil, fmt.Errorf("%s ended with status %d:\n%s", a, code, output[max(0, len(output)-2000):])
		case a.kills == 0:
			a.kills++
			killed = a
		}
	}
	return killed, nil
}

// killAtRandom sends SIGKILL to a process about once a second and starts it again, until ctx ends. Each round takes
// every process once, in a random order. The payment provider is somebody else's, and is spared.
func (c *cast) killAtRandom(ctx context.Context, random *rand.Rand) error {
	for {
		for _, i := range random.Perm(len(c.actors)) {
			a := c.actors[i]
			if a.Service == "provider" {
				continue
			}
			if !retry.Sleep(ctx, upTo(random, 1500*time.Millisecond)) {
				return nil
			}
			if _, err := c.check(); err != nil {
				return err
			}
			if _, err := a.process.Stop(context.WithoutCancel(ctx), tether.Kill); err != nil {
				return err
			}
			a.kills++
			retry.Sleep(ctx, upTo(random, 500*time.Millisecond))
			if err := c.start(a); err != nil {
				return err
			}
		}
	}
}

// watch reports the planned kill when it comes, until ctx ends.
func (c *cast) watch(ctx context.Context, killed func(*actor)) error {
	for retry.Sleep(ctx, 20*time.Millisecond) {
		if a, err := c.check(); err != nil {
			return err
		} else if a != nil {
			killed(a)
		}
	}
	return nil
}

// kills counts the kills of each service.
func (c *cast) kills() map[string]int {
	kills := map[string]int{}
	for _, a := range c.actors {
		if a.kills > 0 {
			kills[a.Service] += a.kills
		}
	}
	return kills
}

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}
