package kafka

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/internal/kafkarecord"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/publish"
)

// Publisher is a [message.Publisher] and a [publish.Sender]. It is safe for concurrent use.
type Publisher struct {
	config Config
	ctx    context.Context // Ends at Close.
	cancel context.CancelCauseFunc
	// Records go out on client. Those that fail together, or need their topic made, go again on careful.
	client  atomic.Pointer[kgo.Client]
	careful *kgo.Client

	outages        sync.Map // An outage, by a topic's name or a broker's id.
	seen           sync.Map // The topics whose replicas were counted.
	throttledUntil atomic.Pointer[time.Time]
	badClock       atomic.Bool // A broker has refused a timestamp lately.

	mu      sync.Mutex
	resends map[string][]*kgo.Record // By topic, while a goroutine is sending them.
	limits  map[string]int           // Bytes in a topic's batch, or under anyTopic in a request.
}

// NewPublisher returns a publisher. It does not wait for brokers.
func NewPublisher(config Config) (*Publisher, error) {
	if err := config.resolve(); err != nil {
		return nil, err
	}
	p := &Publisher{config: config, resends: map[string][]*kgo.Record{}, limits: map[string]int{}}
	p.ctx, p.cancel = context.WithCancelCause(context.Background())
	options := []kgo.Opt{kgo.MetadataMaxAge(time.Hour), kgo.ProducerLinger(10 * time.Millisecond)}
	if !config.NoTopicCreation {
		options = append(options, kgo.AllowAutoTopicCreation())
	}
	p.careful = p.newClient(options...)
	p.setLimit(anyTopic, maxRequest)
	return p, nil
}

func (p *Publisher) newClient(options ...kgo.Opt) *kgo.Client {
	client, _ := p.config.Client(append(options, kgo.WithContext(p.ctx), kgo.WithHooks(&hooks{p: p}), // The settings were checked.
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(p.partitioner)))...)
	return client
}

// partitioner also fails the records of a broker in trouble, before they are queued.
func (p *Publisher) partitioner(topic string) func(*kgo.Record, int) int {
	if _, seen := p.seen.LoadOrStore(topic, nil); !seen {
		go func() {
			if m, _ := kadm.NewClient(p.client.Load()).Metadata(p.ctx, topic); len(m.Brokers) > 1 && m.Topics[topic].Partitions.NumReplicas() == 1 {
				p.config.Logger.Warn("Kafka topic has one replica, so losing a broker loses events", "topic", topic)
			}
		}()
	}
	byKey := kgo.StickyKeyPartitioner(p.config.Partitioner).ForTopic(topic)
	return func(wire *kgo.Record, partitions int) int {
		r, partition := wire.Context.(*record), rand.N(partitions)
		if wire.Key != nil {
			partition = byKey.Partition(wire, partitions)
		}
		leader, _, _ := p.client.Load().PartitionLeader(topic, int32(partition))
		if r.leader.Store(leader); p.shed(r, leader) {
			return -1
		}
		return partition
	}
}

// call is one Send. Its context ends once all is reported, and the client then drops what is still queued.
type call struct {
	context.Context
	end        context.CancelFunc
	client     *kgo.Client
	sentAt     time.Time
	report     func(int, error)
	unreported atomic.Int64
}

// record is an event on its way. As the context of wire, it leads back from the client's callbacks.
type record struct {
	*call
	wire     kgo.Record
	index    int
	leader   atomic.Int32
	reported atomic.Bool
}

func (r *record) finish(err error) {
	if !r.reported.Swap(true) {
		if r.report(r.index, err); r.unreported.Add(-1) == 0 {
			r.end()
		}
	}
}

// Send implements [publish.Sender]. A missing topic or a failing broker fails its
// own records quickly and delays no others. An outage is the caller's to retry.
func (p *Publisher) Send(ctx context.Context, events []publish.Record, report func(index int, err error)) {
	c := &call{client: p.client.Load(), sentAt: time.Now(), report: report}
	c.Context, c.end = context.WithCancel(ctx)
	c.unreported.Store(int64(len(events)))
	records, settle := make([]record, len(events)), p.settle
	enc := kafkarecord.NewEncoder(len(events))
	for i, e := range events {
		r := &records[i]
		r.call, r.index, r.wire = c, i, kgo.Record{Topic: e.Topic, Timestamp: p.timestamp(c.sentAt, e.Event.CreatedAt), Context: r}
		r.leader.Store(-1)
		if !p.shed(r, e.Topic) {
			enc.Encode(&r.wire, p.config.CloudEvents.event(e.Event))
			c.client.TryProduce(c, &r.wire, settle)
		}
	}
	_ = c.client.Flush(ended) // It sends them together, and does not wait.
	go p.watch(c, records)
}

// timestamp is the later of the two, so that retention spares an old backlog, and a start from a time
// misses nothing if our clock is behind. While a broker refuses that as too late, it is the earlier.
func (p *Publisher) timestamp(now, created time.Time) time.Time {
	if created.After(now) != p.badClock.Load() {
		return created
	}
	return now
}

// watch fails the records that the client would keep waiting.
func (p *Publisher) watch(c *call, records []record) {
	defer c.end()
	for waiting := len(records) > 0; waiting; {
		waiting = retry.Sleep(c, 250*time.Millisecond)
		for i := 0; i < len(records) && c.unreported.Load() > 0; i++ {
			if r := &records[i]; !waiting {
				r.finish(c.Err())
			} else {
				p.shed(r, r.leader.Load())
			}
		}
	}
}

// Publish sends messages one after another, each once the one before is confirmed, and stops at the first error.
// The key is any aggregate_id metadata. A message that is itself at fault gets a [publish.ErrRefused].
func (p *Publisher) Publish(topic string, messages ...*message.Message) error {
	fate := make(chan error, 1)
	for _, msg := range messages {
		p.Send(context.Background(), []publish.Record{{Topic: topic, Event: kafkarecord.EventOf(msg)}}, func(_ int, err error) { fate <- err })
		if err := <-fate; err != nil {
			return err
		}
	}
	return nil
}

// ClusterID implements [publish.Cluster].
func (p *Publisher) ClusterID(ctx context.Context) (string, error) {
	cluster, err := kadm.NewClient(p.client.Load()).BrokerMetadata(ctx)
	return cluster.Cluster, err
}

// ThrottledUntil implements [publish.Throttled].
func (p *Publisher) ThrottledUntil() time.Time { return *cmp.Or(p.throttledUntil.Load(), &time.Time{}) }

// Close cuts the connections, without waiting for brokers, and fails whatever is not confirmed yet.
func (p *Publisher) Close() error {
	p.cancel(ErrClosed)
	p.careful.Close()
	p.client.Load().Close()
	return nil
}
