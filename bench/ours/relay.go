package ours

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/internal/testharness/tether"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
)

func runRelay(ctx context.Context, url string, brokers []string, config relay.Config, created func(*relay.Relay)) error {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	publisher, err := kafka.NewPublisher(kafka.Config{Brokers: brokers, Logger: rig.Logger})
	if err != nil {
		return err
	}
	defer publisher.Close()
	config.Logger = rig.Logger
	replica, err := relay.New(pool, publisher, config)
	if err != nil {
		return err
	}
	created(replica)
	return replica.Run(ctx)
}

func unwatched(*relay.Relay) {}

// stored compares the cursors with the number of events published.
func stored(db *rig.DB) func(int) bool {
	return func(events int) bool {
		return rig.Value[int](db, `SELECT coalesce(sum(next_version - 1), 0)::bigint FROM inorder.cursors`) == events
	}
}

// Relay is one replica in this process, like its peers written in Go.
func Relay(config relay.Config) rig.Relay { return inProcess(config, false) }

// WokenRelay is a [Relay] that its writers wake after each commit.
func WokenRelay(config relay.Config) rig.Relay { return inProcess(config, true) }

func inProcess(config relay.Config, woken bool) rig.Relay {
	table := table
	table.Logical = config.Source == relay.WAL
	if config.Listen {
		table.Append += `, inorder.notify()`
	}
	return rig.Relay{Table: table, Ordered: true, Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics) rig.Running {
		var replica atomic.Pointer[relay.Relay]
		stop := r.Go(func(ctx context.Context) error { return runRelay(ctx, db.URL, topics.Brokers, config, replica.Store) })
		running := rig.Running{Stop: stop, Stored: stored(db), StoresOnStop: true}
		if woken {
			r.Await("the relay", func() bool { return replica.Load() != nil })
			running.Wake = replica.Load().Wake
		}
		return running
	}}
}

// RelayCommand runs a replica in a child process.
type RelayCommand struct {
	DatabaseURL string `env:"DATABASE_URL"`
	Brokers     []string
	MaxInFlight int
}

// Run publishes until ctx ends.
func (c RelayCommand) Run(ctx context.Context) error {
	return runRelay(ctx, c.DatabaseURL, c.Brokers, relay.Config{MaxInFlight: c.MaxInFlight}, unwatched)
}

// Replicas is n relay processes, which are ready once they share the shards
// evenly. A maxInFlight of zero is the default.
func Replicas(n, maxInFlight int) rig.Relay {
	return rig.Relay{Table: table, Ordered: true, Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics) rig.Running {
		running := rig.Running{Stored: stored(db), Ready: func() bool { return sharedEvenly(db, n) }}
		for range n {
			running.Processes = append(running.Processes, r.Spawn([]string{"DATABASE_URL=" + db.URL},
				"relay", "--brokers", strings.Join(topics.Brokers, ","), "--max-in-flight", strconv.Itoa(maxInFlight)))
		}
		running.Stop = func() {
			for _, process := range running.Processes {
				code := rig.Must(process.Stop(r.Ctx, tether.Terminate))
				fmt.Print(process.Output())
				rig.Expect(code <= 0, "a relay exited with code %d", code) // Below zero, it was killed on purpose.
			}
		}
		return running
	}}
}

func sharedEvenly(db *rig.DB, replicas int) bool {
	return rig.Value[bool](db, `
		SELECT count(*) = $1 AND count(owner) = $1 AND max(shards) - min(shards) <= 1
		FROM (SELECT r.id AS owner, count(*) AS shards FROM inorder.shards s LEFT JOIN inorder.relays r ON r.id = s.owner GROUP BY 1) o`, replicas)
}
