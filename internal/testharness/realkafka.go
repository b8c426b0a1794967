package testharness

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/internal/testharness/tether"
)

// KafkaOptions configure Apache Kafka. The zero value is one broker that starts quickly.
type KafkaOptions struct {
	// Brokers is the number of nodes, each a broker and a KRaft controller. With three, topics have three replicas
	// of which two must be in sync, so any one node may be down.
	Brokers int
	// Settings are broker settings by name. They override this package's own, but for the listeners.
	Settings map[string]string
	// FullSpeed gives the JVM its optimising compiler and a larger heap, for benchmarks. It starts more slowly.
	FullSpeed bool
}

// A Broker is one Apache Kafka process. Its methods must not be called concurrently.
type Broker struct {
	group   *tether.Group
	jvm     []string
	config  string
	process *tether.Process
}

// StartRealKafka starts Apache Kafka. It needs Java 17 or later, and Maven the first time.
func StartRealKafka(ctx context.Context, opts KafkaOptions) (*Cluster, error) {
	group, err := tether.NewGroup("kafka", tether.Kill)
	if err != nil {
		return nil, err
	}
	c := &Cluster{group: group}
	if err := c.startBrokers(ctx, opts); err != nil {
		return nil, errors.Join(fmt.Errorf("start Apache Kafka: %w", err), group.Close())
	}
	return c, nil
}

// Broker returns the Apache Kafka node with the given id, from 0. Its address is Brokers()[id].
func (c *Cluster) Broker(id int) *Broker { return c.brokers[id] }

func (c *Cluster) startBrokers(ctx context.Context, opts KafkaOptions) error {
	jars, err := kafkaJars(ctx, c.group)
	if err != nil {
		return err
	}
	// Without UsePerfData a killed JVM leaves nothing in the shared temporary folder.
	jvm := []string{"-cp", filepath.Join(jars, "*"), "-XX:-UsePerfData", "-Djava.io.tmpdir=" + c.group.Dir,
		"-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"}
	if opts.FullSpeed {
		jvm = append(jvm, "-Xms1g", "-Xmx1g", "-XX:+UseG1GC")
	} else {
		jvm = append(jvm, "-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
	}

	nodes := cmp.Or(opts.Brokers, 1)
	var controllers, voters []string
	for id := range nodes {
		client, clientErr := c.group.Port()
		controller, controllerErr := c.group.Port()
		if err := errors.Join(clientErr, controllerErr); err != nil {
			return err
		}
		c.addrs = append(c.addrs, fmt.Sprint("127.0.0.1:", client))
		controllers = append(controllers, fmt.Sprint("127.0.0.1:", controller))
		voters = append(voters, fmt.Sprint(id, "@", controllers[id]))
	}

	clusterID := rand.Text()[:21] + "A" // 16 bytes in base64
	starting, ctx := errgroup.WithContext(ctx)
	for id := range nodes {
		home := filepath.Join(c.group.Dir, fmt.Sprint("broker-", id))
		settings := brokerSettings(nodes)
		maps.Copy(settings, opts.Settings)
		settings["node.id"] = strconv.Itoa(id)
		settings["log.dirs"] = home
		settings["listeners"] = "PLAINTEXT://" + c.addrs[id] + ",CONTROLLER://" + controllers[id]
		settings["controller.quorum.voters"] = strings.Join(voters, ",")
		broker := &Broker{group: c.group, jvm: jvm, config: home + ".properties"}
		c.brokers = append(c.brokers, broker)
		starting.Go(func() error { return broker.create(ctx, clusterID, settings) })
	}
	return starting.Wait()
}

func brokerSettings(nodes int) map[string]string {
	replicas, inSync := strconv.Itoa(min(nodes, 3)), strconv.Itoa(min(nodes, 3)/2+1)
	return map[string]string{
		"process.roles":                            "broker,controller",
		"controller.listener.names":                "CONTROLLER",
		"auto.create.topics.enable":                "false",
		"default.replication.factor":               replicas,
		"min.insync.replicas":                      inSync,
		"offsets.topic.replication.factor":         replicas,
		"offsets.topic.num.partitions":             "3",
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            inSync,
		"transaction.state.log.num.partitions":     "3",
		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             "1000",
		"broker.heartbeat.interval.ms":             "500",
		"log.cleaner.dedupe.buffer.size":           "8388608", // the default takes 128 MiB of the heap
	}
}

func (b *Broker) create(ctx context.Context, clusterID string, settings map[string]string) error {
	var properties []byte
	for name, value := range settings {
		properties = fmt.Appendf(properties, "%s=%s\n", name, value)
	}
	if err := os.WriteFile(b.config, properties, 0o600); err != nil {
		return err
	}
	format := b.java("kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", b.config)
	if err := b.group.Run(ctx, format); err != nil {
		return err
	}
	return b.Start(ctx)
}

// Start starts a stopped broker again, on the same ports, and waits until it serves clients. That takes a majority
// of the nodes, so start them concurrently if several are down.
func (b *Broker) Start(ctx context.Context) error {
	if b.process != nil {
		if _, exited := b.process.Exited(); !exited {
			return errors.New("the broker is already running")
		}
	}
	process, err := b.group.Start(b.java("kafka.Kafka", b.config))
	if err != nil {
		return err
	}
	b.process = process
	return process.Await(ctx, func() bool { return strings.Contains(process.Output(), "Kafka Server started") })
}

// Stop shuts the broker down cleanly, so that it hands its partitions over first.
func (b *Broker) Stop(ctx context.Context) error {
	_, err := b.process.Stop(ctx, tether.Terminate)
	return err
}

// Kill ends the broker with SIGKILL.
func (b *Broker) Kill(ctx context.Context) error {
	_, err := b.process.Stop(ctx, tether.Kill)
	return err
}

// Freeze suspends the broker: its connections stay open, and nothing is answered until Thaw.
func (b *Broker) Freeze() error { return b.process.Signal(tether.Freeze) }

// Thaw resumes a frozen broker.
func (b *Broker) Thaw() error { return b.process.Signal(tether.Thaw) }

// Log returns the broker's warnings and errors since it last started.
func (b *Broker) Log() string { return b.process.Output() }

func (b *Broker) java(args ...string) tether.Command {
	return tether.Command{Path: "java", Args: slices.Concat(b.jvm, args), Dir: b.group.Dir}
}
