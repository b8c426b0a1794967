package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	// maxBatchBytes fits a topic's default limit. A larger record goes alone.
	maxBatchBytes = 1_000_000
	// maxRequestBytes bounds a lane's memory. A larger record goes alone.
	maxRequestBytes = 4 << 20
	// overdueAfter is how long a broker may be silent before it counts as stuck.
	overdueAfter = 2 * time.Second
	// gatherFor is the longest that a lane waits for more records, while it has fewer than fullRequest.
	gatherFor   = time.Millisecond
	fullRequest = 2000
)

// lane holds the records for one broker. It has one request out at a time, and
// the next carries whatever queued meanwhile.
type lane struct {
	*router
	id   int32
	addr string
	stop context.CancelFunc
	// work is raised when a partition gets a queue, and grew for each record.
	work, grew signal

	// Guarded by the router's mu.
	ready   []*partition // Those with a queue, in turn.
	queued  int
	down    error // Why the broker cannot be reached.
	overdue error // Set while it keeps us waiting.
}

// batch is records of one partition, which the broker takes or refuses together.
type batch struct {
	partition *partition
	parcels   []*parcel
	size      int
}

// laneTo returns the lane to a broker, starting one if need be. The caller holds mu.
func (r *router) laneTo(id int32, addr string) *lane {
	if r.lanes[id] == nil {
		ctx, stop := context.WithCancel(r.ctx)
		l := &lane{router: r, id: id, addr: addr, stop: stop, work: make(signal, 1), grew: make(signal, 1)}
		r.lanes[id] = l
		r.goroutines.Go(func() { l.run(ctx) })
	}
	return r.lanes[id]
}

func (l *lane) explain(err error) error { return fmt.Errorf("kafka: broker %s: %w", l.addr, err) }

// healthy, stuck, enqueue and withdraw need mu.

func (l *lane) healthy() bool { return l.down == nil && l.overdue == nil }

// stuck returns why the lane takes no records. A late broker is waited for only
// while there is no other that could use the caller's attention.
func (l *lane) stuck() error {
	if l.down == nil && l.overdue != nil {
		for _, other := range l.lanes {
			if other.healthy() {
				return l.overdue
			}
		}
	}
	return l.down
}

func (l *lane) enqueue(part *partition, p *parcel) error {
	if err := l.stuck(); err != nil {
		return err
	}
	if l.queued >= maxQueued {
		return errQueueFull
	}
	if len(part.queue) == 0 {
		l.ready = append(l.ready, part)
		l.work.raise()
	}
	part.queue = append(part.queue, p)
	l.queued++
	l.grew.raise()
	return nil
}

func (l *lane) withdraw(part *partition) []*parcel {
	parcels := part.queue
	part.queue = nil
	l.queued -= len(parcels)
	l.ready = slices.DeleteFunc(l.ready, func(p *partition) bool { return p == part })
	return parcels
}

// mark changes the lane's health and, if that leaves it stuck, hands its queue
// back to the router, which finds another way for each record or fails it.
func (l *lane) mark(change func()) {
	var loose []*parcel
	l.mu.Lock()
	change()
	for len(l.ready) > 0 && l.stuck() != nil {
		loose = append(loose, l.withdraw(l.ready[0])...)
	}
	if !l.healthy() {
		l.stale.raise()
	}
	l.mu.Unlock()
	l.route(loose)
}

// watch runs a round trip, and marks the lane overdue while that takes too long.
func (l *lane) watch(roundTrip func()) {
	marked := make(chan struct{})
	alarm := time.AfterFunc(overdueAfter, func() {
		l.mark(func() { l.overdue = l.explain(errOverdue) })
		close(marked)
	})
	roundTrip()
	if !alarm.Stop() {
		<-marked
		l.mark(func() { l.overdue = nil })
	}
}

func (l *lane) length() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queued
}

// gather gives the successors of the records just answered a moment to arrive,
// if the broker is slow. Otherwise they miss the next request, and each event of
// an aggregate takes two round trips.
func (l *lane) gather(expected int, roundTrip time.Duration) {
	if roundTrip < 2*gatherFor {
		return
	}
	for deadline := time.After(gatherFor); l.length() < min(expected, fullRequest); {
		select {
		case <-l.grew:
		case <-deadline:
			return
		}
	}
}

// take returns the next request's batches: one for each partition in turn, until
// room is used up.
func (l *lane) take(room int) (batches []batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for range len(l.ready) {
		part := l.ready[0]
		if len(batches) > 0 && part.queue[0].size+batchOverhead > room {
			break
		}
		b, taken := part.nextBatch(room - batchOverhead)
		l.queued -= taken
		if l.ready = l.ready[1:]; len(part.queue) > 0 {
			l.ready = append(l.ready, part)
		}
		if len(b.parcels) > 0 {
			batches = append(batches, b)
			room -= b.size + batchOverhead
		}
	}
	if len(l.ready) > 0 {
		l.work.raise()
	}
	return batches
}

// nextBatch takes records off the queue, dropping abandoned ones. The first is
// taken whatever its size.
func (part *partition) nextBatch(room int) (b batch, taken int) {
	room = min(room, part.topic.batchBytes)
	most := len(part.queue)
	b = batch{partition: part, parcels: make([]*parcel, 0, min(most, room/recordOverhead+1))}
	for _, p := range part.queue {
		if !p.abandoned() {
			if most = min(most, p.maxBatch); len(b.parcels) > 0 && (len(b.parcels) >= most || b.size+p.size > room) {
				break
			}
			b.parcels = append(b.parcels, p)
			b.size += p.size
		}
		taken++
	}
	clear(part.queue[:taken])
	part.queue = part.queue[taken:]
	return b, taken
}
