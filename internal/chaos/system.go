package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/testharness"
)

const (
	brokers         = 3
	firstPartitions = 4
	// tick is how often the load's pace is set and read.
	tick = 100 * time.Millisecond
	// patience is how long anything may go without progress.
	patience = 2 * time.Minute
)

// replicas is how many processes of each trade run throughout. Consumers are dealt to the groups in turn, and
// each group has a spare, which comes and goes.
var replicas = map[trade]int{writerTrade: writers, relayTrade: 3, consumerTrade: 2 * len(groups)}

// A system is the servers and processes under test.
type system struct {
	opts   options
	logs   logs
	faults []fault
	length time.Duration // of the schedule

	producerDB, consumerDB *database
	startKafka             func(context.Context) (*testharness.Cluster, error)
	kafka                  *testharness.Cluster
	brokers                *kadm.Client
	processes              map[string]*process

	grown      map[string]int // partitions added, by topic
	records    recorder
	deleted    atomic.Bool // whether Kafka has deleted any record
	lacked     int         // effects that were missing before the last repair
	walStreams atomic.Int64
}

func newSystem(opts options, logs logs) *system {
	s := &system{
		opts: opts, logs: logs, processes: map[string]*process{}, grown: map[string]int{},
		producerDB: &database{name: producerDatabase.name}, consumerDB: &database{name: consumerDatabase.name},
		startKafka: func(ctx context.Context) (*testharness.Cluster, error) {
			// A short session lets a freeze of some seconds cost a broker its partitions.
			settings := map[string]string{"broker.session.timeout.ms": "4000"}
			return testharness.StartRealKafka(ctx, testharness.KafkaOptions{Brokers: brokers, Settings: settings})
		},
	}
	s.faults, s.length = schedule(opts.Seed, opts.Faults)
	return s
}

func (s *system) start(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*patience) // The first run downloads Kafka.
	defer cancel()
	var starting errgroup.Group
	starting.Go(func() error { return s.producerDB.start(ctx) })
	starting.Go(func() error { return s.consumerDB.start(ctx) })
	starting.Go(func() (err error) {
		if s.kafka, err = s.startKafka(ctx); err != nil {
			return err
		}
		client, err := kgo.NewClient(kgo.SeedBrokers(s.kafka.Brokers()...))
		if err != nil {
			return err
		}
		s.brokers = kadm.NewClient(client)
		return createTopics(ctx, s.kafka)
	})
	if err := starting.Wait(); err != nil {
		return err
	}
	if s.opts.Without == "types" {
		if _, err := s.consumerDB.pool.Exec(ctx, forgetTypesSQL); err != nil {
			return err
		}
	}

	for t, n := range replicas {
		db, spares := s.producerDB, 0
		if t == consumerTrade {
			db, spares = s.consumerDB, len(groups)
		}
		for i := range n + spares {
			p := &process{name: processName(t, i), system: s, wanted: i < n}
			if p.proxy, err = testharness.StartProxy(db.Addr()); err != nil {
				return err
			}
			p.role = role{Trade: t, Index: i, Options: s.opts, URL: db.URLVia(p.proxy.Addr()), Brokers: s.kafka.Brokers()}
			// The run begins amid the deploy that adds a handler.
			p.older = t == consumerTrade && i < len(groups)
			s.processes[p.name] = p
		}
	}
	return nil
}

// forgetTypesSQL leaves each replica to go by its own handlers.
const forgetTypesSQL = `
	CREATE OR REPLACE FUNCTION inorder.is_owed(consumer text, aggregate_type text, event_type text) RETURNS boolean
	LANGUAGE sql RETURN false`

// supervised keeps the processes running while do runs, and leaves none behind.
func (s *system) supervised(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	running, ctx := errgroup.WithContext(ctx)
	for _, p := range s.processes {
		running.Go(func() error { return p.supervise(ctx) })
	}
	running.Go(func() error {
		defer cancel()
		return do(ctx)
	})
	err := running.Wait()
	for _, p := range s.processes {
		err = errors.Join(err, p.bury())
	}
	return err
}

func (s *system) close() (err error) {
	for _, p := range s.processes {
		err = errors.Join(err, p.proxy.Close())
	}
	err = errors.Join(err, s.producerDB.close(s.logs), s.consumerDB.close(s.logs))
	if s.brokers != nil {
		s.brokers.Close()
	}
	if s.kafka != nil {
		for id := 0; id < brokers && s.kafka.Fake == nil; id++ {
			err = errors.Join(err, s.keepBrokerLog(id))
		}
		err = errors.Join(err, s.kafka.Close())
	}
	return err
}

func (s *system) keepBrokerLog(id int) error {
	return s.logs.keep(fmt.Sprint("broker-", id), s.kafka.Broker(id).Log())
}

// logs is a folder with a file for each server and process.
type logs string

func (l logs) keep(name, text string) error {
	file, err := os.OpenFile(filepath.Join(string(l), name+".log"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
