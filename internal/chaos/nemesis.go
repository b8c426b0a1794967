package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/testharness/tether"
)

// A nemesis injects the scheduled faults, and keeps them and the load in step whatever the machine's speed.
type nemesis struct {
	*system
	left      atomic.Int64 // the time.Duration of the schedule that is still to come
	committed atomic.Int64
	effects   atomic.Int64 // some of which rolled back

	mu       sync.Mutex
	injected map[string]int // by kind
}

func newNemesis(s *system) *nemesis { return &nemesis{system: s, injected: map[string]int{}} }

// run returns once every fault is healed.
func (n *nemesis) run(ctx context.Context) error {
	faults, length := n.faults, n.length
	n.left.Store(int64(length))
	if err := n.awaitDeploy(ctx); err != nil {
		return err
	}
	pacing, stopPacing := context.WithCancel(ctx)
	var pacer sync.WaitGroup
	pacer.Go(func() { n.pace(pacing) })
	defer pacer.Wait()
	defer stopPacing()

	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error {
		if err := n.awaitWork(ctx); err != nil {
			return err
		}
		var now time.Duration
		healed := map[target]chan struct{}{}
		for i, f := range faults {
			retry.Sleep(ctx, f.at-now)
			now = f.at
			n.left.Store(int64(length - now))
			if earlier := healed[f.target]; earlier != nil {
				<-earlier
			}
			// The schedule waits for writers that are more than a tenth of the run behind it.
			if err := n.awaitCommitted(ctx, (float64(now)/float64(length)-0.1)*float64(n.opts.Events)); err != nil {
				return err
			}
			line := fmt.Sprintf("fault %d, at %d events and about %d effects: %s", i+1, n.committed.Load(), n.effects.Load(), f)
			log.Print(line)
			if err := n.logs.keep("faults", time.Now().Format("15:04:05.000 ")+line+"\n"); err != nil {
				return err
			}
			done := make(chan struct{})
			healed[f.target] = done
			running.Go(func() error {
				defer close(done)
				if err := n.inject(ctx, f); err != nil {
					return fmt.Errorf("%s: %w", line, err)
				}
				return nil
			})
		}
		return nil
	})
	return running.Wait()
}

func (n *nemesis) inject(ctx context.Context, f fault) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	err := f.kind.inject(ctx, n.system, f)
	if errors.Is(err, errMissed) {
		log.Printf("%s had no effect; cutting a writer's connections instead", f)
		return n.inject(ctx, fault{kind: cut, target: links[0]})
	}
	if err == nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.injected[f.kind.name]++
	}
	return err
}

// awaitDeploy holds the writers back until each group has had the newer release, as
// a producer waits before it sends a new type of event.
func (n *nemesis) awaitDeploy(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the newer consumers did not start"))
	defer cancel()
	return tether.Poll(ctx, func() (started bool, err error) {
		err = n.consumerDB.pool.QueryRow(ctx, `SELECT count(DISTINCT consumer) = $1 FROM inorder.consumer_types WHERE event_type = $2`,
			len(groups), eventType(payments, noted)).Scan(&started)
		return started, err
	})
}

// awaitWork waits for the first effect, so that the first fault has something to break.
func (n *nemesis) awaitWork(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("no event reached a consumer"))
	defer cancel()
	return tether.Poll(ctx, func() (found bool, err error) {
		err = n.consumerDB.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM effects)`).Scan(&found)
		return found, err
	})
}

func (n *nemesis) awaitCommitted(ctx context.Context, events float64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the writers are stuck"))
	defer cancel()
	err := tether.Poll(ctx, func() (bool, error) { return float64(n.committed.Load()) >= events, nil })
	return errors.Join(err, ctx.Err())
}

// pace spreads the events that are left over the schedule that is left. When faults take longer than planned, the
// load therefore thins out, but does not end.
func (n *nemesis) pace(ctx context.Context) {
	const healing = 6 * time.Second
	allowed := 0.0
	for last := time.Now(); retry.Sleep(ctx, tick); {
		now := time.Now()
		allowed += (1 - allowed) * float64(min(now.Sub(last), time.Second)) / float64(n.left.Load()+int64(healing))
		last = now
		// An error means that the database is down, on purpose.
		var count int64
		const setPace = `UPDATE pace SET allowed = $1 RETURNING (SELECT coalesce(sum(events), 0) FROM progress)`
		if n.producerDB.pool.QueryRow(ctx, setPace, allowed).Scan(&count) == nil {
			n.committed.Store(count)
		}
		if n.consumerDB.pool.QueryRow(ctx, `SELECT last_value FROM effects_seq_seq`).Scan(&count) == nil {
			n.effects.Store(count)
		}
	}
}
