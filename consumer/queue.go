package consumer

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/inorder/inorder/outbox"
)

const (
	// A full queue takes no more from the broker.
	maxQueued      = 16384
	maxQueuedBytes = 64 << 20
	// maxBatchBytes bounds the payloads of one transaction or one claim, unless the first alone is larger.
	maxBatchBytes = 4 << 20
	// gatherTime is the least time from one batch to the next that is not full. Without it, a
	// steady stream would be spread over all connections, a few events at a time.
	gatherTime = 10 * time.Millisecond
)

// queue makes the events of an aggregate wait their turn in memory, and forms
// the batches that share a transaction.
type queue struct {
	maxBatch, connections int

	mu         sync.Mutex
	work, room sync.Cond
	// pending holds deliveries by version, for each key that is ready or that a worker has.
	pending map[outbox.Aggregate]*[]*delivery
	// ready are the keys that no worker has, in the order of their turns.
	ready []*[]*delivery
	// taken counts the batches that workers have. count and bytes include them.
	taken, count, bytes int
	// waiting counts the deliveries that no worker has.
	waiting int
	// gathering is set for gatherTime after a batch is taken.
	gathering bool
	// movedAt is when a batch was last released, or the queue ceased to be empty.
	movedAt time.Time
	closed  bool
}

func newQueue(maxBatch, connections int) *queue {
	q := &queue{maxBatch: maxBatch, connections: connections, pending: map[outbox.Aggregate]*[]*delivery{}}
	q.work.L, q.room.L = &q.mu, &q.mu
	return q
}

func (q *queue) isFull() bool { return q.count >= maxQueued || q.bytes >= maxQueuedBytes }

// claimLimit is how many parked events may be claimed for the queue at once.
func (q *queue) claimLimit() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.isFull() {
		return 1
	}
	return q.maxBatch
}

// put adds a delivery. A live one waits for room. An urgent one has waited already, and goes first.
func (q *queue) put(d *delivery) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !d.claimed && q.isFull() && !q.closed {
		q.room.Wait()
	}
	if q.closed {
		return
	}
	if q.count == 0 {
		q.movedAt = time.Now()
	}
	q.add(d)
}

func (q *queue) add(d *delivery) {
	q.count, q.waiting = q.count+1, q.waiting+1
	q.bytes += d.size()
	if pending := q.pending[d.key]; pending != nil {
		i := sort.Search(len(*pending), func(i int) bool { return (*pending)[i].Event.Version > d.Event.Version })
		*pending = slices.Insert(*pending, i, d)
		q.offerWork() // It may have filled a batch.
		return
	}
	pending := &[]*delivery{d}
	q.pending[d.key] = pending
	q.makeReady(pending)
}

func (q *queue) makeReady(pending *[]*delivery) {
	if (*pending)[0].isUrgent() {
		q.ready = slices.Insert(q.ready, 0, pending)
	} else {
		q.ready = append(q.ready, pending)
	}
	q.offerWork()
}

// hasWork lets a batch grow while it gathers, and for as long as it would only wait for a connection.
func (q *queue) hasWork() bool {
	if len(q.ready) == 0 {
		return false
	}
	first := (*q.ready[0])[0]
	return !first.route.batched || q.taken < q.connections && (!q.gathering || first.apart || first.claimed || q.waiting >= q.limitOf(first.route))
}

func (q *queue) limitOf(r *route) int {
	if !r.batched {
		return 1
	}
	return cmp.Or(int(r.limit.Load()), q.maxBatch)
}

func (q *queue) gather() {
	q.gathering = true
	time.AfterFunc(gatherTime, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.gathering = false
		q.offerWork()
	})
}

func (q *queue) offerWork() {
	if q.hasWork() {
		q.work.Signal()
	}
}

// take waits for a sorted batch of one route, whose keys no other worker gets
// until it is released. It returns nil once the queue is closed.
func (q *queue) take() []*delivery {
	batch := q.takeUnsorted()
	slices.SortStableFunc(batch, (*delivery).compare)
	return batch
}

func (q *queue) takeUnsorted() (batch []*delivery) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.hasWork() && !q.closed {
		q.work.Wait()
	}
	if q.closed {
		return nil
	}
	route, bytes := (*q.ready[0])[0].route, 0
	limit := q.limitOf(route)
	if route.batched && !q.gathering {
		q.gather()
	}
	hasRoom := func() bool { return len(batch) < limit && bytes < maxBatchBytes }

	// Those of other routes keep their places. Looking at a bounded number of
	// them keeps the work in proportion to the batch.
	var others []*[]*delivery
	seen, ready := 0, len(q.ready)
	if (*q.ready[0])[0].apart {
		ready = 1
	}
	for ; seen < ready && len(others) < limit && hasRoom(); seen++ {
		pending := q.ready[seen]
		if first := (*pending)[0]; first.route != route || first.apart && seen > 0 {
			others = append(others, pending)
			continue
		}
		for len(*pending) > 0 && (*pending)[0].route == route && hasRoom() {
			batch, bytes = append(batch, (*pending)[0]), bytes+(*pending)[0].size()
			(*pending)[0], *pending = nil, (*pending)[1:]
		}
	}
	clear(q.ready[:seen])
	q.ready = q.ready[seen-len(others):]
	copy(q.ready, others)
	q.taken, q.waiting = q.taken+1, q.waiting-len(batch)
	q.offerWork()
	return batch
}

// release gives back what take returned. Those that are to go apart get in line again.
func (q *queue) release(batch []*delivery) {
	slices.SortStableFunc(batch, func(a, b *delivery) int { return a.key.Compare(b.key) })
	q.mu.Lock()
	defer q.mu.Unlock()
	q.taken, q.count, q.movedAt = q.taken-1, q.count-len(batch), time.Now()
	for i, d := range batch {
		if q.bytes -= d.size(); d.goesApart() {
			d.apart, d.err = true, nil
			q.add(d)
		}
		switch {
		case i+1 < len(batch) && d.key == batch[i+1].key:
		case len(*q.pending[d.key]) == 0:
			delete(q.pending, d.key)
		default:
			q.makeReady(q.pending[d.key])
		}
	}
	q.room.Signal()
	q.offerWork()
}

// stillFor returns how long the queue has held events with none finishing, and whether any awaits a worker.
func (q *queue) stillFor() (_ time.Duration, waiting bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.count == 0 {
		return 0, false
	}
	return time.Since(q.movedAt), len(q.ready) > 0
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.work.Broadcast()
	q.room.Broadcast()
}
