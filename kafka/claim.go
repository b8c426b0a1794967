package kafka

import (
	"context"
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
)

// flight is a record between its first delivery and its commit.
type flight struct {
	record *sarama.ConsumerMessage
	acked  bool // Written before the flight lands.
	landed bool
}

// window is a partition's flights, from the oldest that is not acked.
type window struct {
	session  sarama.ConsumerGroupSession
	flights  []*flight
	bytes    int
	airborne int // Flights that have not landed.
}

func (w *window) add(f *flight) {
	w.flights = append(w.flights, f)
	w.bytes += len(f.record.Value)
	w.airborne++
}

// land marks for commit the offsets that are acked without a gap.
func (w *window) land(f *flight) {
	f.landed = true
	w.airborne--
	var last *sarama.ConsumerMessage
	for len(w.flights) > 0 && w.flights[0].landed && w.flights[0].acked {
		last = w.flights[0].record
		w.bytes -= len(last.Value)
		w.flights[0] = nil
		w.flights = w.flights[1:]
	}
	if last != nil {
		w.session.MarkMessage(last, "")
	}
}

func (*subscription) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*subscription) Cleanup(sarama.ConsumerGroupSession) error { return nil }

// ConsumeClaim delivers one partition until the session ends.
func (s *subscription) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	// Messages live a little longer than the session, so that a rebalance does not
	// abort, and then repeat, work that was nearly done.
	owned, disown := context.WithCancel(s.ctx)
	delivering, stopDelivering := context.WithCancel(session.Context())
	w := window{session: session}
	landings := make(chan *flight, min(s.MaxInFlight, 1024))
	defer func() {
		stopDelivering()
		grace := time.AfterFunc(handoverGrace, disown)
		for w.airborne > 0 {
			w.land(<-landings)
		}
		grace.Stop()
		disown()
	}()

	restarted := claim.InitialOffset() == sarama.OffsetOldest
	var next *delivery
	for {
		var records <-chan *sarama.ConsumerMessage
		var out chan<- *message.Message
		var msg *message.Message
		if next != nil {
			out, msg = s.out, next.msg
		} else if len(w.flights) < s.MaxInFlight && w.bytes < maxInFlightBytes {
			records = claim.Messages()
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
			next = newDelivery(owned, record)
		case out <- msg:
			d, f := next, &flight{record: next.record}
			next = nil
			w.add(f)
			go func() {
				f.acked = s.follow(owned, delivering, d)
				landings <- f
			}()
		case f := <-landings:
			w.land(f)
		case <-delivering.Done():
			return nil
		}
	}
}

// follow delivers a message again after each nack, and reports whether it was
// acked in the end.
func (s *subscription) follow(owned, delivering context.Context, d *delivery) bool {
	for nacks := 1; !d.acked(); nacks++ {
		if !retry.Sleep(delivering, retry.Delay(nacks, 50*time.Millisecond, time.Second)) || owned.Err() != nil {
			return false
		}
		d = newDelivery(owned, d.record)
		select {
		case s.out <- d.msg:
		case <-delivering.Done():
			return false
		}
	}
	return true
}
