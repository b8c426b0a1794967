package simulation

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/testharness/model"
	"github.com/inorder/inorder/internal/testharness/schedule"
	"github.com/inorder/inorder/outbox"
)

func TestSchedulesKeepThePromises(t *testing.T) { simulation.Test(t) }

func TestASeedReplaysExactly(t *testing.T) { simulation.TestReplay(t) }

type move = schedule.Move[*world]

var simulation = schedule.Simulation[*world]{
	Steps: 200, New: newWorld, Check: (*world).check, Finish: (*world).finish,
	Expected: slices.Sorted(maps.Values(raiseLines)),
	Moves: []move{
		{Weight: 7, Do: (*world).produce},
		{Weight: 18, Do: ofRelay((*relay).work)},
		{Weight: 2, Do: ofRelay((*relay).write)},
		{Weight: 10, Do: (*world).carry},
		{Weight: 12, Do: ofReplica((*replica).work)},
		{Weight: 3, Do: ofReplica((*replica).claim)},
		{Weight: 2, Do: ofReplica((*replica).savePositions)},
		{Weight: 1, Do: ofReplica((*replica).report)},
		{Weight: 2, Do: (*world).maintain},
		{Weight: 1, Do: (*world).saveLate},
		{Weight: 3, Do: func(w *world) { w.now += time.Duration(w.Below(4)) * time.Second }},
	},
	Faults: []move{
		{Weight: 2, Do: (*world).numberAhead},
		{Weight: 1, Do: (*world).rollBack},
		{Weight: 2, Do: (*world).poison},
		{Weight: 1, Do: (*world).mendOne},
		{Weight: 1, Do: (*world).jumpClock},
		{Weight: 2, Do: (*world).restore},

		{Weight: 1, Do: ofRelay((*relay).crash)},
		{Weight: 1, Do: ofRelay((*relay).stop)},
		{Weight: 3, Do: ofRelay((*relay).freeze)},
		{Weight: 1, Do: (*world).expireLease},
		{Weight: 1, Do: ofRelay((*relay).failRead)},
		{Weight: 2, Do: ofRelay((*relay).failSave)},

		{Weight: 3, Do: (*world).failSend},
		{Weight: 2, Do: (*world).delayAck},
		{Weight: 1, Do: (*world).expireRecords},
		{Weight: 1, Do: (*world).recreateTopic},
		{Weight: 1, Do: (*world).repartition},
		{Weight: 1, Do: (*world).intrude},

		{Weight: 1, Do: ofReplica((*replica).crash)},
		{Weight: 1, Do: ofReplica((*replica).deploy)},
		{Weight: 2, Do: ofReplica((*replica).failTransaction)},
		{Weight: 2, Do: ofReplica((*replica).shelve)},
		{Weight: 1, Do: ofConsumer((*consumer).restore)},

		{Weight: 2, Do: (*world).tendHold},
		{Weight: 1, Do: (*world).republish},
		{Weight: 1, Do: ofConsumer((*consumer).reset)},
		{Weight: 1, Do: ofConsumer((*consumer).giveUpType)},
		{Weight: 1, Do: ofConsumer(func(c *consumer) { c.repair(c.Below(c.streams)) })},
		{Weight: 1, Do: ofConsumer(func(c *consumer) { c.accept(c.Below(c.streams)) })},
		{Weight: 2, Do: ofConsumer(func(c *consumer) { c.tendParked(c.Below(c.streams)) })},
	},
}

func ofRelay(do func(*relay)) func(*world) {
	return func(w *world) { do(schedule.Pick(w.Run, w.relays)) }
}

func ofConsumer(do func(*consumer)) func(*world) {
	return func(w *world) { do(schedule.Pick(w.Run, w.consumers)) }
}

func ofReplica(do func(*replica)) func(*world) {
	return ofConsumer(func(c *consumer) { do(schedule.Pick(c.Run, c.replicas)) })
}

// world is one outbox, with all that writes to it and reads from it.
type world struct {
	*schedule.Run
	now     time.Duration
	streams int // the number of aggregates
	// calm means that the faults have stopped.
	calm bool

	producer
	broker
	relays []*relay
	// started counts the relays' processes.
	started     int
	maxAttempts int
	// lateSaves have left their relays, and may yet reach the database.
	lateSaves []*save
	consumers []*consumer
}

func newWorld(r *schedule.Run) *world {
	w := &world{Run: r, streams: 1 + r.Below(3), maxAttempts: max(1, r.Below(4))}
	w.db, w.heavy, w.partitions = model.NewOutbox(&w.now, 1+r.Below(3)), r.OneIn(3), 1+r.Below(maxPartitions)
	if r.OneIn(2) {
		w.db.PageRows = 1 + r.Below(4)
	}
	for range 1 + r.Below(3) {
		w.relays = append(w.relays, &relay{world: w})
	}
	for i := range 1 + r.Below(5)/4 {
		w.consumers = append(w.consumers, newConsumer(w, i))
	}
	w.Saw("a world of %d aggregates, %d shards, %d relays, %d partitions and %d consumers",
		w.streams, len(w.db.Shards), len(w.relays), w.partitions, len(w.consumers))
	return w
}

var (
	aggregates = [model.Aggregates]outbox.Aggregate{{ID: "a"}, {ID: "b"}, {ID: "c"}, {ID: "d"}}
	// numerals are the ids of events and of relays.
	numerals = func() (numerals [100]string) {
		for i := range numerals {
			numerals[i] = fmt.Sprintf("%02d", i)
		}
		return numerals
	}()
	beginning = time.Unix(1e9, 0)
)

// set is a set of events, or of versions or aggregates.
type set uint64

func one[N int | int64](n N) set { return 1 << n }

// between is the versions from first to last.
func between(first, last int64) set { return (one(last+1) - 1) &^ (one(first) - 1) }

func only(e *outbox.Event) set { return one(int(e.ID[0]-'0')*10 + int(e.ID[1]-'0')) }

func (s set) has(e *outbox.Event) bool { return s&only(e) != 0 }

// named prints version 3 of aggregate a, whose id is 07, as "a3#07".
type named outbox.Event

func name(e *outbox.Event) *named { return (*named)(e) }

func (e *named) String() string {
	text := fmt.Sprintf("%s%d#%s", e.Aggregate.ID, e.Version, e.ID)
	if e.Type == outbox.Skipped {
		return "the marker " + text
	}
	return text
}

// letter prints an aggregate by its index.
type letter uint8

func (l letter) String() string { return aggregates[l].ID }
