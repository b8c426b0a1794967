package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/testharness/tether"
)

// mistakes are the kinds of fault that people cause.
func mistakes() []kind {
	var deployments []target
	for _, g := range groups {
		deployments = append(deployments, target{name: g.name})
	}
	return []kind{
		{"consumers rolled back, and deployed again", "deploy", deployments, 2, 6, 10, rollBack(consumerTrade)},
		{"relays rolled back, and deployed again", "deploy", []target{{name: "relays"}}, 2, 6, 10, rollBack(relayTrade)},
		{"consumers' database restored", "restore", []target{consumerDatabase}, 3, 8, 20, restoreConsumerDatabase},
		{"group's offsets moved", "offsets", spares(), 1, 4, 10, whileAway(moveOffsets)},
		{"records expired while a group was away", "records", spares(), 1, 4, 10, whileAway(expireRecords)},
		{"topic truncated", "records", []target{{name: "topics"}}, 0, 0, 5, truncateTopic},
		{"quota set", "quota", []target{{name: "quotas"}}, 4, 10, 10, setQuota},
		{"verified and repaired under load", "verify", []target{{name: "operator"}}, 0, 0, 20, repairUnderLoad},
	}
}

// membersOf returns a group's replicas, but for its spare.
func (s *system) membersOf(group int) (members []*process) {
	for i := group; i < replicas[consumerTrade]; i += len(groups) {
		members = append(members, s.processes[processName(consumerTrade, i)])
	}
	return members
}

// rollBack replaces the relays, or a group's replicas, one by one with the older
// release, and later with the newer.
func rollBack(t trade) func(context.Context, *system, fault) error {
	return func(ctx context.Context, s *system, f fault) error {
		var all []*process
		for _, each := range targetsOf(false, t) {
			if p := s.processes[each.name]; t == relayTrade || p.role.group().name == f.target.name {
				all = append(all, p)
			}
		}
		for _, older := range []bool{true, false} {
			for _, p := range all {
				if err := p.deploy(ctx, older); err != nil {
					return err
				}
			}
			if older {
				retry.Sleep(ctx, f.lasts)
			}
		}
		return nil
	}
}

// restoreConsumerDatabase takes a backup, lets consumers work on, and then replaces their server with the backup.
func restoreConsumerDatabase(ctx context.Context, s *system, f fault) error {
	db := s.consumerDB
	backup, err := db.StartStandby(ctx)
	if err != nil {
		return err
	}
	if err = backup.Lag(ctx); err == nil {
		err = s.awaitMoreEffects(ctx)
	}
	if err != nil {
		return errors.Join(err, backup.Close())
	}
	retry.Sleep(ctx, f.lasts)
	lost := db.Server
	db.Server = backup.Server
	err = errors.Join(lost.Kill(ctx), s.logs.keep(db.name, lost.Log()), lost.Close(), backup.Promote(ctx))
	db.proxy.SwitchTo(db.Addr())
	for _, p := range s.processes {
		if p.role.Trade == consumerTrade {
			p.proxy.SwitchTo(db.Addr())
		}
	}
	return err
}

func (s *system) awaitMoreEffects(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errMissed)
	defer cancel()
	const newest = `SELECT coalesce(max(seq), 0) FROM effects`
	var before, now int64
	if err := persist(ctx, func(ctx context.Context) error { return s.consumerDB.pool.QueryRow(ctx, newest).Scan(&before) }); err != nil {
		return context.Cause(ctx)
	}
	return tether.Poll(ctx, func() (bool, error) {
		return s.consumerDB.pool.QueryRow(ctx, newest).Scan(&now) == nil && now > before, nil
	})
}

// whileAway stops all of a group's replicas, lets records pile up, and does the harm before they return.
func whileAway(harm func(context.Context, *system, group, fault) error) func(context.Context, *system, fault) error {
	return func(ctx context.Context, s *system, f fault) error {
		spare := s.processes[f.target.name].role
		var stop func(members []*process) error
		stop = func(members []*process) error {
			if len(members) == 0 {
				retry.Sleep(ctx, f.lasts)
				return persist(ctx, func(ctx context.Context) error { return harm(ctx, s, spare.group(), f) })
			}
			return members[0].once(ctx, startedMark, func() error {
				if err := members[0].terminate(ctx); err != nil {
					return err
				}
				return stop(members[1:])
			})
		}
		return stop(s.membersOf(spare.Index % len(groups)))
	}
}

// moveOffsets resets a group to the latest records or the earliest, as kafka-consumer-groups does.
func moveOffsets(ctx context.Context, s *system, g group, f fault) error {
	list := s.brokers.ListEndOffsets
	if f.pick%3 == 0 {
		list = s.brokers.ListStartOffsets
	}
	offsets, err := list(ctx, g.topics...)
	if err := errors.Join(err, offsets.Error()); err != nil {
		return err
	}
	return s.brokers.CommitAllOffsets(ctx, g.name, offsets.Offsets())
}

// expireRecords moves the start of a topic as its retention would, but at a known moment.
func expireRecords(ctx context.Context, s *system, g group, f fault) error {
	return s.deleteRecords(ctx, g.topics[f.pick%len(g.topics)])
}

func truncateTopic(ctx context.Context, s *system, f fault) error {
	return persist(ctx, func(ctx context.Context) error { return s.deleteRecords(ctx, topics[f.pick%len(topics)]) })
}

// deleteRecords deletes all of a topic's records, once the audit has a copy.
func (s *system) deleteRecords(ctx context.Context, topic string) error {
	copied, err := s.records.read(ctx, s.kafka, topic)
	if err != nil {
		return err
	}
	s.deleted.Store(true)
	responses, err := s.brokers.DeleteRecords(ctx, copied)
	return errors.Join(err, responses.Error())
}

// setQuota holds relays or consumers to about half of the load's bytes.
func setQuota(ctx context.Context, s *system, f fault) error {
	const bytesPerRecord = 200
	quota := kadm.AlterClientQuotaOp{
		Key:   []string{"producer_byte_rate", "consumer_byte_rate"}[f.pick%2],
		Value: float64(max(10_000, s.opts.Events*bytesPerRecord/int(s.length.Seconds())/brokers/2)),
	}
	alter := func(ctx context.Context) error {
		entity := kadm.ClientQuotaEntity{{Type: "client-id", Name: new("inorder")}}
		altered, err := s.brokers.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{Entity: entity, Ops: []kadm.AlterClientQuotaOp{quota}}})
		if err != nil {
			return err
		}
		return altered[0].Err
	}
	if err := persist(ctx, alter); err != nil {
		return err
	}
	retry.Sleep(ctx, f.lasts)
	quota.Remove = true
	return persist(ctx, alter)
}

// repairUnderLoad must not take events that are on their way for lost.
func repairUnderLoad(ctx context.Context, s *system, f fault) error {
	g := groups[f.pick%len(groups)]
	verified, err := s.verify(ctx, g, true)
	if found := verified.Amiss + verified.Versions[admin.Repaired]; err == nil && found > 0 && !s.deleted.Load() {
		return fmt.Errorf("verify found %v at %s, though no record was deleted", verified.Versions, g.name)
	}
	return err
}
