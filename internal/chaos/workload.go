package main

import (
	"bytes"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/inorder/inorder/outbox"
)

// The aggregate types, which are also the topics. A tenth of the aggregates are payments.
const (
	orders   = "order"
	payments = "payment"
)

var topics = []string{orders, payments}

// What events say. One in 25 is noted, which the older release has no handler for.
const (
	changed = "changed"
	noted   = "noted"
)

// eventType tells topics apart, because a history expects events by their type alone.
func eventType(topic, verb string) string { return topic + " " + verb }

// A style is a way to append.
type style string

const (
	plain  style = "plain"  // The outbox chooses versions and ids.
	shared style = "shared" // Writers compete for the same aggregates' next versions.
	given  style = "given"  // Given versions, the later of which commit first.
	slow   style = "slow"   // Transactions stay open for seconds.
)

const writers = 2

// A lane is a writer's sequence of jobs in one style. They follow from the seed, so a new process can resume them.
type lane struct {
	name   string
	style  style
	events int
	seed   [2]uint64
}

// lanesOf returns a writer's lanes. All writers' lanes add up to opts.Events.
func lanesOf(opts options, writer int) []lane {
	total := (opts.Events + writer) / writers
	few := min(total/10, opts.Faults+15, 2*opts.Faults+1) // Their open transactions fill about a quarter of the run.
	third := (total - few) / 3
	lanes := []lane{
		{style: plain, events: total - few - 2*third}, {style: shared, events: third},
		{style: given, events: third}, {style: slow, events: few},
	}
	for i := range lanes {
		lanes[i].name = fmt.Sprint(lanes[i].style, writer)
		lanes[i].seed = [2]uint64{opts.Seed, uint64(1 + writer*len(lanes) + i)}
	}
	return lanes
}

// A job is events that a lane must commit.
type job struct {
	entries []entry
	through int           // the lane's count of events once the job is done
	linger  time.Duration // how long its transaction stays open
	abort   bool          // decoys are appended first, in a transaction that rolls back
	retract bool          // decoys are appended in its own transaction, under a savepoint that rolls back
	repeat  bool          // it runs twice, as after a commit whose outcome is unknown
}

// An entry is an event with the key of its business row.
type entry struct {
	outbox.Event
	token string
}

func (l lane) jobs() iter.Seq[job] {
	return func(yield func(job) bool) {
		random := rand.New(rand.NewPCG(l.seed[0], l.seed[1]))
		oneIn := func(n int) bool { return random.IntN(n) == 0 }
		versions := map[outbox.Aggregate]int64{}
		for n := 0; n < l.events; {
			j := job{abort: oneIn(20), retract: oneIn(20), repeat: oneIn(20)}
			size := 1 + random.IntN(60)
			switch {
			case l.style == slow && oneIn(10):
				size, j.linger = 1+size/7, 8*time.Second // past a relay's lease
			case l.style == slow:
				size, j.linger = 1+size/7, time.Duration(random.IntN(2000))*time.Millisecond
			case l.style == given && oneIn(20):
				j.linger = time.Duration(random.IntN(300)) * time.Millisecond // for a relay to meet the gap
			}
			for j.through = min(n+size, l.events); n < j.through; n++ {
				e := l.entry(n, random)
				if l.style == given {
					versions[e.Aggregate]++
					e.Version = versions[e.Aggregate]
				}
				j.entries = append(j.entries, e)
			}
			if !yield(j) {
				return
			}
		}
	}
}

// entry returns a lane's nth event. Most aggregates live for about ten events; a few are busy throughout.
func (l lane) entry(n int, random *rand.Rand) entry {
	number := 10 + n/10 + random.IntN(50)
	if random.IntN(20) == 0 {
		number = random.IntN(4)
	}
	owner := l.name
	if l.style == shared {
		owner = string(shared)
	}
	e := entry{token: fmt.Sprint(l.name, "#", n)}
	e.Aggregate = outbox.Aggregate{Type: orders, ID: fmt.Sprint(owner, "-", number)}
	if number%10 == 0 {
		e.Aggregate.Type = payments
	}
	e.Type, e.Payload = eventType(e.Aggregate.Type, changed), []byte(e.token+"\x00\xff")
	if random.IntN(25) == 0 {
		e.Type = eventType(e.Aggregate.Type, noted)
	}
	if random.IntN(5000) == 0 {
		e.Payload = bytes.Repeat(e.Payload, 20_000) // large enough to be stored out of line
	}
	if l.style != plain {
		e.ID = e.token
	}
	return e
}

// decoys returns events that take the same versions as entries would, and must never be seen.
func decoys(entries []entry) []entry {
	out := make([]entry, len(entries))
	for i, e := range entries {
		out[i].token = "decoy of " + e.token
		out[i].Event = outbox.Event{Aggregate: e.Aggregate, Version: e.Version, Type: "RolledBack", Payload: []byte{}}
	}
	return out
}
