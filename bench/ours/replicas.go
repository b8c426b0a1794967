package ours

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/internal/testharness/tether"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
)

// RelayCommand runs a replica in a child process.
type RelayCommand struct {
	DatabaseURL string `env:"DATABASE_URL"`
	Brokers     []string
	Limits
}

// Limits hold a replica back. The zero value leaves it as it is by default.
type Limits struct {
	MaxInFlight int
	// Distance is added to each request to the broker, and so to each ack.
	Distance time.Duration
}

// Run publishes until ctx ends.
func (c RelayCommand) Run(ctx context.Context) error {
	to := kafka.Config{Brokers: c.Brokers}
	if c.Distance > 0 {
		to.Options = []kgo.Opt{kgo.Dialer(rig.Distance(c.Distance).Dial)}
	}
	return runRelay(ctx, c.DatabaseURL, to, relay.Config{MaxInFlight: c.MaxInFlight}, unwatched)
}

// Replicas is n relay processes, which are ready once they share the shards evenly.
func Replicas(n int, limits Limits) rig.Relay {
	return rig.Relay{Table: table, Ordered: true, Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics) rig.Running {
		running := rig.Running{Stored: stored(db), Ready: func() bool { return sharedEvenly(db, n) }}
		for range n {
			running.Processes = append(running.Processes, r.Spawn([]string{"DATABASE_URL=" + db.URL},
				"relay", "--brokers", strings.Join(topics.Brokers, ","),
				"--max-in-flight", strconv.Itoa(limits.MaxInFlight), "--distance", limits.Distance.String()))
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
