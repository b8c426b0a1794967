package consumer

import (
	"slices"
	"sort"
	"sync"

	"github.com/inorder/inorder/outbox"
)

// A full queue takes no more from the broker.
const (
	maxQueued      = 16384
	maxQueuedBytes = 64 << 20
)

// lane holds one aggregate's deliveries, by version. One worker has it at a time.
type lane struct {
	key     laneKey
	pending []*delivery
}

// laneKey gives each retry a lane, and a transaction, of its own. It may hang, and
// then nothing must wait behind it or beside it.
type laneKey struct {
	aggregate outbox.Aggregate
	retry     *delivery
}

// queue makes the events of an aggregate wait their turn in memory, and forms
// the groups that share a transaction.
type queue struct {
	maxBatch int

	mu         sync.Mutex
	work, room sync.Cond
	lanes      map[laneKey]*lane
	// ready are the lanes that no worker has, oldest first.
	ready        []*lane
	count, bytes int
	closed       bool
}

func newQueue(maxBatch int) *queue {
	q := &queue{maxBatch: maxBatch, lanes: map[laneKey]*lane{}}
	q.work.L, q.room.L = &q.mu, &q.mu
	return q
}

func (q *queue) isFull() bool { return q.count >= maxQueued || q.bytes >= maxQueuedBytes }

// full reports whether the queue has reached its bounds.
func (q *queue) full() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.isFull()
}

// put adds a delivery. If told to wait, it first waits for room.
func (q *queue) put(d *delivery, wait bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for wait && q.isFull() && !q.closed {
		q.room.Wait()
	}
	if q.closed {
		return
	}
	q.count++
	q.bytes += d.size()
	key := laneKey{aggregate: d.event.Aggregate}
	if d.polled {
		key.retry = d
	}
	l := q.lanes[key]
	if l == nil {
		l = &lane{key: key}
		q.lanes[key] = l
		q.ready = append(q.ready, l)
		q.work.Signal()
	}
	i := sort.Search(len(l.pending), func(i int) bool { return l.pending[i].event.Version > d.event.Version })
	l.pending = slices.Insert(l.pending, i, d)
}

// job is a group of one route, sorted, and the lanes that it came from.
type job struct {
	group []*delivery
	lanes []*lane
}

// take waits for a job. It returns an empty one once the queue is closed.
func (q *queue) take() job {
	q.mu.Lock()
	for len(q.ready) == 0 && !q.closed {
		q.work.Wait()
	}
	j := q.next()
	q.mu.Unlock()
	slices.SortStableFunc(j.group, func(a, b *delivery) int { return a.compare(b.entry) })
	return j
}

// takeIf is take without the wait, for a delivery that is wanted and has no batch.
func (q *queue) takeIf(wanted func(*delivery) bool) job {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.ready) == 0 || !wanted(q.ready[0].pending[0]) {
		return job{}
	}
	return q.next()
}

// putBack undoes takeIf.
func (q *queue) putBack(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := j.lanes[0]
	l.pending = slices.Insert(l.pending, 0, j.group...)
	slices.SortStableFunc(l.pending, func(a, b *delivery) int { return a.compare(b.entry) })
	q.ready = slices.Insert(q.ready, 0, l)
	q.work.Signal()
}

func (q *queue) next() job {
	if q.closed {
		return job{}
	}
	var group []*delivery
	var lanes []*lane
	route, limit, bytes := q.ready[0].pending[0].route, 1, 0
	if route.batched && q.ready[0].key.retry == nil {
		limit = q.maxBatch
	}
	hasRoom := func() bool { return len(group) < limit && bytes < maxBatchBytes }

	// Lanes of other routes keep their places. Looking at a bounded number of
	// them keeps the work in proportion to the batch.
	var passed []*lane
	seen := 0
	for ; seen < len(q.ready) && len(passed) < limit && hasRoom(); seen++ {
		l := q.ready[seen]
		if l.pending[0].route != route || seen > 0 && l.key.retry != nil {
			passed = append(passed, l)
			continue
		}
		lanes = append(lanes, l)
		for len(l.pending) > 0 && l.pending[0].route == route && hasRoom() {
			group = append(group, l.pending[0])
			bytes += l.pending[0].size()
			l.pending[0], l.pending = nil, l.pending[1:]
		}
	}
	clear(q.ready[:seen])
	q.ready = q.ready[seen-len(passed):]
	copy(q.ready, passed)
	return job{group, lanes}
}

// release gives back what take returned.
func (q *queue) release(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, d := range j.group {
		q.count--
		q.bytes -= d.size()
	}
	q.room.Signal()
	for _, l := range j.lanes {
		if len(l.pending) == 0 {
			delete(q.lanes, l.key)
			continue
		}
		q.ready = append(q.ready, l)
		q.work.Signal()
	}
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.work.Broadcast()
	q.room.Broadcast()
}
