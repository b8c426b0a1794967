package ours

import (
	"context"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
)

func runRelay(ctx context.Context, url string, to kafka.Config, config relay.Config, created func(*relay.Relay)) error {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	to.Logger = rig.Logger
	publisher, err := kafka.NewPublisher(to)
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
		stop := r.Go(func(ctx context.Context) error {
			return runRelay(ctx, db.URL, kafka.Config{Brokers: topics.Brokers}, config, replica.Store)
		})
		running := rig.Running{Stop: stop, Stored: stored(db), StoresOnStop: true}
		if woken {
			r.Await("the relay", func() bool { return replica.Load() != nil })
			running.Wake = replica.Load().Wake
		}
		return running
	}}
}
