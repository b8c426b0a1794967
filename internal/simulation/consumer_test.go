package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/subscribe"
)

// consumer is a consumer's database, and its replicas.
type consumer struct {
	*world
	number   int
	replicas []*replica
	// generation changes with each restore and reset.
	generation int
	stored
	saved *stored
}

// stored is all that a restore takes back together.
type stored struct {
	consumed  [model.Aggregates]model.Consumed
	positions [maxPartitions]place
	start     cursor.Start
	// owesNew means that a replica has declared a handler for newType, which has not been given up since.
	owesNew bool
	ledger
}

func (s *stored) backup() *stored {
	b := *s
	for i := range s.consumed {
		b.consumed[i] = s.consumed[i].Backup()
	}
	return &b
}

func newConsumer(w *world, number int) *consumer {
	c := &consumer{world: w, number: number}
	if c.start.FirstSeen = w.OneIn(6); c.start.FirstSeen {
		w.Saw("%v starts from the first version that it sees", c)
	}
	handlesNew := !w.OneIn(4)
	for i := range 1 + w.Below(2) {
		c.replicas = append(c.replicas, &replica{consumer: c, index: i, handlesNew: handlesNew})
	}
	return c
}

func (c *consumer) String() string { return fmt.Sprint("consumer ", c.number) }

func (c *consumer) restore() {
	if c.saved == nil || c.OneIn(2) {
		c.saved = c.backup()
		c.Saw("the database of %v is backed up", c)
		return
	}
	c.stored = *c.saved.backup()
	c.generation++
	c.Saw("the database of %v is restored", c)
}

// replica is a process of consumer.Consumer. Each reads every partition, as two do for a while
// after a rebalance, and applies what it has read in any order, as a repartitioning can make it.
type replica struct {
	*consumer
	index      int
	handlesNew bool
	running    bool
	// These are its registration, as of its last report.
	registered  int
	knownStart  cursor.Start
	knownOwesIt bool
	// next are where it reads on, and missed the events of the losses that it has found since it subscribed.
	next   [maxPartitions]place
	missed set
	queue  []delivery
}

type delivery struct {
	event *outbox.Event
	// A live one has a place in the topic.
	live      bool
	partition int
	at        place
	// handled is its route.
	handled bool
}

func (r *replica) String() string { return fmt.Sprintf("replica %d.%d", r.number, r.index) }

// report declares the handlers, and subscribes from the stored positions unless those that it has are still good.
func (r *replica) report() {
	r.owesNew = r.owesNew || r.handlesNew
	r.knownStart, r.knownOwesIt = r.start, r.owesNew
	if r.running && r.registered == r.generation {
		return
	}
	if r.running {
		r.Saw("%v finds its positions stale, and reads from the stored ones", r)
	}
	r.running, r.registered, r.next, r.missed = true, r.generation, r.positions, 0
	r.queue = slices.DeleteFunc(r.queue, func(d delivery) bool { return d.live })
}

func (r *replica) crash() {
	if r.running {
		r.Saw("%v crashes, and forgets what it has read", r)
		r.running, r.queue = false, nil
	}
}

func (r *replica) deploy() {
	if r.running, r.queue, r.handlesNew = false, nil, !r.handlesNew; r.handlesNew {
		r.Saw("a deploy gives %v the handler of the new type", r)
	} else {
		r.Saw("a rollback takes the handler of the new type from %v", r)
	}
}

func (r *replica) work() {
	if !r.running {
		r.report()
	}
	if len(r.queue) == 0 || r.OneIn(3) {
		r.fetch(r.Below(r.partitions), 3)
	}
	if len(r.queue) > 0 {
		r.apply(r.takeBatch())
	}
}

func (r *replica) fetch(partition, most int) {
	l, next := &r.logs[partition], &r.next[partition]
	at, loss := l.resume(*next)
	if loss == subscribe.Expired {
		r.Saw("%v finds that records of partition %d have expired unread", r, partition)
	} else if loss != "" {
		r.Saw("%v finds that partition %d is another topic's", r, partition)
	}
	for i := next.record; i < at.record && loss != ""; i++ {
		r.missed |= only(l.records[i])
	}
	for *next = at; next.record < len(l.records) && most > 0; next.record, most = next.record+1, most-1 {
		e := l.records[next.record]
		r.queue = append(r.queue, delivery{event: e, live: true, partition: partition, at: *next, handled: r.handles(e)})
	}
}

func (r *replica) handles(e *outbox.Event) bool {
	return (e.Type == usualType || e.Type == newType && r.handlesNew) && !r.knownStart.Excludes(e)
}

func (r *replica) enqueue(claimed []*outbox.Event) {
	for _, e := range claimed {
		r.Saw("%v claims %v", r, name(e))
		r.queue = append(r.queue, delivery{event: e, handled: r.handles(e)})
	}
}

func (r *replica) claim() {
	if !r.running {
		return
	}
	for i := range r.streams {
		r.enqueue(r.consumed[i].ClaimDue(r.now, func(e *outbox.Event) bool { return e.Type == usualType || r.handlesNew || !r.knownOwesIt }))
	}
}

// takeBatch takes a delivery from the queue, and perhaps others of its aggregate and route.
func (r *replica) takeBatch() (batch []delivery) {
	at, alone := 0, r.OneIn(2)
	if !r.calm && r.OneIn(4) {
		at = r.Below(len(r.queue))
	}
	first, rest := r.queue[at], r.queue[:0]
	for i, d := range r.queue {
		if i == at || !alone && d.event.Aggregate.ID == first.event.Aggregate.ID && d.handled == first.handled {
			batch = append(batch, d)
		} else {
			rest = append(rest, d)
		}
	}
	r.queue = rest
	slices.SortStableFunc(batch, func(a, b delivery) int { return cmp.Compare(a.event.Version, b.event.Version) })
	return batch
}

// apply halves a batch whose handler fails, and parks the event at fault.
func (r *replica) apply(batch []delivery) {
	switch {
	case r.transact(batch, false):
	case len(batch) == 1:
		r.transact(batch, true)
	default:
		r.Saw("%v halves a batch that failed", r)
		r.apply(batch[:len(batch)/2])
		r.apply(batch[len(batch)/2:])
	}
}

// transact reports whether the batch is dealt with. If not, its handler has failed.
func (r *replica) transact(batch []delivery, failed bool) (done bool) {
	first := batch[0]
	stream := model.Index(first.event.Aggregate)
	consumed, start := &r.consumed[stream], r.knownStart
	var (
		told   time.Time
		reread bool
	)
	if consumed.Next == 0 || consumed.First > 1 {
		told = r.start.At
	}
	for i, d := range batch {
		reread = reread || start.NeedsRereading(cursor.Arrival{Event: d.event, Handled: d.handled}, i == 0 && consumed.Next == 0, told)
	}
	if reread {
		if start = r.start; r.registered != r.generation && slices.ContainsFunc(batch, func(d delivery) bool { return d.live }) {
			r.report()
			return true
		}
	}
	judged := make([]model.Delivery, 0, 8)
	for _, d := range batch {
		judged = append(judged, model.Delivery{Arrival: cursor.Arrival{
			Event: d.event, Live: d.live, Claimed: !d.live, Handled: d.handled, Failed: failed,
			Owed: !d.handled && (d.event.Type == usualType || d.event.Type == newType && r.owesNew),
		}})
	}
	woke := consumed.Transact(judged, start, r.now, func() bool {
		done = !slices.ContainsFunc(judged, func(d model.Delivery) bool { return d.Judgement == cursor.Apply && r.failing.has(d.Event) })
		return done
	})
	if !done {
		return false
	}
	for i := range judged {
		r.tell(&judged[i])
		r.checkJudgement(&judged[i])
	}
	for _, d := range judged {
		if d.Live && r.registered == r.generation || d.Parked { // A stale replica's acks move no position.
			r.checkAccountedFor(d.Event, 0)
		}
	}
	if woke {
		r.enqueue(consumed.ClaimRun(r.now))
	}
	return true
}

func (r *replica) tell(d *model.Delivery) {
	switch e := name(d.Event); {
	case d.Judgement == cursor.Apply && d.Adopted:
		r.Saw("%v applies %v, of the history that it now follows", r, e)
	case d.Judgement == cursor.Apply:
		r.Saw("%v applies %v", r, e)
	case d.Judgement == cursor.Pass:
		r.Saw("%v passes over %v", r, e)
	case d.Judgement == cursor.Leave:
		r.Saw("%v leaves %v to its retry", r, e)
	case d.Judgement == cursor.Drop && d.Claimed && !d.Parked:
		r.Saw("%v drops %v, which is no longer parked", r, e)
	case d.Judgement == cursor.Drop && d.Shelved:
		r.Saw("%v drops %v, which was stored unjudged", r, e)
	case d.Judgement == cursor.Drop:
		r.Saw("%v drops %v", r, e)
	case d.Cause == cursor.CauseGap:
		r.Saw("%v parks %v behind a gap", r, e)
	case d.Cause == cursor.CauseFailed:
		r.Saw("%v parks %v as failed", r, e)
	case d.Cause == cursor.CauseUnhandled:
		r.Saw("%v parks %v as unhandled", r, e)
	case d.Cause == cursor.CauseFork:
		r.Saw("%v parks %v as a fork", r, e)
	default:
		r.Saw("%v parks %v as a conflict", r, e)
	}
}

// failTransaction commits a batch without hearing so, and it is tried again.
func (r *replica) failTransaction() {
	if len(r.queue) == 0 {
		return
	}
	batch, registered := r.takeBatch(), r.registered
	if r.apply(batch); r.registered == registered {
		r.Saw("%v does not hear that it has committed", r)
		r.queue = append(r.queue, batch...)
	}
}

// shelve is deliveries that find their cursors locked by a retry.
func (r *replica) shelve() {
	if !r.running {
		return
	}
	r.fetch(r.Below(r.partitions), 3)
	r.queue = slices.DeleteFunc(r.queue, func(d delivery) bool {
		shelved := d.live && r.consumed[model.Index(d.event.Aggregate)].Shelve(d.event, r.now)
		if shelved {
			r.Saw("%v shelves %v", r, name(d.event))
		}
		return shelved
	})
}

func (r *replica) savePositions() {
	if !r.running || r.registered != r.generation {
		r.report()
		return
	}
	positions := r.next
	for _, d := range r.queue {
		if d.live && d.at.record < positions[d.partition].record {
			positions[d.partition] = d.at
		}
	}
	if r.lost |= r.missed; positions != r.positions {
		r.Saw("%v saves its positions, %d and %d", r, positions[0].record, positions[1].record)
		r.positions = positions
		r.checkPositions()
	}
}
