package main

import (
	"time"

	"github.com/inorder/inorder/bench/ours"
	"github.com/inorder/inorder/bench/peer"
	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
)

// briefRetention lets a sweep do its share within a run.
const briefRetention = time.Second

func lifeRows() []row {
	life := func(p rig.Pipeline, n int) func(*rig.Run) { return rig.WholeLife(p, rig.Load{Transactions: n}) }
	service := func(h ours.Handling) rig.Pipeline {
		return ours.Life{Fixture: ours.Empty, Handling: h, Retention: briefRetention}.Pipeline()
	}
	whole := row{
		name:    "whole-life",
		title:   "16 writers of a business row and an event, until each event's effect has committed, with retention running",
		brokers: apache,
		sides: []side{
			{"batch handler", life(service(ours.Batches), 32_000)},
			{"shared commits", life(service(ours.SharedCommits), 32_000)},
			{"defaults", life(service(ours.OneByOne), 24_000)},
			{"textbook", life(peer.WithInbox(peer.SweptTextbook(peer.Franz, briefRetention)), 24_000)},
			{"Debezium", peer.WarmedUp(life(peer.WithInbox(peer.SweptDebezium(briefRetention)), 24_000))},
		},
	}
	for i, target := range []float64{2, 1.5, 1} {
		for _, other := range []string{"textbook", "Debezium"} {
			whole.goals = append(whole.goals, report.Ratio(rig.Rate, whole.sides[i].name, other).AtLeast(target))
		}
	}
	for _, s := range whole.sides {
		whole.goals = append(whole.goals, report.Figure(rig.WAL, s.name))
	}
	return append([]row{whole}, agedRows()...)
}

func agedRows() []row {
	aged := ours.Aged(20_000_000)
	life := func(fixture rig.Fixture, aggregates rig.IDs, events ours.EventIDs) func(*rig.Run) {
		return rig.WholeLife(ours.Life{Fixture: fixture, Handling: ours.Batches, IDs: events}.Pipeline(), rig.Load{Transactions: 24_000, IDs: aggregates})
	}
	appends := func(fixture rig.Fixture, events ours.EventIDs) func(*rig.Run) {
		return rig.Append(ours.ServiceTx(fixture, events), rig.Load{Transactions: 12_000})
	}
	return []row{{
		name:    "aged",
		title:   "the whole life with a batch handler, beside 20,000,000 retained events, and in an empty database; nothing expires",
		brokers: apache,
		sides: []side{
			{"rising ids", life(aged, rig.RisingIDs, ours.Generated)},
			{"rising, empty", life(ours.Empty, rig.RisingIDs, ours.Generated)},
			{"random ids", life(aged, rig.RandomIDs, ours.Generated)},
			{"random, empty", life(ours.Empty, rig.RandomIDs, ours.Generated)},
			{"given event ids", life(aged, rig.RisingIDs, ours.Given)},
			{"given, empty", life(ours.Empty, rig.RisingIDs, ours.Given)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Rate, "rising ids", "rising, empty").AtLeast(0.9),
			report.Ratio(rig.Rate, "random ids", "random, empty").AtLeast(0.7),
			report.Ratio(rig.Rate, "given event ids", "given, empty"),
			report.Figure(rig.WAL, "rising ids"), report.Figure(rig.WAL, "random ids"), report.Figure(rig.WAL, "given event ids"),
		},
	}, {
		name:    "aged-append",
		title:   "the writers alone, in the same two databases",
		brokers: noBroker,
		sides: []side{
			{"generated ids", appends(aged, ours.Generated)}, {"generated, empty", appends(ours.Empty, ours.Generated)},
			{"given ids", appends(aged, ours.Given)}, {"given, empty", appends(ours.Empty, ours.Given)},
		},
		goals: []report.Goal{
			report.Ratio(rig.WAL, "generated ids", "generated, empty").AtMost(1.3),
			report.Ratio(rig.WAL, "given ids", "given, empty"),
			report.Ratio(rig.Transactions, "generated ids", "generated, empty"),
			report.Ratio(rig.Transactions, "given ids", "given, empty"),
		},
	}, {
		name:    "disk",
		title:   "100,000 retained JSON events, in blocks and in the table that writers touch",
		brokers: fake,
		sides: []side{
			{"generated ids", ours.Retained(100_000, ours.Generated, true)},
			{"given ids", ours.Retained(100_000, ours.Given, true)},
			{"not moved", ours.Retained(100_000, ours.Generated, false)},
		},
		goals: []report.Goal{
			report.Figure(ours.Disk, "generated ids").AtMost(218), // A third of the 655 B that the first release took.
			report.Ratio(ours.Disk, "generated ids", "not moved"),
			report.Figure(ours.Disk, "given ids"), report.Figure(ours.CursorDisk, "generated ids"), report.Figure(ours.Payload, "generated ids"),
		},
	}}
}

func writerRows() []row {
	near, far := rig.Load{Transactions: 24_000}, rig.Load{Transactions: 10_000, Distance: time.Millisecond}
	tx := ours.ServiceTx(ours.Empty, ours.Generated)
	return []row{{
		name:    "append",
		title:   "16 writers of a business row and one event, as statements from Go and as one statement of SQL",
		brokers: noBroker,
		sides: []side{
			{"Service.Tx", rig.Append(tx, near)},
			{"INSERT", rig.Append(peer.InsertFromGo, near)},
			{"pipelined INSERT", rig.Append(peer.InsertPipelined, near)},
			{"Append", rig.Append(ours.AppendFromGo, near)},
			{"append in SQL", rig.Append(ours.AppendFromSQL, near)},
			{"INSERT in SQL", rig.Append(peer.InsertFromSQL, near)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Transactions, "Service.Tx", "INSERT").AtLeast(1.1),
			report.Ratio(rig.Transactions, "Service.Tx", "pipelined INSERT"),
			report.Ratio(rig.Transactions, "Append", "INSERT"),
			report.Ratio(rig.Transactions, "append in SQL", "INSERT in SQL"),
		},
	}, {
		name:    "append-1ms",
		title:   "the same, with 1 ms added to each round trip",
		brokers: noBroker,
		sides: []side{
			{"Service.Tx", rig.Append(tx, far)},
			{"INSERT", rig.Append(peer.InsertFromGo, far)},
			{"pipelined INSERT", rig.Append(peer.InsertPipelined, far)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Transactions, "Service.Tx", "INSERT").AtLeast(1.3),
			report.Ratio(rig.Transactions, "Service.Tx", "pipelined INSERT"),
		},
	}, {
		name:    "contended",
		title:   "writers that all append to one aggregate through Service.Tx, for 3 s",
		brokers: noBroker,
		sides:   []side{{"50 writers", ours.Contended(50, 3*time.Second)}, {"5 writers", ours.Contended(5, 3*time.Second)}},
		goals:   []report.Goal{report.Ratio(rig.Transactions, "50 writers", "5 writers").AtLeast(0.8)},
	}}
}

func applicationRows() []row {
	const events, noEvents = true, false
	return []row{{
		name:    "consumer",
		title:   "a handler that writes a row for each event of a full topic, with 16 transactions at once",
		brokers: []rig.Broker{rig.Real, rig.Fake},
		sides: []side{
			{"one by one", rig.Consume(ours.Consumer(ours.OneByOne), 32_000)},
			{"shared commits", rig.Consume(ours.Consumer(ours.SharedCommits), 80_000)},
			{"batch handler", rig.Consume(ours.Consumer(ours.Batches), 240_000)},
			{"inbox", rig.Consume(peer.Inbox, 32_000)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Rate, "one by one", "inbox").AtLeast(0.95),
			report.Ratio(rig.Rate, "shared commits", "inbox").AtLeast(2.5),
			report.Ratio(rig.Rate, "batch handler", "inbox").AtLeast(10),
		},
	}, {
		name:    "saga",
		title:   "sagas of four steps that each write a row, 16 at once; with events, each step also publishes one through an outbox",
		brokers: apache,
		sides: []side{
			{"inorder", ours.LocalSagas(4_000, noEvents, 0)},
			{"DBOS", peer.DBOS(2_500, noEvents)},
			{"inorder with events", ours.LocalSagas(3_000, events, 0)},
			{"DBOS with events", peer.DBOS(2_000, events)},
			{"remote steps", ours.RemoteSagas(1_200, ours.OneByOne)},
			{"remote, shared commits", ours.RemoteSagas(1_200, ours.SharedCommits)},
			{"Temporal", peer.Temporal(240)},
		},
		goals: []report.Goal{
			report.Ratio(rig.Sagas, "inorder", "DBOS").AtLeast(2),
			report.Ratio(rig.Sagas, "inorder with events", "DBOS with events").AtLeast(1.5),
			report.Ratio(rig.Sagas, "inorder with events", "DBOS"),
			report.Ratio(rig.Sagas, "remote steps", "inorder with events").AtLeast(0.5),
			report.Ratio(rig.Sagas, "remote, shared commits", "inorder with events"),
			report.Ratio(rig.Sagas, "remote steps", "Temporal").AtLeast(3),
		},
	}, {
		name:    "waiting",
		title:   "the sagas with events, beside others that wait for a signal",
		brokers: fake,
		sides:   []side{{"1,000,000 waiting", ours.LocalSagas(3_000, events, 1_000_000)}, {"none", ours.LocalSagas(3_000, events, 0)}},
		goals:   []report.Goal{report.Ratio(rig.Sagas, "1,000,000 waiting", "none")},
	}, {
		name:    "idle-service",
		title:   "three replicas on their defaults; 9 events and 9 sagas of four remote steps in each run, each after more than 1 s of silence",
		brokers: apache,
		sides:   []side{{"inorder", ours.IdleService(3, 9)}},
		goals: []report.Goal{
			report.Figure(ours.SlowestEvent, "inorder").NeverAbove(25), report.Figure(ours.MedianEvent, "inorder"),
			report.Figure(ours.SlowestSaga, "inorder").NeverAbove(150), report.Figure(ours.MedianSaga, "inorder"),
		},
	}}
}
