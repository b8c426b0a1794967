package kafka

import (
	"cmp"
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/kafkarecord"
	"github.com/inorder/inorder/internal/retry"
)

const maxInFlightBytes = 16 << 20

// partition delivers one partition's records, and follows how far they are acked.
type partition struct {
	*member
	reading, owned context.Context // Messages live a little longer, so that a rebalance does not abort work that is nearly done.
	stop           context.CancelFunc
	delivering     sync.WaitGroup
	only           map[string][]int32 // This partition, as the client names it.
	fetches        chan []*kgo.Record
	awaited, acked atomic.Pointer[kgo.Record]

	at cursor.Partition
}

// delivery is one showing of a record to the handler, and its message's context.
type delivery struct {
	context.Context
	cancel context.CancelFunc
	record *kgo.Record
	msg    *message.Message
	await  func() bool
	timer  *time.Timer
}

func (p *partition) start(ctx context.Context) {
	owned, disown := context.WithCancel(ctx)
	p.reading, p.stop = context.WithCancel(owned)
	context.AfterFunc(p.reading, func() { retry.Sleep(owned, 2*time.Second); disown() })
	p.owned, p.only, p.fetches = owned, map[string][]int32{p.topic: {p.at.Partition}}, make(chan []*kgo.Record, 64)
	slots, watchAfter := min(cmp.Or(p.config.MaxInFlight, 1), 1<<16), 250*time.Millisecond
	if p.config.MaxInFlight == 0 && p.positions != nil {
		slots, watchAfter = 1000, 10*time.Second // A consumer has a queue of its own, and parks where others nack.
	}
	// A message weighs at least its share of the bytes, so one semaphore keeps both limits.
	room, window := semaphore.NewWeighted(maxInFlightBytes), make(chan *delivery, slots)
	weight := func(r *kgo.Record) int64 {
		return int64(min(max(len(r.Value), maxInFlightBytes/slots), maxInFlightBytes))
	}
	p.delivering.Go(func() {
		defer close(window)
		for records := p.dequeue(); records != nil; records = p.dequeue() {
			for i := 0; i < len(records) && room.Acquire(p.reading, weight(records[i])) == nil; i++ {
				d := p.newDelivery(records[i])
				d.await = sync.OnceValue(func() bool { return p.await(d) })
				// The oldest message is awaited at once, and others only if they linger: a goroutine for each would cost more than all else.
				d.timer = time.AfterFunc(watchAfter, func() { d.await() })
				window <- d
				p.offer(d)
			}
		}
	})
	p.delivering.Go(func() {
		defer disown()
		whole := true
		for d := range window {
			if whole {
				p.awaited.Store(d.record)
			}
			if whole = d.await() && whole; whole {
				p.acked.Store(d.record)
			}
			d.timer.Stop()
			room.Release(weight(d.record))
		}
	})
	p.held.Store(p.at.Partition, p)
}

// enqueue does not block, or one slow partition would hold up the rest.
func (p *partition) enqueue(records []*kgo.Record) {
	if len(p.fetches) >= 3 {
		p.client.PauseFetchPartitions(p.only)
	}
	p.fetches <- records
}

func (p *partition) dequeue() (records []*kgo.Record) {
	if len(p.fetches) <= 1 {
		p.client.ResumeFetchPartitions(p.only)
	}
	select {
	case records = <-p.fetches:
	case <-p.reading.Done():
	}
	return records
}

func (p *partition) newDelivery(r *kgo.Record) *delivery {
	d := &delivery{record: r, msg: kafkarecord.Message(r)}
	d.Context, d.cancel = context.WithCancel(p.owned)
	d.msg.SetContext(d)
	return d
}

func (p *partition) offer(d *delivery) {
	if d.record.Attrs.IsControl() {
		d.msg.Ack()
		return
	}
	select {
	case p.out <- d.msg:
	case <-p.reading.Done():
		d.cancel()
	}
}

// await delivers a message again until it is acked, or the partition is given up.
func (p *partition) await(d *delivery) bool {
	for nacks := 1; ; nacks++ {
		select {
		case <-d.msg.Acked():
		case <-d.msg.Nacked():
		case <-d.Done():
		}
		if d.cancel(); !d.msg.Nack() { // Nack fails if it was acked, perhaps just before a Close.
			return true
		} else if !retry.Sleep(p.reading, retry.Delay(nacks, 50*time.Millisecond, time.Second)) {
			return false
		}
		d = p.newDelivery(d.record)
		p.offer(d)
	}
}

// Value answers watermill-kafka's MessagePartitionFromCtx and its siblings, whose keys it does not export.
func (d *delivery) Value(key any) any {
	const stock = "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka" // To import it would link sarama.
	if k := reflect.ValueOf(key); k.CanInt() && k.Int() >= 1 && k.Int() <= 4 && k.Type().PkgPath() == stock {
		return [...]any{d.record.Partition, d.record.Offset, d.record.Timestamp, d.record.Key}[k.Int()-1]
	}
	return d.Context.Value(key)
}
