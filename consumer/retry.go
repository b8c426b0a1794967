package consumer

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/wake"
)

// pollEvery is how often a replica looks for parked events that were left to it by another replica or by an operator.
const pollEvery = time.Second

// punctualRetries is how many failures of an event a replica sets a timer for.
// Later ones go to whichever replica polls first, or one that cannot handle the
// event would keep it from one that can.
const punctualRetries = 3

// pageEvents is the most parked events that are claimed for the queue at once. The
// next page is claimed when half of one is left, by number or by size.
const pageEvents = 500

// pageWeight is a delivery's share of a page, which weighs [maxBatchBytes].
func (d *delivery) pageWeight() int64 { return int64(max(d.size(), maxBatchBytes/pageEvents)) }

// retryParked settles the parked events whose turn has come.
//
// Failed ones pass the queue by, each with a goroutine and a transaction of its own,
// so they wait behind no backlog. They get half of the connections at most, so that
// those which hang hold up no backlog either. The others, as after a repair, are a
// backlog themselves: they take turns with live events, and share transactions as those do.
func (s *subscription) retryParked() {
	var (
		running  sync.WaitGroup
		retrying atomic.Int64
	)
	defer running.Wait()
	for outages := 0; s.stop.Err() == nil; {
		var (
			failed, page []store.Parkable
			claims       []pg.Statement
		)
		if free := max(1, s.pool.Size()/2) - int(retrying.Load()); free > 0 {
			claims = append(claims, store.ClaimFailed(s.Consumer, s.Topic, free, &failed))
		}
		if s.paged.Load() <= maxBatchBytes/2 {
			claims = append(claims, store.ClaimPage(s.Consumer, s.Topic, s.report.Load().takeable, pageEvents, maxBatchBytes, &page))
		}
		if len(claims) > 0 {
			if err := s.pool.Run(s.stop, claims...); err != nil {
				outages++
				s.sitOut(outages, err)
				continue
			}
			outages = 0
		}
		for _, d := range s.c.claimed(failed) {
			retrying.Add(1)
			running.Go(func() {
				s.settle([]*delivery{d})
				s.followUp([]*delivery{d})
				retrying.Add(-1)
				s.wakeRetries()
			})
		}
		for _, d := range s.c.claimed(page) {
			d.paged = true
			s.paged.Add(d.pageWeight())
			s.queue.put(d)
		}
		select {
		case <-s.stop.Done():
		case <-s.retryDue:
		case <-time.After(retry.Delay(1, pollEvery, pollEvery)): // Jitter keeps replicas out of step.
		}
	}
}

func (s *subscription) wakeRetries() { wake.Signal(s.retryDue) }

// followUp arranges what settled deliveries leave to do.
func (s *subscription) followUp(batch []*delivery) {
	for _, d := range batch {
		if d.paged && !d.goesApart() {
			left := s.paged.Add(-d.pageWeight())
			halved := left <= maxBatchBytes/2 && left+d.pageWeight() > maxBatchBytes/2
			if (halved || left == 0) && d.cause != Unhandled { // That would be claimed again at once, until the next report.
				s.wakeRetries()
			}
		}
		if d.cause == Failed && d.attempts <= punctualRetries {
			time.AfterFunc(d.retryIn, s.wakeRetries)
		}
		// After an error the woken events stay parked, and are polled when their lease ends.
		var run []store.Parkable
		if d.woke && s.pool.Run(s.stop, store.ClaimRun(s.Consumer, d.Event.Aggregate, s.queue.claimLimit(), maxBatchBytes, &run)) == nil {
			for _, woken := range s.c.claimed(run) {
				s.queue.put(woken)
			}
		}
	}
}
