package main

import (
	"slices"
	"time"

	"github.com/inorder/inorder/bench/ours"
	"github.com/inorder/inorder/bench/peer"
	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/internal/testharness/tether"
	"github.com/inorder/inorder/relay"
)

// row is a comparison: sides that run in turn, and the figures to report.
type row struct {
	name, title string
	// brokers are those that it runs on unless a flag says otherwise.
	brokers []rig.Broker
	sides   []side
	goals   []report.Goal
}

type side struct {
	name    string
	measure func(*rig.Run)
}

var (
	apache   = []rig.Broker{rig.Real}
	fake     = []rig.Broker{rig.Fake}
	noBroker = []rig.Broker{""}

	// us is a relay with no settings.
	us = ours.Relay(relay.Config{})
	// usOnWAL has a server of its own, with wal_level=logical.
	usOnWAL = ours.Relay(relay.Config{Source: relay.WAL})
)

func allRows(runs int) []row {
	return slices.Concat(lifeRows(), writerRows(), applicationRows(), drainRows(), liveRows(runs), wideRows())
}

func drain(relay rig.Relay, events int) func(*rig.Run) { return rig.Drain(relay, rig.Usual(events), 0) }

func drainRows() []row {
	held := ours.Limits{MaxInFlight: 100, Distance: 10 * time.Millisecond}
	return []row{{
		name:    "drain",
		title:   "a backlog of 1,000,000 events of 256 B, 4 per aggregate; 12,000 for the Forwarder",
		brokers: apache,
		sides: []side{
			{"inorder", drain(us, 1_000_000)},
			{"Forwarder", drain(peer.Forwarder, 12_000)},
			{"textbook", drain(peer.Textbook(peer.Franz), 1_000_000)},
			{"Debezium", peer.WarmedUp(drain(peer.DebeziumForThroughput, 1_000_000))},
			{"delete queue", drain(peer.DeleteQueue(peer.OurClient), 1_000_000)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Rate, "inorder", "Forwarder").AtLeast(25),
			report.Ratio(rig.Rate, "inorder", "textbook").AtLeast(2),
			report.Ratio(rig.WAL, "inorder", "textbook").AtMost(0.2),
			report.Ratio(rig.Rate, "inorder", "Debezium").AtLeast(2),
			report.Ratio(rig.Rate, "inorder", "delete queue"),
		},
	}, {
		name:    "drain-sarama",
		title:   "a backlog of 400,000 (12,000 for the Forwarder), with the peers on sarama",
		brokers: fake,
		sides: []side{
			{"inorder", drain(us, 400_000)},
			{"Forwarder", drain(peer.Forwarder, 12_000)},
			{"textbook", drain(peer.Textbook(peer.Sarama), 400_000)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Rate, "inorder", "Forwarder").AtLeast(15),
			report.Ratio(rig.Rate, "inorder", "textbook").AtLeast(1.5),
		},
	}, {
		name:    "replicas-4",
		title:   "relay processes held to 100 events in flight each, with 10 ms acks, from when they share the shards evenly",
		brokers: apache,
		sides: []side{
			{"4 replicas", drain(ours.Replicas(4, held), 140_000)},
			{"1 replica", drain(ours.Replicas(1, held), 28_000)},
		},
		goals: []report.Goal{report.Ratio(rig.Rate, "4 replicas", "1 replica").AtLeast(3.5)},
	}, {
		name:    "replicas-8",
		title:   "relay processes with default settings on a backlog of 1,000,000, from when they share the shards evenly",
		brokers: apache,
		sides: []side{
			{"8 replicas", drain(ours.Replicas(8, ours.Limits{}), 1_000_000)},
			{"1 replica", drain(ours.Replicas(1, ours.Limits{}), 1_000_000)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Rate, "8 replicas", "1 replica"),
			report.Figure(rig.Duplicates, "8 replicas").NeverAbove(0),
		},
	}, {
		name:    "backlog",
		title:   "one relay process on backlogs of 5,000,000 and of 500,000, and on 600 payloads of 900 KB",
		brokers: apache,
		sides: []side{
			{"5,000,000", drain(ours.Replicas(1, ours.Limits{}), 5_000_000)},
			{"500,000", drain(ours.Replicas(1, ours.Limits{}), 500_000)},
			{"900 KB", rig.Drain(ours.Replicas(1, ours.Limits{}), rig.Shape{Name: "900 KB payloads", Events: 600, PayloadBytes: 900_000}, 0)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Rate, "5,000,000", "500,000").AtLeast(0.75),
			report.Figure(rig.PeakMemory, "5,000,000").NeverAbove(256),
			report.Figure(rig.PeakMemory, "500,000").NeverAbove(256),
			report.Figure(rig.PeakMemory, "900 KB").NeverAbove(256),
		},
	}}
}

func latency(relay rig.Relay) rig.Latency {
	return rig.Latency{Relay: relay, PerSecond: 5000, WarmUp: 2 * time.Second, Window: 4 * time.Second, Windows: 1}
}

func liveRows(runs int) []row {
	const retention, writing = briefRetention, 7 * time.Second
	// The five minutes are spent once, and the runs follow each other at their end.
	afterSnapshot := latency(us)
	afterSnapshot.OldSnapshot, afterSnapshot.WarmUp, afterSnapshot.Windows = true, 5*time.Minute, runs

	return []row{{
		name:    "sustained",
		title:   "16 writers append for 7 s, 5 events a transaction, while the relay publishes and the sweep deletes after 1 s",
		brokers: apache,
		sides: []side{
			{"inorder", rig.Sustain(ours.Relay(relay.Config{Retention: retention}), writing, ours.RowsSQL)},
			{"textbook", rig.Sustain(peer.SweptTextbook(peer.Franz, retention), writing, peer.RowsSQL)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Rate, "inorder", "textbook").AtLeast(0.85),
			report.Figure(rig.Swept, "inorder"), report.Figure(rig.Swept, "textbook"),
		},
	}, {
		name:    "sources",
		title:   "the same for 4 s without the sweep, with the other ways of finding events",
		brokers: fake,
		sides: []side{
			{"polling", rig.Sustain(us, 4*time.Second, ours.RowsSQL)},
			{"NOTIFY", rig.Sustain(ours.Relay(relay.Config{Listen: true}), 4*time.Second, ours.RowsSQL)},
			{"WAL source", rig.Sustain(usOnWAL, 4*time.Second, ours.RowsSQL)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Rate, "NOTIFY", "polling").AtLeast(0.95),
			report.Ratio(rig.Rate, "WAL source", "polling"),
		},
	}, {
		name:    "latency",
		title:   "from commit until a consumer has the event, at 5,000 events/s in an open loop, 5 events a transaction",
		brokers: apache,
		sides: []side{
			{"inorder", latency(us).Measure},
			{"WAL source", latency(usOnWAL).Measure},
			{"Debezium", peer.WarmedUp(latency(peer.DebeziumForLatency).Measure)},
			{"Forwarder", latency(peer.Forwarder).Measure},
		},
		goals: []report.Goal{
			report.Figure(rig.P99, "inorder").AtMost(25),
			report.Ratio(rig.P99, "inorder", "Debezium"),
			report.Ratio(rig.P99, "inorder", "Forwarder").AtMost(0.5),
			report.Figure(rig.P99, "WAL source").AtMost(25),
			report.Ratio(rig.P99, "WAL source", "Debezium").AtMost(0.5),
		},
	}, {
		name:    "snapshot",
		title:   "the same latency, after 5 minutes of that load with an unrelated snapshot open",
		brokers: apache,
		sides:   []side{{"none", latency(us).Measure}, {"old snapshot", afterSnapshot.Measure}},
		goals:   []report.Goal{report.Ratio(rig.P99, "old snapshot", "none").AtMost(1.5)},
	}, {
		name:    "idle",
		title:   "a relay process and all of PostgreSQL with nothing to do, and the first event after a silence",
		brokers: apache,
		sides:   []side{{"inorder", ours.Idle(5 * time.Second)}},
		goals: []report.Goal{
			report.Figure(ours.IdleCPU, "inorder").AtMost(1),
			report.Figure(ours.FirstEvent, "inorder").NeverAbove(250),
		},
	}, {
		name:    "wake-up",
		title:   "the first event after a silence, with each way of waking a relay",
		brokers: fake,
		sides: []side{
			{"in process", ours.WakeUp(ours.WokenRelay(relay.Config{}))},
			{"NOTIFY", ours.WakeUp(ours.Relay(relay.Config{Listen: true}))},
			{"WAL source", ours.WakeUp(usOnWAL)},
		},
		goals: []report.Goal{
			report.Figure(ours.FirstEvent, "in process").AtMost(10),
			report.Figure(ours.FirstEvent, "NOTIFY").AtMost(10),
			report.Figure(ours.FirstEvent, "WAL source").AtMost(10),
		},
	}, {
		name:    "handover",
		title:   "from a signal to one of two relay processes, at 1,000 events/s, until the other owns every shard",
		brokers: fake,
		sides:   []side{{"clean stop", ours.Handover(tether.Terminate)}, {"kill", ours.Handover(tether.Kill)}},
		goals: []report.Goal{
			report.Figure(ours.MoveTime, "clean stop").NeverAbove(1000),
			report.Figure(ours.MoveTime, "kill").NeverAbove(6000),
		},
	}}
}
