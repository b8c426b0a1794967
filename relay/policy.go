package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/publish"
)

// ErrPolicy means that a relay would send events elsewhere than the database's
// policy says: to another topic, or another cluster.
var ErrPolicy = errors.New("against the database's policy")

const (
	// clusterTimeout bounds a question for the cluster's id, and so what a broker that is down adds to the start.
	clusterTimeout = 3 * time.Second
	// An address can come to mean another cluster, so the question is repeated.
	clusterEvery, unknownClusterEvery = 10 * time.Second, 500 * time.Millisecond
)

// policy is the database's policy as this replica last read it, and the cluster
// that it finds itself on. Only the session's goroutine reads or states the policy,
// so a newer reading is never replaced by an older one.
type policy struct {
	inForce atomic.Pointer[store.Policy]
	// broker is nil if the publisher cannot name its cluster.
	broker  publish.Cluster
	cluster atomic.Pointer[clusterAnswer]
}

type clusterAnswer struct {
	id  string
	err error
}

// Check returns the [ErrPolicy] with which [Relay.Run] would refuse to start, for
// a program that must know before it starts anything else. It changes nothing.
func (r *Relay) Check(ctx context.Context) error {
	asked := policy{broker: r.policy.broker}
	if _, err := asked.check(ctx, pg.DB{Pool: r.users, Schema: pg.Schema(r.config.Schema)}, r.config); err != nil {
		return fmt.Errorf("relay: %w", err)
	}
	return nil
}

// check returns the config's wishes, and their conflict with the policy.
func (p *policy) check(ctx context.Context, db store.Runner, config Config) (store.Policy, error) {
	p.askCluster(ctx)
	wishes := store.Policy{
		EventRetention: config.Retention, Archive: config.Archive != nil, Topics: config.Topics,
		Cluster: p.cluster.Load().id, Outbox: strings.ToLower(rand.Text()[:16]),
	}
	var inForce store.Policy
	if err := db.Run(ctx, store.ReadPolicy(&inForce)); err != nil {
		return wishes, err
	}
	return wishes, conflict(wishes, inForce)
}

// start states the config's wishes, unless they conflict with the policy.
func (p *policy) start(ctx context.Context, db *store.Store, config Config) error {
	// A relay that is refused leaves no trace, unless another started at the same moment.
	wishes, err := p.check(ctx, db, config)
	if err != nil {
		return err
	}
	if err := p.state(ctx, db, wishes); err != nil {
		return err
	}
	return conflict(wishes, *p.inForce.Load())
}

func conflict(wishes, inForce store.Policy) error {
	for _, aggregateType := range slices.Sorted(maps.Keys(wishes.Topics)) {
		if ours, theirs := wishes.Topics[aggregateType], inForce.Topics[aggregateType]; theirs != "" && theirs != ours {
			return fmt.Errorf("%w: type %s goes to the topic %s, and this relay maps it to %s; to move it, run `inorder policy set --topic %[2]s=%[4]s`",
				ErrPolicy, aggregateType, theirs, ours)
		}
	}
	return otherCluster(wishes.Cluster, inForce.Cluster)
}

func otherCluster(ours, theirs string) error {
	if ours == "" || theirs == "" || ours == theirs {
		return nil
	}
	return fmt.Errorf("%w: events go to the Kafka cluster %s, and this relay's brokers are of %s; to move, run `inorder policy set --cluster=%[3]s`",
		ErrPolicy, theirs, ours)
}

func (p *policy) state(ctx context.Context, db *store.Store, wishes store.Policy) error {
	inForce, err := store.StatePolicy(ctx, db, wishes)
	if err == nil {
		p.inForce.Store(&inForce)
	}
	return err
}

// restate brings back what a failover or a restore may have erased of the policy.
func (p *policy) restate(ctx context.Context, db *store.Store, config Config) error {
	known := *p.inForce.Load()
	known.EventRetention, known.SagaRetention, known.Archive = config.Retention, 0, config.Archive != nil
	return p.state(ctx, db, known)
}

// follow takes a new reading, and names the cluster if the policy has none yet.
func (p *policy) follow(ctx context.Context, db *store.Store, read store.Policy) error {
	p.inForce.Store(&read)
	if id := p.cluster.Load().id; read.Cluster == "" && id != "" {
		return p.state(ctx, db, store.Policy{Cluster: id})
	}
	return nil
}

// fixTopics gives each of the rows' types that has no topic yet its own name.
// Were that only assumed, another replica could map the type and split its events.
func (p *policy) fixTopics(ctx context.Context, db *store.Store, rows []*store.Row) error {
	known, unknown := p.inForce.Load().Topics, map[string]string{}
	for _, row := range rows {
		if aggregateType := row.Aggregate.Type; known[aggregateType] == "" {
			unknown[aggregateType] = aggregateType
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	return p.state(ctx, db, store.Policy{Topics: unknown})
}

// askCluster keeps the last id if the brokers do not answer.
func (p *policy) askCluster(ctx context.Context) {
	var answer clusterAnswer
	if p.broker != nil {
		ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
		defer cancel()
		answer.id, answer.err = p.broker.ClusterID(ctx)
	}
	if last := p.cluster.Load(); answer.err == nil || last == nil || last.err != nil {
		p.cluster.Store(&answer)
	}
}

func (p *policy) watchCluster(ctx context.Context) {
	for p.broker != nil {
		pause := clusterEvery
		if p.cluster.Load().err != nil {
			pause = unknownClusterEvery
		}
		if !retry.Sleep(ctx, pause) {
			return
		}
		p.askCluster(ctx)
	}
}

// wrongCluster returns an [ErrPolicy] if the brokers are known to be of another cluster.
func (p *policy) wrongCluster() error {
	return otherCluster(p.cluster.Load().id, p.inForce.Load().Cluster)
}

var errClusterUnstated = errors.New("the cluster has yet to be recorded in the policy")

// forbidsSending returns why nothing may be sent now, or nil.
func (p *policy) forbidsSending() error {
	answer := p.cluster.Load()
	if answer.id != "" && p.inForce.Load().Cluster == "" {
		return errClusterUnstated
	}
	return cmp.Or(answer.err, p.wrongCluster())
}
