package inordertest

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/inorder/inorder/outbox"
)

// A History records what happened to events, so that [History.Check] can judge it. The zero value is ready to use,
// and is safe for concurrent use. It keeps no payloads.
//
// Events are matched by aggregate and version. Type and payload must also match if both sides have a type, and ids
// if both have one.
type History struct {
	mu        sync.Mutex
	stories   map[outbox.Aggregate]*story
	inOrder   []*story
	consumers []consumer
}

// A story is all that happened to one aggregate, in the order recorded.
type story struct {
	aggregate outbox.Aggregate
	steps     []step
}

type step struct {
	stage       stage
	version     int64
	eventType   string
	payload, id uint64 // hashes; id is 0 if unknown
}

// A stage is how far an event got. Consumer i's is applied+i.
type stage int

const (
	committed stage = iota
	sent
	published
	confirmed
	applied
)

type consumer struct {
	name       string
	eventTypes []string
}

// Committed records that the events' transaction committed. Each needs its Version. Order and timing do not matter.
func (h *History) Committed(events ...outbox.Event) { h.record(committed, events...) }

// Sent records that an event is about to be handed to the broker. [History.Watch] calls it.
func (h *History) Sent(event outbox.Event) { h.record(sent, event) }

// Confirmed records the broker's confirmation, before the sender learns of it. [History.Watch] calls it.
func (h *History) Confirmed(event outbox.Event) { h.record(confirmed, event) }

// Published records events that the broker holds, in the broker's order, duplicates included.
func (h *History) Published(events ...outbox.Event) { h.record(published, events...) }

// Applied records effects of a consumer, in their order. A handler's transaction may still roll back, so have the
// handler insert a row, and record the rows afterwards.
func (h *History) Applied(consumer string, events ...outbox.Event) {
	h.mu.Lock()
	index := h.indexOf(consumer)
	h.mu.Unlock()
	h.record(applied+stage(index), events...)
}

// Expect says that a consumer must apply each committed event of the given types, or of every type if none is given.
// Without it a consumer that applied anything must apply everything, and one that applied nothing is unknown.
func (h *History) Expect(consumer string, eventTypes ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	index := h.indexOf(consumer)
	h.consumers[index].eventTypes = slices.Clone(eventTypes)
}

func (h *History) indexOf(name string) int {
	if i := slices.IndexFunc(h.consumers, func(c consumer) bool { return c.name == name }); i >= 0 {
		return i
	}
	h.consumers = append(h.consumers, consumer{name: name})
	return len(h.consumers) - 1
}

var hashSeed = maphash.MakeSeed()

func (h *History) record(at stage, events ...outbox.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stories == nil {
		h.stories = map[outbox.Aggregate]*story{}
	}
	for _, e := range events {
		s := h.stories[e.Aggregate]
		if s == nil {
			s = &story{aggregate: e.Aggregate}
			h.stories[e.Aggregate] = s
			h.inOrder = append(h.inOrder, s)
		}
		next := step{stage: at, version: e.Version, eventType: e.Type, payload: maphash.Bytes(hashSeed, e.Payload)}
		if e.ID != "" {
			next.id = maphash.String(hashSeed, e.ID)
		}
		s.steps = append(s.steps, next)
	}
}

// sameEvent tells a committed event from a rolled-back one that had taken the same version.
func (s step) sameEvent(other step) bool {
	sameID := s.id == 0 || other.id == 0 || s.id == other.id
	sameContent := s.eventType == "" || other.eventType == "" ||
		s.eventType == other.eventType && s.payload == other.payload
	return sameID && sameContent
}
