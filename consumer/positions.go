package consumer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/subscribe"
)

// read subscribes to the topic, from the database's positions if the subscriber can.
func (s *subscription) read(ctx context.Context) (<-chan *message.Message, error) {
	if s.source == nil {
		return s.Subscriber.Subscribe(ctx, s.Topic)
	}
	ctx, end := context.WithCancel(ctx)
	p := &positions{s: s, Registration: s.c.registration.Load(), end: end}
	s.positions.Store(p)
	return s.source.SubscribeFrom(ctx, s.Topic, p)
}

// readAgain subscribes anew if the last reading ended because its positions were stale. Otherwise it returns nil.
func (s *subscription) readAgain() <-chan *message.Message {
	if !s.positions.Load().areStale() {
		return nil
	}
	s.c.log.Warn("the consumer was reset, or its database restarted or was wound back; reading again from the stored positions", "topic", s.Topic)
	for outages := 1; s.stop.Err() == nil; outages++ {
		if err := s.reportNow(s.stop); err != nil {
			s.sitOut(outages, err)
			continue
		}
		live, err := s.read(s.stop)
		if err != nil && s.stop.Err() == nil {
			s.c.log.Error("cannot subscribe again", "topic", s.Topic, "error", err)
		}
		return live
	}
	return nil
}

// positions is a [subscribe.Positions] for one epoch of the consumer. An ack from
// one epoch must not move a position in the next, where its effect may be gone.
type positions struct {
	*store.Registration
	s     *subscription
	end   context.CancelFunc
	stale atomic.Bool

	mu   sync.Mutex
	last store.Saved
	// The database's clock read theirs no later than ours read ours. So times
	// worked out from them are never too recent, however long a write waits.
	theirs, ours time.Time
}

func (p *positions) areStale() bool { return p != nil && p.stale.Load() }

func (p *positions) endAsStale() {
	p.stale.Store(true)
	p.end()
}

// clockMargin is how far the broker's clock may be behind the producer's. What
// is read from before the consumer's start is passed over.
const clockMargin = time.Hour

func (p *positions) Load(ctx context.Context, partitions []int32, total int) ([]subscribe.Start, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var now store.Registration
	stored := map[int32]subscribe.Position{}
	statements := append(p.s.LoadPositions(p.s.c.db.Schema, total, stored), store.ReadRegistration(p.s.Consumer, &now), store.ReadNow(&p.theirs))
	if err := p.s.pool.Run(ctx, statements...); err != nil {
		return nil, err
	}
	if p.ours = time.Now(); now.Epoch != p.Epoch {
		p.endAsStale()
		return nil, errStale
	}
	starts := make([]subscribe.Start, len(partitions))
	for i, partition := range partitions {
		start := subscribe.Start{Position: subscribe.Position{Partition: partition}}
		switch position, known := stored[partition]; {
		case known:
			start.From, start.Position = subscribe.Stored, position
		case p.Adopts:
			start.From = subscribe.Group
		case !p.StartAt.IsZero():
			start.From, start.Time = subscribe.Time, p.StartAt.Add(-clockMargin)
		case p.s.c.config.Start != FromFirstSeen:
			// It is owed everything. From offset 0, what the topic has already deleted is a loss.
			start.From, start.LeaderEpoch = subscribe.Stored, -1
		}
		starts[i] = start
	}
	return starts, nil
}

func (p *positions) Save(ctx context.Context, read []subscribe.Position, losses []subscribe.Loss) error {
	called := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.areStale() {
		return errStale
	}
	last, valid, theirs := p.last, false, time.Time{}
	statements := p.s.SavePositions(p.s.c.db.Schema, p.Epoch, p.theirs.Add(called.Sub(p.ours)), read, losses, &last, &valid)
	if err := p.s.pool.Run(ctx, append(statements, store.ReadNow(&theirs))...); err != nil {
		return err
	}
	if !valid {
		p.endAsStale()
		return errStale
	}
	p.last, p.theirs, p.ours = last, theirs, time.Now()
	for _, loss := range losses {
		p.s.c.log.Error("records were gone before the consumer read them; `inorder verify` finds and fetches their events",
			"topic", p.s.Topic, "partition", loss.Partition, "cause", loss.Cause, "from", loss.From, "to", loss.To)
	}
	return nil
}
