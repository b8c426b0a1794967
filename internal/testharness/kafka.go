package testharness

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/inorder/inorder/internal/testharness/tether"
)

// A Cluster is a set of Kafka brokers, fake or real. Neither kind creates topics unasked.
type Cluster struct {
	// Fake is the kfake cluster, for fault injection. It is nil for other brokers.
	Fake *kfake.Cluster

	addrs   []string
	group   *tether.Group
	brokers []*Broker
	cancel  context.CancelFunc // Set with Fake.
}

// ClusterAt returns a handle on brokers that somebody else runs, for the methods on topics.
func ClusterAt(brokers ...string) *Cluster { return &Cluster{addrs: brokers} }

// StartFakeKafka starts franz-go's in-process broker, which speaks the wire protocol.
func StartFakeKafka(opts ...kfake.Opt) (*Cluster, error) {
	fake, err := kfake.NewCluster(opts...)
	if err != nil {
		return nil, fmt.Errorf("start kfake: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	c := &Cluster{Fake: fake, addrs: fake.ListenAddrs(), cancel: cancel}
	c.keepJoinersAlive(ctx)
	return c, nil
}

// Brokers returns the bootstrap addresses.
func (c *Cluster) Brokers() []string { return slices.Clone(c.addrs) }

// Close ends the brokers that this package started, and removes their data.
func (c *Cluster) Close() error {
	if c.Fake != nil {
		c.cancel()
		c.Fake.Close()
	}
	if c.group != nil {
		return c.group.Close()
	}
	return nil
}

// FakeKafka starts a kfake cluster for one test alone.
func FakeKafka(t TB, opts ...kfake.Opt) *Cluster {
	t.Helper()
	return start(t, "start kfake", func(context.Context) (*Cluster, error) { return StartFakeKafka(opts...) })
}

// RealKafka starts Apache Kafka for one test alone.
func RealKafka(t TB, opts KafkaOptions) *Cluster {
	t.Helper()
	return start(t, "start Kafka", func(ctx context.Context) (*Cluster, error) { return StartRealKafka(ctx, opts) })
}

var sharedKafka struct {
	sync.Mutex
	cluster *Cluster
	err     error
}

// Kafka returns the cluster that the process's tests share: kfake, or Apache Kafka if INORDER_TEST_KAFKA is "real".
// Main closes it. A test that injects faults needs a cluster of its own.
func Kafka(t TB) *Cluster {
	t.Helper()
	sharedKafka.Lock()
	defer sharedKafka.Unlock()
	must(t, "start Kafka", startTimeout, func(ctx context.Context) error {
		if sharedKafka.cluster == nil && sharedKafka.err == nil {
			sharedKafka.cluster, sharedKafka.err = startChosenKafka(ctx)
		}
		return sharedKafka.err
	})
	return sharedKafka.cluster
}

func startChosenKafka(ctx context.Context) (*Cluster, error) {
	switch kind := os.Getenv("INORDER_TEST_KAFKA"); strings.ToLower(strings.TrimSpace(kind)) {
	case "", "fake":
		return StartFakeKafka()
	case "real":
		return StartRealKafka(ctx, KafkaOptions{})
	default:
		return nil, fmt.Errorf(`INORDER_TEST_KAFKA is %q; want "fake" or "real"`, kind)
	}
}

func closeSharedKafka() error {
	sharedKafka.Lock()
	defer sharedKafka.Unlock()
	if sharedKafka.cluster == nil {
		return nil
	}
	return sharedKafka.cluster.Close()
}
