package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/localpg"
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
	opts       options
	logs       logs
	postgres   *localpg.Server
	kafka      *testharness.Cluster
	pool       *pgxpool.Pool // through no proxy
	processes  map[string]*process
	grown      map[string]int // partitions added, by topic
	walStreams atomic.Int64
}

func (s *system) start(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*patience) // The first run downloads Kafka.
	defer cancel()
	var starting errgroup.Group
	starting.Go(func() error { return s.startPostgres(ctx) })
	starting.Go(func() (err error) {
		// A short session lets a freeze of some seconds cost a broker its partitions.
		settings := map[string]string{"broker.session.timeout.ms": "4000"}
		s.kafka, err = testharness.StartRealKafka(ctx, testharness.KafkaOptions{Brokers: brokers, Settings: settings})
		if err != nil {
			return err
		}
		return createTopics(ctx, s.kafka)
	})
	if err := starting.Wait(); err != nil {
		return err
	}

	s.processes, s.grown = map[string]*process{}, map[string]int{}
	for t, n := range replicas {
		spares := 0
		if t == consumerTrade {
			spares = len(groups)
		}
		for i := range n + spares {
			p := &process{name: processName(t, i), system: s, wanted: i < n}
			if p.proxy, err = testharness.StartProxy(s.postgres.Addr()); err != nil {
				return err
			}
			p.role = role{Trade: t, Index: i, Options: s.opts, URL: s.postgres.URLVia(p.proxy.Addr()), Brokers: s.kafka.Brokers()}
			s.processes[p.name] = p
		}
	}
	return nil
}

func (s *system) startPostgres(ctx context.Context) (err error) {
	// Slots and senders outlive their relays while a connection is silent.
	settings := map[string]string{"wal_level": "logical", "max_replication_slots": "30", "max_wal_senders": "30"}
	if s.postgres, err = localpg.Start(ctx, localpg.Options{Durable: true, Settings: settings}); err != nil {
		return err
	}
	if s.pool, err = pgxpool.New(ctx, s.postgres.URL()); err != nil {
		return err
	}
	return createTables(ctx, s.pool)
}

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
	if s.pool != nil {
		s.pool.Close()
	}
	if s.postgres != nil {
		err = errors.Join(err, s.keepPostgresLog(), s.postgres.Close())
	}
	if s.kafka != nil {
		for id := range brokers {
			err = errors.Join(err, s.keepBrokerLog(id))
		}
		err = errors.Join(err, s.kafka.Close())
	}
	return err
}

func (s *system) keepPostgresLog() error { return s.logs.keep("postgres", s.postgres.Log()) }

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
