package consumer

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
)

// pollInterval is how often a replica looks for parked events that were left to
// it by another replica or by an operator.
const pollInterval = time.Second

// punctualRetries is how many failures of an event a replica sets a timer for.
// Later ones go to whichever replica polls first, or one that cannot handle the
// event would keep it from one that can.
const punctualRetries = 3

// Back-off while the database is unavailable.
const (
	firstOutageDelay   = 50 * time.Millisecond
	longestOutageDelay = 2 * time.Second
)

// AddTo makes router feed the consumer from topic, and may be called for several
// topics. The router's middleware sees live events and parked ones alike. Its
// Run fails if the schema is not the one that this program needs.
//
// A message is acked only once the database has it: applied, parked, set aside
// or found a duplicate. While the database is away, it is kept and tried again.
func (c *Consumer) AddTo(router *message.Router, topic string, sub message.Subscriber) *message.Handler {
	return router.AddConsumerHandler(c.config.Name+"/"+topic, topic, subscriber{sub, c}, handleMessage)
}

// subscriber stands between the user's subscriber and the router.
type subscriber struct {
	message.Subscriber
	c *Consumer
}

// String is the name that the router gives to its logs and metrics.
func (s subscriber) String() string {
	if named, ok := s.Subscriber.(fmt.Stringer); ok {
		return named.String()
	}
	return fmt.Sprintf("%T", s.Subscriber)
}

func (s subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	if err := s.c.checkSchema(ctx); err != nil {
		return nil, err
	}
	live, err := s.Subscriber.Subscribe(ctx, topic)
	if err != nil {
		return nil, err
	}
	sub := &subscription{
		Consumer: s.c, topic: topic, queue: newQueue(s.c.config.MaxBatch),
		out: make(chan *message.Message), nudged: make(chan struct{}, 1),
	}
	go sub.serve(ctx, live)
	return sub.out, nil
}

// subscription merges a topic's live and parked events into one channel.
type subscription struct {
	*Consumer
	topic  string
	queue  *queue
	out    chan *message.Message
	nudged chan struct{}
	// retrying counts the polled events that are not yet settled.
	retrying atomic.Int64
}

func (s *subscription) serve(ctx context.Context, live <-chan *message.Message) {
	ctx, stop := context.WithCancel(ctx)
	context.AfterFunc(ctx, s.queue.close)
	var running sync.WaitGroup
	running.Go(func() { s.poll(ctx) })
	for range s.config.Concurrency {
		running.Go(func() { s.work(ctx) })
	}
	for msg := range live {
		s.queue.put(&delivery{entry: s.entryOf(msg, s.topic), live: msg}, true)
	}
	stop()
	running.Wait()
	close(s.out)
}

func (s *subscription) work(ctx context.Context) {
	ch, runner := &chain{queue: s.queue}, newRunner()
	defer close(runner)
	for j := ch.take(); j.group != nil; j = ch.take() {
		j.group[0].runner = runner
		s.settle(ctx, j.group)
		ch.drop(ctx, j.group[0].entry)
		for _, d := range j.group {
			s.followUp(ctx, d)
		}
		s.queue.release(j)
	}
}

// followUp arranges what a settled delivery leaves to do. It runs while the
// worker still has the lane, so woken events get in line before later live ones.
func (s *subscription) followUp(ctx context.Context, d *delivery) {
	if d.polled {
		s.retrying.Add(-1)
		s.nudge()
	}
	if d.cause == Failed && d.attempts <= punctualRetries {
		time.AfterFunc(d.retryIn, s.nudge)
	}
	if !d.woke {
		return
	}
	limit := s.config.MaxBatch
	if s.queue.full() {
		limit = 1
	}
	// On an error they stay parked, and are polled when their lease ends.
	entries, _ := s.claimRun(ctx, d.event.Aggregate, limit)
	for _, e := range entries {
		s.queue.put(&delivery{entry: e}, false)
	}
}

func (s *subscription) nudge() {
	select {
	case s.nudged <- struct{}{}:
	default:
	}
}

// poll queues parked events whose next try has come. They get half of the
// workers at most, so that handlers that hang cannot crowd out live events.
func (s *subscription) poll(ctx context.Context) {
	share := max(1, s.config.Concurrency/2)
	for outages := 0; ; {
		if free := share - int(s.retrying.Load()); free > 0 {
			entries, err := s.claimDue(ctx, s.topic, free)
			if err != nil {
				if outages++; !s.sitOut(ctx, outages, err) {
					return
				}
				continue
			}
			outages = 0
			s.retrying.Add(int64(len(entries)))
			for _, e := range entries {
				s.queue.put(&delivery{entry: e, polled: true}, false)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-s.nudged:
		case <-time.After(retry.Delay(1, pollInterval, pollInterval)): // Jitter keeps replicas out of step.
		}
	}
}

// sitOut waits after so many database errors in a row. It returns false once ctx ends.
func (s *subscription) sitOut(ctx context.Context, outages int, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	delay := retry.Delay(outages, firstOutageDelay, longestOutageDelay)
	s.log.Warn("database unavailable", "topic", s.topic, "retry_in", delay, "error", pg.ErrorText(err))
	return retry.Sleep(ctx, delay)
}
