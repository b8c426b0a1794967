package simulation

import (
	"slices"
	"strconv"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/internal/testharness/schedule"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/subscribe"
)

const maxPartitions = 2

// broker is one topic, and the network in front of it, which keeps no order.
type broker struct {
	sends      []*send
	logs       [maxPartitions]log
	partitions int
	// shift changes when the topic gains partitions, which moves aggregates.
	shift int
	// confirmed are the events whose acks have reached a relay.
	confirmed set
	// everRefused are the aggregates of which the broker has refused an event.
	everRefused set
}

type log struct {
	records []*outbox.Event
	// Records before start have expired. Those before base went with an earlier topic, so offsets count from there.
	start, base int
}

// send is a record between a relay and the broker.
type send struct {
	cursor.Flight
	from                   *session
	stored, late, answered bool
}

func (s *send) awaited() bool { return !s.answered && !s.from.over }

// dispatch is a wave of the relay's dispatcher.
func (r *relay) dispatch() {
	for !r.paused {
		flight, ok := r.window.Next()
		if !ok {
			return
		}
		flight.Event.Outbox = ours
		r.Saw("%v sends %v", r, name(flight.Event))
		r.checkSend(flight.Event)
		r.sends = append(r.sends, &send{Flight: flight, from: r.session})
	}
}

func (b *broker) add(e *outbox.Event) {
	l := &b.logs[(model.Index(e.Aggregate)+b.shift)%b.partitions]
	l.records = append(l.records, e)
}

// carry takes a record to the broker, and perhaps its ack back.
func (w *world) carry() {
	s := schedule.Pick(w.Run, w.sends)
	switch {
	case s == nil || s.from.frozen:
		return
	case s.stored:
	case w.refused.has(s.Event) && s.Event.Type != outbox.Skipped:
		w.refuse(s)
		return
	case w.unavailable.has(s.Event):
		w.Saw("the broker cannot take %v", name(s.Event))
		w.fail(s, cursor.Unavailable)
		return
	default:
		if w.keep(s); !w.calm && w.OneIn(4) {
			return
		}
	}
	if s.awaited() {
		w.Saw("%v is confirmed", name(s.Event))
		w.confirmed |= only(s.Event)
		s.from.window.Confirm(s.Flight)
	}
	w.forget(s)
}

func (w *world) keep(s *send) {
	if s.stored {
		return
	}
	if s.stored = true; s.awaited() {
		w.Saw("the broker stores %v", name(s.Event))
	} else {
		w.Saw("the broker stores %v, which nobody waits for any more", name(s.Event))
	}
	w.add(s.Event)
}

func (w *world) forget(s *send) {
	w.sends = slices.DeleteFunc(w.sends, func(other *send) bool { return other == s })
}

func (w *world) refuse(s *send) {
	w.Saw("the broker refuses %v", name(s.Event))
	w.everRefused |= one(model.Index(s.Event.Aggregate))
	w.fail(s, cursor.Refused)
}

func (w *world) fail(s *send, reason cursor.Reason) {
	if s.awaited() {
		s.from.window.Fail(s.Flight, reason, "")
	}
	w.forget(s)
}

func (w *world) failSend() {
	switch s := schedule.Pick(w.Run, w.sends); {
	case s == nil:
	case s.stored || w.OneIn(3):
		w.keep(s)
		w.Saw("the ack of %v is lost", name(s.Event))
		w.fail(s, cursor.Unavailable)
	case !w.OneIn(3):
		w.refuse(s)
	default:
		w.Saw("%v is lost on its way", name(s.Event))
		w.fail(s, cursor.Unavailable)
	}
}

func (w *world) delayAck() {
	switch s := schedule.Pick(w.Run, w.sends); {
	case s == nil || !s.awaited():
	case !s.late && w.OneIn(2):
		w.Saw("the ack of %v is late", name(s.Event))
		s.late = true
		s.from.window.Late(s.Flight)
	default:
		w.Saw("the wait for the ack of %v times out", name(s.Event))
		s.answered = true
		s.from.window.Fail(s.Flight, cursor.Unavailable, "")
	}
}

func (w *world) expireRecords() {
	partition := w.Below(w.partitions)
	if l := &w.logs[partition]; l.start < len(l.records) {
		l.start += 1 + w.Below(len(l.records)-l.start)
		w.Saw("the first %d records of partition %d have expired", l.start, partition)
	}
}

func (w *world) recreateTopic() {
	if !w.OneIn(3) {
		return
	}
	for i := range w.logs {
		l := &w.logs[i]
		l.start, l.base = len(l.records), len(l.records)
	}
	w.Saw("the topic is deleted and made anew")
}

// place is a position, as a number among all the records that a partition has ever had.
type place struct{ base, record int }

// resume asks the product where to read on from a position, and whether anything was lost.
func (l *log) resume(from place) (at place, loss subscribe.LossCause) {
	partition := cursor.Log{
		TopicID: strconv.Itoa(l.base),
		Oldest:  cursor.Sample{Offset: int64(l.start - l.base), At: beginning},
		End:     cursor.Sample{Offset: int64(len(l.records) - l.base), At: beginning},
	}.Check(subscribe.Position{TopicID: strconv.Itoa(from.base), Offset: int64(from.record - from.base)})
	if len(partition.Losses) > 0 {
		loss = partition.Losses[0].Cause
	}
	return place{l.base, l.base + int(partition.Offset)}, loss
}

func (w *world) repartition() {
	if w.partitions > 1 {
		w.shift++
		w.Saw("the aggregates move to other partitions")
	}
}

// intrude is another producer that has an aggregate of the same name.
func (w *world) intrude() {
	if stream := w.Below(w.streams); len(w.events) < maxEvents && w.forked&one(stream) == 0 && w.OneIn(3) {
		e := w.newEvent(stream, 1, usualType)
		e.Outbox = theirs
		w.forked |= one(stream)
		w.add(e)
		w.Saw("another outbox publishes %v", name(e))
	}
}
