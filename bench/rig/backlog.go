package rig

import (
	"cmp"
	"context"
	"crypto/md5"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/inorder/inorder/outbox"
)

// The usual event.
const (
	PayloadBytes = 256
	PerAggregate = 4
	EventType    = "OrderChanged"
)

// Shape describes a backlog. Only Name and Events are required.
type Shape struct {
	Name   string
	Events int
	// Keys returns a function from each event's number, in turn, to its aggregate's.
	// The default is Even(PerAggregate).
	Keys         func(events int) func(n int) int
	PayloadBytes int
	Topics       int
	// Known is how many aggregates, with random UUIDs, have had one event published.
	Known int
}

// Usual is a backlog of the usual events.
func Usual(events int) Shape { return Shape{Name: "the usual shape", Events: events} }

// Even gives each aggregate the same number of events. A thousand aggregates
// are live at a time, and take turns.
func Even(perAggregate int) func(int) func(int) int {
	return func(events int) func(int) int {
		live := min(1000, max(events/perAggregate, 1))
		return func(n int) int { return n/(live*perAggregate)*live + n%live }
	}
}

// Random returns the same numbers for every side.
func Random() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

// Scaled returns the shape at the lab's scale, with its defaults.
func (l *Lab) Scaled(s Shape) Shape {
	s.Events, s.PayloadBytes, s.Topics = l.Size(s.Events), cmp.Or(s.PayloadBytes, PayloadBytes), max(s.Topics, 1)
	if s.Known > 0 {
		s.Known = l.Size(s.Known)
	}
	if s.Keys == nil {
		s.Keys = Even(PerAggregate)
	}
	return s
}

// Earlier is how many versions of each aggregate precede the backlog.
func (s Shape) Earlier() int64 { return int64(min(s.Known, 1)) }

// All yields the events of a scaled shape, in the order in which they happened.
func (s Shape) All() iter.Seq[outbox.Event] { return s.part(0, 1) }

// part yields the events of every so-manieth aggregate.
func (s Shape) part(part, parts int) iter.Seq[outbox.Event] {
	return func(yield func(outbox.Event) bool) {
		keyOf, counts := s.Keys(s.Events), map[int]int64{}
		for n := range s.Events {
			key := keyOf(n)
			id := fmt.Sprintf("order-%09d", key)
			if s.Known > 0 {
				key %= s.Known
				id = scatter(strconv.Itoa(key))
			}
			if key%parts != part {
				continue
			}
			counts[key]++
			if !yield(NewEvent(TopicName(key%s.Topics), id, s.Earlier()+counts[key], Payload(n, s.PayloadBytes))) {
				return
			}
		}
	}
}

// NewEvent returns an event whose id looks random, and chains to the one before.
func NewEvent(aggregateType, id string, version int64, payload []byte) outbox.Event {
	idOf := func(version int64) string { return scatter(id + "/" + strconv.FormatInt(version, 10)) }
	event := outbox.Event{
		Aggregate: outbox.Aggregate{Type: aggregateType, ID: id},
		Type:      EventType, Payload: payload, Version: version, ID: idOf(version), CreatedAt: time.Now(),
	}
	if version > 1 {
		event.PreviousID = idOf(version - 1)
	}
	return event
}

// scatter makes a UUID that looks random, and that SQL can repeat as md5(text)::uuid.
func scatter(text string) string { return uuid.UUID(md5.Sum([]byte(text))).String() }

const noiseBytes = 4 << 20

var noise = sync.OnceValue(func() []byte {
	bytes := make([]byte, 2*noiseBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bytes) // It cannot fail.
	return bytes
})

// Payload returns the nth payload, which must not be modified. It is random, so
// that neither PostgreSQL nor a producer gains by compressing it.
func Payload(n, size int) []byte { return noise()[n*4099%noiseBytes:][:size] }

// Table is a side's outbox table.
type Table struct {
	Name   string
	Create func(*DB)
	// Load and Append insert the rows of [Batch]. Load is for a backlog, and may
	// cut corners that leave the same rows; Append is what an application runs.
	Load, Append string
	// Logical is [Fixture.Logical].
	Logical bool
}

// Batch is the FROM item by which a table's statements receive events.
const Batch = `unnest($1::text[], $2::text[], $3::bigint[], $4::text[], $5::text[], $6::bytea[])
	AS e(aggregate_type, aggregate_id, version, id, previous_id, payload)`

// Insert runs a table's statement for the events, as one transaction.
func (db *DB) Insert(ctx context.Context, sql string, events []outbox.Event) error {
	var (
		types, aggregates, ids, previous []string
		versions                         []int64
		payloads                         [][]byte
	)
	for _, e := range events {
		types, aggregates = append(types, e.Aggregate.Type), append(aggregates, e.Aggregate.ID)
		ids, previous = append(ids, e.ID), append(previous, e.PreviousID)
		versions, payloads = append(versions, e.Version), append(payloads, e.Payload)
	}
	_, err := db.Pool.Exec(ctx, sql, types, aggregates, versions, ids, previous, payloads)
	return err
}

// Backlog is a table that holds a scaled shape, written by two connections in
// transactions of 100 events, or of 1 MB.
func (t Table) Backlog(s Shape) Fixture {
	const loaders = 2
	name := fmt.Sprintf("%s with %d events, %s", t.Name, s.Events, s.Name)
	return Fixture{Name: name, Logical: t.Logical, Build: func(db *DB) {
		t.Create(db)
		perTx := min(100, max(1e6/s.PayloadBytes, 1))
		Check(Workers(db.run.Ctx, loaders, func(ctx context.Context, loader int) error {
			var events []outbox.Event
			for event := range s.part(loader, loaders) {
				if events = append(events, event); len(events) == perTx {
					if err := db.Insert(ctx, t.Load, events); err != nil {
						return err
					}
					events = events[:0]
				}
			}
			return db.Insert(ctx, t.Load, events)
		}))
	}}
}

// Empty is the table with no events.
func (t Table) Empty() Fixture { return Fixture{Name: t.Name, Logical: t.Logical, Build: t.Create} }
