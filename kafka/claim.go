package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/inorder/inorder/internal/retry"
)

const (
	// maxInFlightBytes stops a partition short of MaxInFlight when payloads are large.
	maxInFlightBytes = 16 << 20
	// handoverGrace is how long a rebalance waits for handlers that are at work.
	handoverGrace = 2 * time.Second
	// reviewEvery is how often the messages behind a partition's oldest are looked
	// at. A goroutine to watch each one would cost more than all else done for it.
	reviewEvery = 250 * time.Millisecond
)

// flight is a record between its first delivery and its commit.
type flight struct {
	*delivery
	// awaited is set while the handler has the message, and has not been seen to answer.
	awaited, done bool
	nacks         int
	// againAt is when a nacked message is to be delivered again.
	againAt time.Time
}

// await waits for the handler's answer, or for the message's context to end.
func (f *flight) await() {
	defer f.cancel()
	f.awaited = false
	if f.done = isClosed(f.msg.Acked()) || f.acked(); !f.done {
		f.nacks++
		f.againAt = time.Now().Add(retry.Delay(f.nacks, 50*time.Millisecond, time.Second))
	}
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// window is a partition's flights, from the oldest that is not acked.
type window struct {
	session sarama.ConsumerGroupSession
	owned   context.Context
	flights []*flight
	bytes   int
	// unsent are the flights whose messages wait for the handler to take them.
	unsent []*flight
}

func (w *window) add(record *sarama.ConsumerMessage) {
	f := &flight{delivery: newDelivery(w.owned, record)}
	w.flights, w.unsent = append(w.flights, f), append(w.unsent, f)
	w.bytes += len(record.Value)
}

// advance marks for commit the offsets that are acked without a gap.
func (w *window) advance() {
	var last *sarama.ConsumerMessage
	for len(w.flights) > 0 {
		f := w.flights[0]
		if f.awaited && isClosed(f.msg.Acked()) {
			f.await()
		}
		if !f.done {
			break
		}
		last = f.record
		w.bytes -= len(last.Value)
		w.flights[0], w.flights = nil, w.flights[1:]
	}
	if last != nil {
		w.session.MarkMessage(last, "")
	}
}

// review takes every answer, and lines up the nacked messages whose time has come.
// It returns the time until the next review.
func (w *window) review() time.Duration {
	next := reviewEvery
	for _, f := range w.flights {
		if f.awaited && (isClosed(f.msg.Acked()) || isClosed(f.msg.Nacked())) {
			f.await()
		}
		if f.againAt.IsZero() {
			continue
		}
		if wait := time.Until(f.againAt); wait > 0 {
			next = min(next, wait)
			continue
		}
		f.delivery, f.againAt = newDelivery(w.owned, f.record), time.Time{}
		w.unsent = append(w.unsent, f)
	}
	return next
}

// drain waits for the messages that the handler has.
func (w *window) drain() {
	for _, f := range w.flights {
		if f.awaited {
			f.await()
		}
	}
	w.advance()
}

func (*subscription) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*subscription) Cleanup(sarama.ConsumerGroupSession) error { return nil }

// ConsumeClaim delivers one partition until the session ends.
func (s *subscription) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	// Messages live a little longer than the session, so that a rebalance does not
	// abort, and then repeat, work that was nearly done.
	owned, disown := context.WithCancel(s.ctx)
	defer disown()
	w := window{session: session, owned: owned}
	defer func() {
		defer time.AfterFunc(handoverGrace, disown).Stop()
		w.drain()
	}()
	reviews := time.NewTimer(reviewEvery)
	defer reviews.Stop()

	restarted := claim.InitialOffset() == sarama.OffsetOldest
	for session.Context().Err() == nil {
		w.advance()
		var (
			records       <-chan *sarama.ConsumerMessage
			out           chan<- *message.Message
			msg           *message.Message
			acked, nacked <-chan struct{}
			review        <-chan time.Time
		)
		if len(w.unsent) > 0 {
			out, msg = s.out, w.unsent[0].msg
		} else if len(w.flights) < s.MaxInFlight && w.bytes < maxInFlightBytes {
			records = claim.Messages()
		}
		if len(w.flights) > 0 {
			review = reviews.C
			if oldest := w.flights[0]; oldest.awaited {
				acked, nacked = oldest.msg.Acked(), oldest.msg.Nacked()
			}
		}

		select {
		case record, open := <-records:
			if !open {
				return nil
			}
			if restarted {
				// If the topic was made anew, the group's old offset would skip its events later.
				session.ResetOffset(record.Topic, record.Partition, record.Offset, "")
				restarted = false
			}
			w.add(record)
		case out <- msg:
			w.unsent[0].awaited = true
			w.unsent = slices.Delete(w.unsent, 0, 1)
		case <-acked:
		case <-nacked:
			reviews.Reset(w.review())
		case <-review:
			reviews.Reset(w.review())
		case <-session.Context().Done():
		}
	}
	return nil
}
