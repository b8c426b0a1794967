package kafka

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

const (
	// maxQueued bounds a lane's queue, and the records that wait for metadata.
	maxQueued = 1 << 18
	// maxRetries is how often a record is routed again, after a refresh each time.
	maxRetries = 4
)

// router is the batch path. It queues each record at its partition, for the lane
// of that partition's leader, going only by what it already knows: sarama's own
// producer and client both wait for the slowest broker.
type router struct {
	Config
	ctx        context.Context
	goroutines sync.WaitGroup
	stale      signal // Asks for fresh metadata.

	// mu guards the fields below, and all topics, partitions and lanes. It is
	// never held over I/O or a report.
	mu      sync.Mutex
	topics  map[string]*topic
	lanes   map[int32]*lane
	waiting []*parcel // For the next refresh.
	key     keyBuffer
	probe   sarama.ProducerMessage
}

type topic struct {
	name        string
	partitioner sarama.Partitioner
	partitions  []*partition // Empty until known.
	err         error        // Why its records fail at once.
	misses      int          // Refreshes in a row that did not find it.
	lastUsed    time.Time
	batchBytes  int       // Lowered when the broker refuses a batch for its size.
	resizedAt   time.Time // When batchBytes last changed.
}

// partition lasts as long as its leader does.
type partition struct {
	topic *topic
	id    int32
	lane  *lane // Nil while there is no leader.
	queue []*parcel
}

func startRouter(ctx context.Context, config Config) *router {
	r := &router{Config: config, ctx: ctx, stale: make(signal, 1), topics: map[string]*topic{}, lanes: map[int32]*lane{}}
	r.goroutines.Go(r.keepFresh)
	return r
}

// wait returns once the router's context has ended and its records are reported.
func (r *router) wait() { r.goroutines.Wait() }

// route queues each parcel, or reports why not.
func (r *router) route(parcels []*parcel) {
	type failure struct {
		parcel *parcel
		err    error
	}
	var failures []failure
	var t *topic
	now := time.Now()

	r.mu.Lock()
	closed := r.ctx.Err() != nil
	for _, p := range parcels {
		if t == nil || t.name != p.Topic {
			t = r.topic(p.Topic)
			t.lastUsed = now
		}
		if closed {
			failures = append(failures, failure{p, ErrClosed})
		} else if err := r.place(p, t); err != nil {
			failures = append(failures, failure{p, err})
		}
	}
	r.mu.Unlock()

	for _, f := range failures {
		f.parcel.finish(f.err)
	}
}

func (r *router) topic(name string) *topic {
	t := r.topics[name]
	if t == nil {
		t = &topic{name: name, partitioner: r.Sarama.Producer.Partitioner(name), err: checkTopic(name), batchBytes: maxBatchBytes}
		r.topics[name] = t
	}
	return t
}

func (r *router) place(p *parcel, t *topic) error {
	switch limit := r.Sarama.Producer.MaxMessageBytes; {
	case p.size > limit:
		return refused(fmt.Errorf("a record of about %d bytes is past Sarama.Producer.MaxMessageBytes, %d", p.size, limit))
	case t.err != nil:
		return t.err
	case len(t.partitions) == 0:
		return r.await(p)
	}

	r.key = append(r.key[:0], p.Event.Aggregate.ID...)
	r.probe.Topic, r.probe.Key = t.name, &r.key
	id, err := t.partitioner.Partition(&r.probe, int32(len(t.partitions))) //nolint:gosec // Kafka counts them in 32 bits.
	if err == nil && (id < 0 || int(id) >= len(t.partitions)) {
		err = sarama.ErrInvalidPartition
	}
	if err != nil {
		return fmt.Errorf("kafka: topic %s: Sarama.Producer.Partitioner: %w", t.name, err)
	}
	part := t.partitions[id]
	if part.lane == nil {
		return part.explain(sarama.ErrLeaderNotAvailable)
	}
	return part.lane.enqueue(part, p)
}

// await keeps p until the next refresh, which it asks for.
func (r *router) await(p *parcel) error {
	if r.ctx.Err() != nil {
		return ErrClosed
	}
	if len(r.waiting) >= maxQueued {
		return errQueueFull
	}
	r.waiting = append(r.waiting, p)
	r.stale.raise()
	return nil
}

// retry routes parcels again after a refresh, or fails with cause those that
// have had their share of retries.
func (r *router) retry(parcels []*parcel, cause error) {
	var spent []*parcel
	r.mu.Lock()
	for _, p := range parcels {
		if p.retries++; p.retries > maxRetries || r.await(p) != nil {
			spent = append(spent, p)
		}
	}
	r.mu.Unlock()
	if r.ctx.Err() != nil {
		cause = ErrClosed
	}
	finishAll(spent, cause)
}

func (p *partition) explain(err error) error {
	return fmt.Errorf("kafka: topic %s, partition %d: %w", p.topic.name, p.id, err)
}

// keyBuffer shows a partitioner a key without allocating.
type keyBuffer []byte

func (k *keyBuffer) Encode() ([]byte, error) { return *k, nil }
func (k *keyBuffer) Length() int             { return len(*k) }

// signal wakes one goroutine, however often it is raised meanwhile.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
