package main

import (
	"math/rand/v2"
	"time"

	"github.com/inorder/inorder/bench/ours"
	"github.com/inorder/inorder/bench/peer"
	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
)

// wideRows have no targets. They show which shapes cost more than the usual one.
func wideRows() []row {
	const events, slowAck = 200_000, 2 * time.Millisecond
	shaped := func(shape rig.Shape) side { return side{shape.Name, rig.Drain(us, shape, 0)} }
	wide := row{
		name:    "wide",
		title:   "inorder on 200,000 events of other shapes; 100,000 for the hot aggregate (which has 5%) and Zipf keys, 20,000 of 16 KB",
		brokers: fake,
		sides: []side{
			{"usual", drain(us, events)},
			shaped(rig.Shape{Name: "1 per aggregate", Events: events, Keys: rig.Even(1)}),
			shaped(rig.Shape{Name: "1,000 per aggregate", Events: events, Keys: rig.Even(1000)}),
			shaped(rig.Shape{Name: "one hot aggregate", Events: events / 2, Keys: oneHot}),
			shaped(rig.Shape{Name: "Zipf keys", Events: events / 2, Keys: zipf}),
			{"UUIDs over 5,000,000 cursors", ours.AmongCursors(events, 5_000_000)},
			shaped(rig.Shape{Name: "16 B payloads", Events: events, PayloadBytes: 16}),
			shaped(rig.Shape{Name: "16 KB payloads", Events: events / 10, PayloadBytes: 16_000}),
			shaped(rig.Shape{Name: "100 topics", Events: events, Topics: 100}),
			{"2 ms acks", rig.Drain(us, rig.Usual(events), slowAck)},
			{"100,000 held", ours.AmongHolds(events, 100_000)},
		},
	}
	for _, other := range wide.sides[1:] {
		wide.goals = append(wide.goals, report.Ratio(rig.Rate, other.name, "usual"))
	}

	one := func(events int) rig.Shape {
		return rig.Shape{Name: "one aggregate", Events: events, Keys: rig.Even(events)}
	}
	return []row{wide, {
		name:    "one-aggregate",
		title:   "a backlog of one aggregate, against the limit: sending from memory, one ack per event",
		brokers: fake,
		sides: []side{
			{"inorder", rig.Drain(us, one(10_000), 0)},
			{"limit", peer.OneAckPerEvent(one(10_000), 0)},
			{"inorder at 2 ms", rig.Drain(us, one(600), slowAck)},
			{"limit at 2 ms", peer.OneAckPerEvent(one(600), slowAck)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Rate, "inorder", "limit"),
			report.Ratio(rig.Rate, "inorder at 2 ms", "limit at 2 ms"),
		},
	}}
}

// oneHot gives every twentieth event to one aggregate.
func oneHot(events int) func(int) int {
	usual := rig.Even(rig.PerAggregate)(events)
	return func(n int) int {
		if n%20 == 0 {
			return 0
		}
		return usual(n)
	}
}

// zipf gives the hottest aggregate about an eighth of the events.
func zipf(events int) func(int) int {
	keys := rand.NewZipf(rig.Random(), 1.1, 1, uint64(events))
	return func(int) int { return int(keys.Uint64()) }
}
