package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/brokerlist"
	"github.com/inorder/inorder/internal/localpg"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/wal"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/migrations"
)

const (
	partitions = 6
	// connectTimeout is how long a server of the user's has to answer at the start.
	connectTimeout = 15 * time.Second
	// cleanUpTimeout bounds each step of the clean-up.
	cleanUpTimeout = 30 * time.Second
	// patience is how long the demo waits while nothing moves.
	patience = 2 * time.Minute
)

// A stage is the servers that one run uses, and all that the run has put on them.
type stage struct {
	out io.Writer
	// name starts the name of every schema, topic and consumer group of the run.
	name        string
	databaseURL string
	kafka       *testharness.Cluster
	admin       *kadm.Client
	cleanUps    []func(context.Context) error
}

func newStage(out io.Writer) *stage {
	return &stage{out: out, name: "inorder_demo_" + strings.ToLower(rand.Text()[:10])}
}

func (s *stage) printf(format string, args ...any) { fmt.Fprintf(s.out, format, args...) }

// open starts the servers that the user has not named. Call close even if it fails.
func (s *stage) open(ctx context.Context, opts options) error {
	s.databaseURL = opts.databaseURL
	if s.databaseURL != "" {
		s.printf("PostgreSQL  DATABASE_URL, in schemas %s*\n", s.name)
	} else {
		s.printf("PostgreSQL  private, on loopback (set DATABASE_URL to use your own)\n")
		server, err := localpg.Start(ctx, localpg.Options{Settings: map[string]string{"wal_level": "logical"}})
		if err != nil {
			return err
		}
		s.closeLater(server)
		s.databaseURL = server.URL()
	}
	if err := s.openKafka(ctx, opts); err != nil {
		return err
	}
	s.closeLater(s.kafka)

	client, err := kgo.NewClient(kgo.SeedBrokers(s.kafka.Brokers()...), kgo.MetadataMinAge(20*time.Millisecond))
	if err != nil {
		return err
	}
	s.admin = kadm.NewClient(client)
	s.later(func(context.Context) error { client.Close(); return nil })
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("reach Kafka at %s: %w", strings.Join(s.kafka.Brokers(), ", "), err)
	}
	return nil
}

func (s *stage) openKafka(ctx context.Context, opts options) (err error) {
	switch {
	case opts.realKafka:
		s.printf("Kafka       Apache Kafka, private, on loopback\n")
		s.kafka, err = testharness.StartRealKafka(ctx, testharness.KafkaOptions{})
	case opts.brokers == "":
		s.printf("Kafka       kfake, on loopback (set KAFKA_BROKERS to use your own, or pass -real-kafka)\n")
		s.kafka, err = testharness.StartFakeKafka()
	default:
		s.printf("Kafka       KAFKA_BROKERS, in topics and groups %s.*\n", s.name)
		brokers := brokerlist.Split(opts.brokers)
		publisher, err := kafka.NewPublisher(kafka.Config{Brokers: brokers}) // It says what is wrong with an address.
		if err != nil {
			return fmt.Errorf("KAFKA_BROKERS: %w", err)
		}
		s.kafka = testharness.ClusterAt(brokers...)
		return publisher.Close()
	}
	return err
}

// createSchema makes a schema with inorder's tables and the given ones, and returns a pool that works in it.
func (s *stage) createSchema(ctx context.Context, schema, tables string) (*pgxpool.Pool, error) {
	config, err := poolConfig(s.databaseURL, schema, 4)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	s.later(func(context.Context) error { pool.Close(); return nil })

	// A pooler that dropped the setting would put our tables among the user's.
	var path string
	if err := pool.QueryRow(ctx, `SHOW search_path`).Scan(&path); err != nil {
		return nil, fmt.Errorf("reach PostgreSQL: %w", err)
	} else if path != schema {
		return nil, errors.New("DATABASE_URL leads to a pooler that ignores search_path; connect to PostgreSQL directly")
	}
	s.later(func(ctx context.Context) error {
		publication := wal.Name(pg.Schema(schema)) // The WAL source's, which would outlive its table.
		if _, err := pool.Exec(ctx, `DROP SCHEMA IF EXISTS `+schema+` CASCADE; DROP PUBLICATION IF EXISTS `+publication); err != nil {
			return fmt.Errorf("drop schema %s: %w", schema, err)
		}
		return nil
	})
	// Once begun, this must end before the clean-up does, or the schema could appear after it.
	if err := migrations.Up(context.WithoutCancel(ctx), pool, schema); err != nil {
		return nil, err
	}
	_, err = pool.Exec(ctx, tables)
	return pool, err
}

func poolConfig(url, schema string, connections int32) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("DATABASE_URL: %w", err)
	}
	config.MinConns, config.MinIdleConns, config.MaxConns = 0, 0, connections
	config.ConnConfig.ConnectTimeout = connectTimeout
	config.ConnConfig.RuntimeParams["search_path"] = schema
	return config, nil
}

func (s *stage) createTopic(ctx context.Context, topic string) error {
	s.later(func(ctx context.Context) error { return s.deleteTopic(ctx, topic) })
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout) // As for a schema.
	defer cancel()
	if err := s.kafka.CreateTopic(ctx, topic, partitions, nil); err != nil {
		return fmt.Errorf("create topic %s: %w", topic, err)
	}
	return nil
}

func (s *stage) later(cleanUp func(context.Context) error) { s.cleanUps = append(s.cleanUps, cleanUp) }

func (s *stage) closeLater(c io.Closer) { s.later(func(context.Context) error { return c.Close() }) }

// close removes all that the run made, last first.
func (s *stage) close() (err error) {
	for _, cleanUp := range slices.Backward(s.cleanUps) {
		ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
		err = errors.Join(err, cleanUp(ctx))
		cancel()
	}
	return err
}
