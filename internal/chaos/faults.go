package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/tether"
)

// A kind is a way to do harm.
type kind struct {
	name, family string
	// targets are what it can hit. A target suffers one fault at a time.
	targets []target
	// A fault lasts for between least and most seconds. Its target is then left alone for rest more.
	least, most, rest int
	// inject does the harm, and heals it.
	inject func(context.Context, *system, fault) error
}

// A target is a process, a process's link to the database, or a server.
type target struct {
	name string
	link bool
}

// errMissed means that a fault had no effect, and does not count.
var errMissed = errors.New("missed")

var cut = kind{"connections cut", "link", links, 0, 0, 1, breakLink((*testharness.Proxy).Cut)}

var (
	links  = targetsOf(true, writerTrade, relayTrade, consumerTrade)
	kafkas = []target{{name: "kafka"}}

	producerDatabase = target{name: "producer-postgres"}
	consumerDatabase = target{name: "consumer-postgres"}
	databases        = []target{producerDatabase, consumerDatabase}
)

// spares stand for their groups too: a fault on a group keeps its spare from joining.
func spares() (targets []target) {
	for i := range groups {
		targets = append(targets, target{name: processName(consumerTrade, replicas[consumerTrade]+i)})
	}
	return targets
}

func kinds() []kind {
	all := []kind{
		cut,
		{"connections refused", "link", links, 1, 8, 1, breakLink((*testharness.Proxy).Refuse)},
		{"connections silent", "link", links, 7, 14, 1, breakLink((*testharness.Proxy).Silence)},
		{"connections silent, new ones too", "link", links, 7, 12, 1, breakLink((*testharness.Proxy).Hang)},
		{"commit reply lost", "link", targetsOf(true, writerTrade, consumerTrade), 10, 10, 1, loseCommitReply},
		{"broker killed", "kafka", kafkas, 0, 5, 14, restartBrokers(1, (*testharness.Broker).Kill)},
		{"broker restarted", "kafka", kafkas, 0, 2, 14, restartBrokers(1, (*testharness.Broker).Stop)},
		{"brokers restarted in turn", "kafka", kafkas, 0, 0, 34, restartBrokers(brokers, (*testharness.Broker).Stop)},
		{"broker frozen", "kafka", kafkas, 6, 13, 5, freezeBroker},
		{"topic grown", "kafka", kafkas, 0, 0, 2, growTopic},
		{"postgres crashed", "postgres", databases, 0, 2, 20, crashPostgres},
		{"postgres backend crashed", "postgres", databases, 0, 0, 20, crashBackend},
		{"group rebalanced", "group", spares(), 1, 4, 10, rebalance},
	}
	for _, t := range []trade{writerTrade, relayTrade, consumerTrade} {
		family, targets := string(t), targetsOf(false, t)
		all = append(all,
			kind{family + " killed", family, targets, 0, 3, 2, signalled(kill)},
			kind{family + " terminated", family, targets, 0, 3, 6, signalled(terminate)})
		// Past a relay's lease of 5 s, or a consumer's session of 10 s.
		least := map[trade]int{writerTrade: 6, relayTrade: 7, consumerTrade: 12}[t]
		all = append(all, kind{family + " frozen", family, targets, least, least + 4, 1, signalled(freeze)})
	}
	return append(all, mistakes()...)
}

func targetsOf(link bool, trades ...trade) (targets []target) {
	for _, t := range trades {
		for i := range replicas[t] {
			targets = append(targets, target{processName(t, i), link})
		}
	}
	return targets
}

// signalled harms a process, and keeps it from being replaced until the fault is over.
func signalled(harm func(context.Context, *process) error) func(context.Context, *system, fault) error {
	return func(ctx context.Context, s *system, f fault) error {
		p := s.processes[f.target.name]
		return p.once(ctx, startedMark, func() error {
			if err := harm(ctx, p); err != nil {
				return err
			}
			if retry.Sleep(ctx, f.lasts); p.child != nil {
				return p.child.Thaw()
			}
			return nil
		})
	}
}

func kill(ctx context.Context, p *process) error      { return errors.Join(p.child.Kill(ctx), p.bury()) }
func terminate(ctx context.Context, p *process) error { return p.terminate(ctx) }
func freeze(_ context.Context, p *process) error      { return p.child.Freeze() }

func breakLink(harm func(*testharness.Proxy)) func(context.Context, *system, fault) error {
	return func(ctx context.Context, s *system, f fault) error {
		p := s.processes[f.target.name]
		harm(p.proxy)
		retry.Sleep(ctx, f.lasts)
		p.proxy.Restore()
		// Relays and consumers must get over connections that stay silent. A writer's locks are not inorder's to free.
		if p.role.Trade == writerTrade {
			p.proxy.Cut()
		}
		return nil
	}
}

func loseCommitReply(ctx context.Context, s *system, f fault) error {
	ctx, cancel := context.WithTimeoutCause(ctx, f.lasts, errMissed)
	defer cancel()
	proxy := s.processes[f.target.name].proxy
	before := proxy.LostCommitReplies()
	proxy.LoseNextCommitReply()
	return tether.Poll(ctx, func() (bool, error) { return proxy.LostCommitReplies() > before, nil })
}

// rebalance has a spare consumer join its group, take over some work, and leave.
func rebalance(ctx context.Context, s *system, f fault) error {
	p := s.processes[f.target.name]
	p.want(true)
	joining, cancel := context.WithTimeoutCause(ctx, 15*time.Second, errMissed)
	defer cancel()
	joined := p.once(joining, applyingMark, func() error {
		retry.Sleep(ctx, f.lasts)
		return nil
	})
	if err := p.dismiss(ctx); err != nil {
		return err
	}
	return joined
}

// restartBrokers does not wait for one broker to catch up before it stops the next, so that some partitions
// have too few replicas.
func restartBrokers(n int, stop func(*testharness.Broker, context.Context) error) func(context.Context, *system, fault) error {
	return func(ctx context.Context, s *system, f fault) error {
		for i := range n {
			id := (f.pick + i) % brokers
			if err := errors.Join(stop(s.kafka.Broker(id), ctx), s.keepBrokerLog(id)); err != nil {
				return err
			}
			retry.Sleep(ctx, f.lasts)
			if err := s.kafka.Broker(id).Start(ctx); err != nil {
				return fmt.Errorf("start broker %d: %w", id, err)
			}
		}
		return nil
	}
}

func freezeBroker(ctx context.Context, s *system, f fault) error {
	broker := s.kafka.Broker(f.pick % brokers)
	err := broker.Freeze()
	retry.Sleep(ctx, f.lasts)
	return errors.Join(err, broker.Thaw())
}

func growTopic(ctx context.Context, s *system, f fault) error {
	topic := topics[f.pick%len(topics)]
	s.grown[topic]++
	return s.kafka.GrowTopic(ctx, topic, firstPartitions+s.grown[topic])
}

func (s *system) databaseOf(f fault) *database {
	if f.target == consumerDatabase {
		return s.consumerDB
	}
	return s.producerDB
}

func crashPostgres(ctx context.Context, s *system, f fault) error {
	db := s.databaseOf(f)
	if err := errors.Join(db.Kill(ctx), s.logs.keep(db.name, db.Log())); err != nil {
		return err
	}
	retry.Sleep(ctx, f.lasts)
	return db.Start(ctx)
}

func crashBackend(ctx context.Context, s *system, f fault) error {
	return s.databaseOf(f).CrashBackend(ctx)
}
