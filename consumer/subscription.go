package consumer

// A live event's way:
//
//   - [subscription.receive] puts it in the queue, behind its aggregate's earlier ones.
//   - [subscription.work] takes it, with others if its handler takes batches.
//   - [subscription.throughRouter] shows it to the middleware, which hands it back.
//   - [Consumer.transact] judges it, calls its handler and commits.
//   - [subscription.settle] acks it, or has it parked, or tries again.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/telemetry"
	"github.com/inorder/inorder/internal/usertx"
	"github.com/inorder/inorder/subscribe"
)

// AddTo makes router feed the consumer from topic, and may be called for several
// topics. The router's middleware sees live events and parked ones alike. Its Run
// fails if the schema is not the one that this program needs, if the consumer has
// no handler, or if its name and the subscriber's group do not go together.
//
// A message is acked only once the database has it: applied, parked, set aside
// or found a duplicate. While the database is away, it is kept and tried again.
// When the router stops, handlers that are running get 25 seconds to finish.
func (c *Consumer) AddTo(router *message.Router, topic string, sub message.Subscriber) *message.Handler {
	host, _ := os.Hostname() // It only helps operators to find the replica.
	s := &subscription{
		Subscriber: sub, c: c, out: make(chan *message.Message), retryDue: make(chan struct{}, 1),
		Subscription: store.Subscription{Consumer: c.config.Name, Topic: topic, Replica: fmt.Sprintf("%s-%d-%.8s", host, os.Getpid(), rand.Text())},
	}
	if member, ok := sub.(subscribe.Member); ok {
		s.Group = member.Group()
	}
	c.observer.system.Store(new(telemetry.System(sub)))
	s.source, s.Positioned = sub.(subscribe.Source)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.subscriptions = append(c.subscriptions, s)
	return router.AddConsumerHandler(c.config.Name+"/"+topic, topic, s, handleMessage)
}

// subscription stands between the user's subscriber and the router. It merges a
// topic's live and parked events into one channel.
type subscription struct {
	message.Subscriber
	store.Subscription
	// source is the subscriber, if that keeps positions.
	source subscribe.Source
	c      *Consumer
	out    chan *message.Message

	pool  *usertx.Pool
	queue *queue
	// Nothing is begun once stop has ended. What has been goes on while working lasts.
	stop, working context.Context

	retryDue chan struct{}
	// paged is the weight of the paged deliveries that are unsettled.
	paged     atomic.Int64
	positions atomic.Pointer[positions]
	report    atomic.Pointer[report]
}

// String is the name that the router gives to its logs and metrics.
func (s *subscription) String() string {
	if named, ok := s.Subscriber.(fmt.Stringer); ok {
		return named.String()
	}
	return fmt.Sprintf("%T", s.Subscriber)
}

// Subscribe is called once, by the router.
func (s *subscription) Subscribe(ctx context.Context, _ string) (_ <-chan *message.Message, err error) {
	s.pool = usertx.NewPool(s.c.db, s.c.config.Concurrency, s.c.config.Timeout)
	s.pool.Patience, s.pool.ChainFor = s.c.direct.Patience, s.c.direct.ChainFor
	release, err := s.pool.Reserve()
	if err != nil {
		return nil, err
	}
	s.queue = newQueue(s.c.config.MaxBatch, s.pool.Size())
	var live <-chan *message.Message
	if err = s.join(ctx); err == nil {
		live, err = s.read(ctx)
	}
	if err != nil {
		s.leave(ctx)
		release()
		return nil, fmt.Errorf("consumer %s: %w", s.Consumer, err)
	}
	go func() {
		defer close(s.out)
		defer release()
		defer s.leave(ctx)
		s.serve(ctx, live)
	}()
	return s.out, nil
}

func (s *subscription) serve(ctx context.Context, live <-chan *message.Message) {
	stop, stopNow := context.WithCancel(ctx)
	working, endWork := usertx.Grace(stop, s.c.stopGrace)
	defer endWork()
	s.stop, s.working = stop, working
	context.AfterFunc(stop, s.queue.close)

	var running sync.WaitGroup
	running.Go(s.keepReporting)
	running.Go(s.retryParked)
	// For each transaction, another event is through the middleware and ready to begin with its commit.
	for range 2 * s.pool.Size() {
		running.Go(s.work)
	}
	for live != nil {
		s.receive(live)
		live = s.readAgain()
	}
	stopNow()
	running.Wait()
}

func (s *subscription) receive(live <-chan *message.Message) {
	positions := s.positions.Load()
	for msg := range live {
		d := s.c.received(msg, s.Topic)
		d.positions = positions
		s.queue.put(d)
	}
}

func (s *subscription) work() {
	for batch := s.queue.take(); batch != nil; batch = s.queue.take() {
		s.settle(batch)
		s.followUp(batch) // Before the release, so that woken events get in line ahead of later live ones.
		s.queue.release(batch)
	}
}

// maxUnclear is how many times in a row an event, alone, may lose a working
// connection before that counts as its own failure.
const maxUnclear = 2

// settle sees a sorted batch into the database, and acks what is there. It gives
// up only on a stop, or on a message that will come again.
func (s *subscription) settle(batch []*delivery) {
	unclear := 0
	for outages := 1; ; outages++ {
		if batch = unsettled(batch); len(batch) == 0 || s.stop.Err() != nil {
			return
		}
		alone := len(batch) == 1
		if batch[0].failure == nil || batch[0].route != notEvent { // Otherwise it is only to be set aside.
			s.throughRouter(batch)
		}

		var failed []*delivery
		for _, d := range batch {
			switch blame := usertx.BlameOf(d.err); {
			case d.done:
			case blame == usertx.Unclear && alone && unclear+1 >= maxUnclear, blame == usertx.Code, blame == usertx.Deadline:
				d.failure, failed = d.err, append(failed, d)
			case blame == usertx.Unclear:
				unclear++
			case d.failure != nil:
				failed = append(failed, d)
			default:
				unclear = 0
			}
		}
		if len(failed) > 0 {
			s.c.apply(s.scope(s.working), failed)
		}
		if batch = unsettled(batch); len(batch) == 0 {
			return
		}

		if !alone && slices.ContainsFunc(batch, func(d *delivery) bool { return usertx.BlameOf(d.err) == usertx.Unclear }) {
			for i := range batch {
				s.settle(batch[i : i+1])
			}
			return
		}
		s.sitOut(outages, batch[0].err)
	}
}

// unsettled answers the broker for what is finished, and returns the rest.
func unsettled(batch []*delivery) (rest []*delivery) {
	for _, d := range batch {
		switch {
		case d.done && d.live != nil:
			d.live.Ack()
		case d.done, d.goesApart():
		case d.positions.areStale(),
			// Its partition has moved during an outage.
			d.live != nil && d.live.Context().Err() != nil && d.err != nil && usertx.BlameOf(d.err) == usertx.NotCode:
			d.live.Nack()
		default:
			rest = append(rest, d)
		}
	}
	return rest
}

func (s *subscription) scope(call context.Context) scope {
	return scope{pool: s.pool, stop: s.stop, working: s.working, call: call}
}

// sitOut waits after so many database errors in a row.
func (s *subscription) sitOut(outages int, err error) {
	if s.stop.Err() == nil {
		delay := retry.Delay(outages, 50*time.Millisecond, 2*time.Second)
		if !errors.Is(err, errStale) { // That is no outage, and is logged once, when reading starts again.
			s.c.log.Warn("cannot use the database; will retry", "topic", s.Topic, "retry_in", delay, "error", pg.ErrorText(err))
		}
		retry.Sleep(s.stop, delay)
	}
}
