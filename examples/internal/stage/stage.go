// Package stage is what the demos share that is not worth copying: it starts servers and child processes, kills
// the processes, prints reports, and removes all that a run made.
package stage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/brokerlist"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/internal/wal"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/migrations"
)

const (
	partitions = 6
	// ConnectTimeout is how long a server of the user's has to answer at the start.
	ConnectTimeout = 15 * time.Second
	// cleanUpTimeout bounds each step of the clean-up.
	cleanUpTimeout = 30 * time.Second
	// Patience is how long the demo waits while nothing moves.
	Patience = 2 * time.Minute
)

// Main runs a demo's command until it is interrupted, and exits with status 1 on an error.
func Main(name string, run func(context.Context) error) {
	signal.Ignore(syscall.SIGPIPE) // A closed pager must not prevent the clean-up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// Servers names the user's own servers. The stage starts those that are left empty.
type Servers struct {
	DatabaseURL, Brokers string
	// RealKafka starts Apache Kafka, whatever Brokers says.
	RealKafka bool
}

// ServersFromEnv reads DATABASE_URL and KAFKA_BROKERS.
func ServersFromEnv() Servers {
	return Servers{DatabaseURL: strings.TrimSpace(os.Getenv("DATABASE_URL")), Brokers: strings.TrimSpace(os.Getenv("KAFKA_BROKERS"))}
}

// A Stage is the servers that one run uses, and all that the run has put on them.
type Stage struct {
	Out io.Writer
	// Name must start the name of every schema, topic and consumer group of the run.
	Name        string
	DatabaseURL string
	Kafka       *testharness.Cluster

	admin    *kadm.Client
	cleanUps []func(context.Context) error
}

// New returns a stage that is not yet open.
func New(out io.Writer) *Stage {
	return &Stage{Out: out, Name: "inorder_demo_" + strings.ToLower(rand.Text()[:10])}
}

// ErrClosingTime is the interrupt that ends a demo which stayed open after its audit. It is no failure.
var ErrClosingTime = errors.New("closing time")

// Run opens a stage, calls play, and closes the stage.
func Run(ctx context.Context, out io.Writer, servers Servers, play func(*Stage) error) error {
	s := New(out)
	err := s.Open(ctx, servers)
	if err == nil {
		err = play(s)
	}
	if errors.Is(err, ErrClosingTime) {
		err = nil
	} else if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	return errors.Join(err, s.Close())
}

// Printf writes to the run's output.
func (s *Stage) Printf(format string, args ...any) { fmt.Fprintf(s.Out, format, args...) }

// Open starts the servers that the user has not named. Call Close even if it fails.
func (s *Stage) Open(ctx context.Context, servers Servers) error {
	s.DatabaseURL = servers.DatabaseURL
	if s.DatabaseURL != "" {
		s.Printf("PostgreSQL  DATABASE_URL, in schemas %s*, or databases so named\n", s.Name)
	} else {
		s.Printf("PostgreSQL  private, on loopback (set DATABASE_URL to use your own)\n")
		server, err := localpg.Start(ctx, localpg.Options{Settings: map[string]string{"wal_level": "logical"}})
		if err != nil {
			return err
		}
		s.CloseLater(server)
		s.DatabaseURL = server.URL()
	}
	if err := s.openKafka(ctx, servers); err != nil {
		return err
	}
	s.CloseLater(s.Kafka)

	client, err := kgo.NewClient(kgo.SeedBrokers(s.Kafka.Brokers()...), kgo.MetadataMinAge(20*time.Millisecond))
	if err != nil {
		return err
	}
	s.admin = kadm.NewClient(client)
	s.Later(func(context.Context) error { client.Close(); return nil })
	ctx, cancel := context.WithTimeout(ctx, ConnectTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("reach Kafka at %s: %w", strings.Join(s.Kafka.Brokers(), ", "), err)
	}
	s.Later(s.deleteGroups)
	return nil
}

func (s *Stage) openKafka(ctx context.Context, servers Servers) (err error) {
	switch {
	case servers.RealKafka:
		s.Printf("Kafka       Apache Kafka, private, on loopback\n")
		s.Kafka, err = testharness.StartRealKafka(ctx, testharness.KafkaOptions{})
	case servers.Brokers == "":
		s.Printf("Kafka       kfake, on loopback (set KAFKA_BROKERS to use your own, or pass -real-kafka)\n")
		s.Kafka, err = testharness.StartFakeKafka()
	default:
		s.Printf("Kafka       KAFKA_BROKERS, in topics and groups %s*\n", s.Name)
		brokers := brokerlist.Split(servers.Brokers)
		publisher, err := kafka.NewPublisher(kafka.Config{Brokers: brokers}) // It says what is wrong with an address.
		if err != nil {
			return fmt.Errorf("KAFKA_BROKERS: %w", err)
		}
		s.Kafka = testharness.ClusterAt(brokers...)
		return publisher.Close()
	}
	return err
}

// CreateSchema makes a schema with inorder's tables and the given ones, and returns a pool that works in it.
func (s *Stage) CreateSchema(ctx context.Context, schema, tables string) (*pgxpool.Pool, error) {
	config, err := PoolConfig(s.DatabaseURL, schema, 4)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	s.Later(func(context.Context) error { pool.Close(); return nil })

	// A pooler that dropped the setting would put our tables among the user's.
	var path string
	if err := pool.QueryRow(ctx, `SHOW search_path`).Scan(&path); err != nil {
		return nil, fmt.Errorf("reach PostgreSQL: %w", err)
	} else if path != schema {
		return nil, errors.New("DATABASE_URL leads to a pooler that ignores search_path; connect to PostgreSQL directly")
	}
	s.Later(func(ctx context.Context) error {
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

// PoolConfig returns the settings of a pool that works in a schema.
func PoolConfig(url, schema string, connections int32) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("DATABASE_URL: %w", err)
	}
	config.MinConns, config.MinIdleConns, config.MaxConns = 0, 0, connections
	config.ConnConfig.ConnectTimeout = ConnectTimeout
	config.ConnConfig.RuntimeParams["search_path"] = schema
	return config, nil
}

// CreateTopic makes a topic, until the stage is closed.
func (s *Stage) CreateTopic(ctx context.Context, topic string) error {
	s.Later(func(ctx context.Context) error { return s.deleteTopic(ctx, topic) })
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout) // As for a schema.
	defer cancel()
	if err := s.Kafka.CreateTopic(ctx, topic, partitions, nil); err != nil {
		return fmt.Errorf("create topic %s: %w", topic, err)
	}
	return nil
}

// Later adds to what Close does.
func (s *Stage) Later(cleanUp func(context.Context) error) { s.cleanUps = append(s.cleanUps, cleanUp) }

// CloseLater has Close close c.
func (s *Stage) CloseLater(c io.Closer) { s.Later(func(context.Context) error { return c.Close() }) }

// Close removes all that the run made, last first.
func (s *Stage) Close() (err error) {
	for _, cleanUp := range slices.Backward(s.cleanUps) {
		ctx, cancel := context.WithTimeout(context.Background(), cleanUpTimeout)
		err = errors.Join(err, cleanUp(ctx))
		cancel()
	}
	return err
}
