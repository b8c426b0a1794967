package rig

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/internal/testharness"
)

// Broker is a kind of broker.
type Broker string

// The kinds. Each is one node, in a process of its own.
const (
	Fake Broker = "kfake"
	Real Broker = "real"
)

// TopicName returns the name of a run's ith topic, which is also an aggregate type.
func TopicName(i int) string { return "order" + strconv.Itoa(i) }

// Topics are a run's topics, which are deleted after it.
type Topics struct {
	Names   []string
	Brokers []string

	run   *Run
	admin *kadm.Client
}

// Topics creates n topics. A single one has a partition for each of [Clients].
// If ackDelay is not zero, they are on a kfake that takes that long over each
// produce request, as a broker does that waits for its replicas.
func (r *Run) Topics(n int, ackDelay time.Duration) *Topics {
	return r.topicsAt(r.Brokers(ackDelay), n)
}

func (r *Run) topicsAt(brokers []string, n int) *Topics {
	t := &Topics{run: r, Brokers: brokers}
	client := Must(kgo.NewClient(kgo.SeedBrokers(t.Brokers...), kgo.MetadataMinAge(20*time.Millisecond)))
	r.Cleanup(client.Close)
	t.admin = kadm.NewClient(client)
	for i := range n {
		t.Names = append(t.Names, TopicName(i))
	}
	t.Create(max(Clients/n, 4), t.Names...)
	return t
}

// Create adds topics whose names a side dictates. They are not among Names.
func (t *Topics) Create(partitions int, names ...string) {
	r := t.run
	Check(Must(t.admin.CreateTopics(r.Ctx, int32(partitions), -1, nil, names...)).Error())
	r.Cleanup(func() { Check(Must(t.admin.DeleteTopics(context.WithoutCancel(r.Ctx), names...)).Error()) })
	r.Await("the partitions' leaders", func() bool {
		ends, err := t.admin.ListEndOffsets(r.Ctx, names...)
		return errors.Join(err, ends.Error()) == nil && len(ends) == len(names)
	})
}

// Records returns how many records the broker has confirmed.
func (t *Topics) Records() (n int) {
	ends := Must(t.admin.ListEndOffsets(t.run.Ctx, t.Names...))
	Check(ends.Error())
	ends.Each(func(end kadm.ListedOffset) { n += int(end.Offset) })
	return n
}

// Await waits until the broker has confirmed n records.
func (t *Topics) Await(n int) {
	t.run.Await(fmt.Sprint(n, " records"), func() bool { return t.Records() >= n })
}

// AwaitMembers waits until each group has n members, and each of those has partitions.
func (t *Topics) AwaitMembers(n int, groups ...string) {
	t.run.Await("the groups to settle", func() bool {
		described, _ := t.admin.DescribeGroups(t.run.Ctx, groups...) // Those that it lacks are not counted.
		settled := 0
		for _, group := range described {
			for _, member := range group.Members {
				if assigned, ok := member.Assigned.AsConsumer(); ok && group.State == "Stable" && len(assigned.Topics) > 0 {
					settled++
				}
			}
		}
		return settled == n*len(groups)
	})
}

// Brokers returns the addresses of the broker that [Run.Topics] uses.
func (r *Run) Brokers(ackDelay time.Duration) []string {
	if r.Broker == Real {
		if ackDelay > 0 {
			Check(ErrNeedsFake)
		}
		return Shared(r, "Apache Kafka", r.startRealKafka)
	}
	return Shared(r, fmt.Sprint("kfake with an ack delay of ", ackDelay), func() []string {
		port := strconv.Itoa(Must(r.Group.Port()))
		process := Must(r.Group.Start(self(nil, "kfake", "--port", port, "--ack-delay", ackDelay.String())))
		Check(process.Await(r.Ctx, func() bool { return strings.Contains(process.Output(), fakeReady) }))
		return []string{"127.0.0.1:" + port}
	})
}

// ErrNeedsFake ends a run that cannot be made on Apache Kafka.
var ErrNeedsFake = errors.New("only kfake can delay its acks")

// startRealKafka also warms the broker's JVM, on small requests and on large
// ones, or whichever side came first would pay for the compiler.
func (r *Run) startRealKafka() []string {
	cluster := Must(testharness.StartRealKafka(r.Ctx, testharness.KafkaOptions{
		FullSpeed: true,
		// A deleted topic's files go at once, rather than during another side's run.
		Settings: map[string]string{"log.segment.delete.delay.ms": "0"},
	}))
	r.closers = append(r.closers, cluster.Close)

	Must(r.Do(r.Ctx, Real, "", func(r *Run) {
		topics := r.topicsAt(cluster.Brokers(), 1)
		topics.tail(func(*kgo.Record, time.Time) {})
		client := Must(kgo.NewClient(kgo.SeedBrokers(topics.Brokers...), kgo.ProducerLinger(0)))
		defer client.Close()
		for event := range r.Scaled(Usual(15_000)).All() {
			Check(client.ProduceSync(r.Ctx, Record(&event)).FirstErr())
		}
		topics.fill(r.Scaled(Usual(500_000)))
	}))
	return cluster.Brokers()
}

const fakeReady = "kfake is listening"

// FakeCommand serves kfake in a child process, so that it shares no heap,
// scheduler or profile with the side under test.
type FakeCommand struct {
	Port     int
	AckDelay time.Duration
}

// Run serves on loopback until ctx ends.
func (c FakeCommand) Run(ctx context.Context) error {
	cluster, err := kfake.NewCluster(kfake.Ports(c.Port))
	if err != nil {
		return err
	}
	defer cluster.Close()
	if c.AckDelay > 0 {
		cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			cluster.SleepControl(func() { time.Sleep(c.AckDelay) })
			return nil, nil, false
		})
	}
	fmt.Println(fakeReady)
	<-ctx.Done()
	return nil
}
