//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/internal/wal"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// troubles are the cases of TestEveryCommandOfferedRunsAsPrintedAndMendsItsFinding.
var troubles = map[string]func(*operator){
	"dead letters": func(o *operator) {
		o.append(1, strings.Repeat("big", 3000))
		o.append(2, strings.Repeat("BIG", 3000))
		o.relay("--max-attempts=1")
		o.take(0, o.awaitOffer("inspect 42", "refused version 1", "holds skip"))
		o.awaitOffer("inspect 42", "refused version 2", "holds retry")
		list := o.lookInto("held by a dead letter", "holds list", "42")
		o.mend("doctor", "takes 5000 bytes", "max.message.bytes")
		retry, _ := offerIn(list, "refused version 2", "holds retry")
		testharness.Eventually(o, "every broker to take it", func() bool {
			if o.status().DeadLetters > 0 {
				o.take(0, retry)
			}
			return o.status().Events == 0
		})
		o.awaitHealth()
		equal(o.fixture, "topic", []string{"1:", "2:BIG"}, o.published())
	},

	"outage": func(o *operator) {
		gate := testharness.NewProxy(o, o.kafka.Brokers()[0])
		gate.Refuse()
		o.append(1, "one")
		o.exec(`UPDATE events SET created_at = now() - interval '1 hour'`)
		o.relay("--kafka-brokers="+gate.Addr(), "--ack-timeout=1s")
		o.lookInto("held by a broker or topic that is unavailable", "holds list", "42")
		offers := []offer{
			o.awaitOffer("inspect 42", "does not take version 1", "doctor"),
			o.awaitOffer("status", "the oldest event has waited", "doctor"),
			o.awaitOffer("status", "the broker confirms nothing", "doctor"),
		}
		o.env = []string{"KAFKA_BROKERS=" + gate.Addr()}
		for _, offered := range offers {
			o.contains(o.take(exitAmiss, offered), "cannot ask the broker")
		}
		gate.Restore()
		o.awaitHealth()
		equal(o.fixture, "topic", []string{"1:one"}, o.published())
	},

	"no relay, and no topic": func(o *operator) {
		o.topic += "-missing"
		o.append(1, "one")
		o.mend("doctor", "is missing or forbidden", "--create")
		o.exec(`INSERT INTO relays (id, expires_at, stalled) VALUES ('crashed', now() + interval '1 hour', false)`)
		toStatus := o.awaitOffer("inspect 42", "waiting for a relay", "status")
		o.exec(`DELETE FROM relays`)
		start, _ := offerIn(o.take(0, toStatus), "no relay is alive", "relay")
		o.keepRunning(start)
		o.awaitHealth()
		o.awaitGone("inspect 42", "! ")
	},

	"gaps": func(o *operator) {
		o.append(3, "tri")
		o.relay()
		o.mendFrom(o.lookInto("held by a version that has not been committed", "holds list", "42"), "seed", "held by")
		o.append(5, "fiv")
		o.mend("inspect 42", "from 4 on", "holds skip")
		o.awaitHealth()
		equal(o.fixture, "topic", []string{"3:tri", "4:", "5:fiv"}, o.published())
	},

	"failing handler": func(o *operator) {
		var bad atomic.Value
		bad.Store("one")
		o.consume(&bad)
		o.append(1, "one")
		list := o.lookInto("on which consumer billing fails", "parked list", "no such customer")
		bad.Store("two")
		o.mendFrom(list, "parked retry", "fails")
		o.append(2, "two")
		o.append(3, "tri")
		o.mend("inspect 42", "failed on version 2", "parked skip")
		o.awaitEffects("one tri")
	},

	"events that the topic lost": func(o *operator) {
		o.append(1, "one")
		o.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version, last_id) SELECT $1::text, '42', 2, id FROM events`, o.topic)
		o.append(2, "two")
		o.consume(new(atomic.Value))
		o.env = []string{"INORDER_SCHEMA=" + o.db.Schema}
		o.mend("inspect 42", "is waiting for 1", "republish")
		o.awaitEffects("one two")
		o.apply(outbox.Event{Version: 4, ID: "d", Payload: []byte("for")})
		o.mend("inspect 42", "is waiting for 3", "parked skip")
		o.awaitEffects("one two for")
	},

	"a gap that the outbox can fill": func(o *operator) {
		o.env = []string{"INORDER_PRODUCER_URL=" + o.db.URL, "INORDER_PRODUCER_SCHEMA=" + o.db.Schema}
		o.append(1, "one")
		o.exec(`INSERT INTO cursors (aggregate_type, aggregate_id, next_version, last_id) SELECT $1::text, '42', 2, id FROM events`, o.topic)
		o.append(2, "two")
		o.relay()
		o.replica("")
		o.mend("inspect 42", "is waiting for 1", "verify")
		o.awaitEffects("one two")
	},

	"another history, and another producer": func(o *operator) {
		o.consume(new(atomic.Value))
		o.append(1, "one")
		o.awaitEffects("one")
		o.apply(outbox.Event{Version: 1, ID: "a", Payload: []byte("uno"), Outbox: "other"})
		o.mend("inspect 42", "from a second producer", "parked skip")
		o.apply(outbox.Event{Version: 1, ID: "b", Payload: []byte("eins"), Outbox: "other"})
		o.mend("inspect 42", "from a second producer", "--conflicts")
		o.awaitEffects("one eins")
		o.apply(outbox.Event{Version: 1, ID: "c", Payload: []byte("un"), Outbox: "other"})
		o.mend("inspect 42", "met another history", "resolve-fork")
		o.awaitEffects("one eins un")
	},

	"events that are left over of a lost history": func(o *operator) {
		o.consume(new(atomic.Value))
		o.append(1, "one")
		o.awaitEffects("one")
		old := outbox.Event{Version: 1, ID: "a", Payload: []byte("uno"), CreatedAt: time.Now().Add(-time.Hour)}
		o.apply(old)
		o.contains(o.run(exitFailed, "", "parked", "resolve-fork", "--consumer=billing", "--yes"), "leaving alone 1")
		o.contains(o.run(0, "", "parked", "resolve-fork", "--consumer=billing", "--dry-run", o.topic, "42"), "fork (left over)", "applied again")
		o.mend("inspect 42", "left over", "parked skip")
		o.awaitEffects("one")
		o.apply(old)
		o.mend("inspect 42", "left over", "resolve-fork")
		o.awaitEffects("one uno")
	},

	"handler that is gone, and a foreign record": func(o *operator) {
		o.relay()
		o.replica("Changed")
		o.append(1, "one")
		o.awaitEffects("one")
		o.exec(`INSERT INTO consumer_types (consumer, aggregate_type, event_type, state) VALUES ('billing', $1::text, 'Refunded', 'handled')`, o.topic)
		o.exec(`SELECT append($1::text, '42', 'Refunded', 'two')`, o.topic)
		o.mendFrom(o.lookInto("has no handler", "parked list", "Refunded"), "consumers ignore", "has no handler")

		client := must(kgo.NewClient(kgo.SeedBrokers(o.kafka.Brokers()...)))
		defer client.Close()
		equal(o.fixture, "produce", nil, client.ProduceSync(o.Context(), &kgo.Record{Topic: o.topic, Value: []byte("stray")}).FirstErr())
		o.mendFrom(o.lookInto("could not read as an event", "set-aside list", o.topic), "set-aside discard", "could not read")
	},

	"handler for a type that never comes": func(o *operator) {
		o.relay()
		o.replica("Modified")
		o.append(1, "one")
		o.lookInto("has never had one", "consumers reset", "start again from the oldest record")
		o.mend("status", "has never had one", "consumers ignore")
	},

	"missed records": func(o *operator) {
		o.env = []string{"INORDER_PRODUCER_URL=" + o.db.URL, "INORDER_PRODUCER_SCHEMA=" + o.db.Schema}
		o.relay()
		stop := o.replica("")
		o.append(1, "one")
		o.awaitEffects("one")
		stop()
		o.append(2, "two")
		o.expire()
		o.replica("")
		o.mend("inspect 42", "missed 1 record", "verify")
		o.awaitEffects("one two")
	},

	"consumers that are retired or behind": func(o *operator) {
		o.exec(`INSERT INTO consumers (name) VALUES ('old')`)
		o.mend("status", "has not run since the schema was upgraded", "consumers delete")

		o.exec(`INSERT INTO consumers (name) VALUES ('billing')`)
		o.exec(`INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('billing', $1::text, 'g', true), ('billing', 'unread', 'g', true)`, o.topic)
		o.exec(`INSERT INTO consumer_replicas (consumer, topic, id, expires_at) VALUES ('billing', $1::text, 'one', now() + interval '1 day')`, o.topic)
		o.mend("status", "no replica on topic unread", "--topic")

		o.exec(`INSERT INTO consumer_losses VALUES ('billing', $1::text, 0, 'expired', 0, 9)`, o.topic)
		o.mend("status", "missed 9 records", "--losses")

		o.exec(`INSERT INTO consumer_positions (consumer, topic, partition, next_offset, end_offset, end_read_at, read_through, retention)
			VALUES ('billing', $1::text, 0, 5, 12345, now(), now() - interval '4 days', '7 days')`, o.topic)
		o.lookInto("known to be unread", "consumers show", "12345")
		o.take(0, o.awaitOffer("status", "may miss records", "retention.ms"))
		testharness.Eventually(o, "the topic to keep them for longer", func() bool { // A live replica would report this.
			for _, setting := range must(o.kafkaAdmin().DescribeTopicConfigs(o.Context(), o.topic))[0].Configs {
				if setting.Key == "retention.ms" {
					o.exec(`UPDATE consumer_positions SET retention = $1::text::bigint * interval '1 ms'`, setting.MaybeValue())
				}
			}
			return !strings.Contains(o.sees("status"), "may miss records")
		})

		o.exec(`DELETE FROM consumer_replicas`)
		o.mend("status", "has had no replica", "consumers delete")
	},

	"stuck sagas": func(o *operator) {
		var locked atomic.Bool
		locked.Store(true)
		undo := func(context.Context, *saga.Tx, *int) error {
			if locked.Load() {
				return errors.New("warehouse is locked")
			}
			return nil
		}
		checkout := saga.Define("checkout.v1",
			saga.Local[int]{Name: "reserve stock", Retry: saga.Retry{Attempts: 1}, Do: func(context.Context, *saga.Tx, *int) error { return nil }, Undo: undo},
			saga.Local[int]{Name: "pay", Do: func(context.Context, *saga.Tx, *int) error { return saga.Refuse("declined") }})
		engine := o.sagaEngine(checkout)
		o.background(engine.Run)
		o.startSaga(checkout, engine, "-it's")
		o.mend("inspect -- -it's", "no attempts are left for undo reserve stock", "mark-done")
		o.startSaga(checkout, engine, "42")
		o.startSaga(checkout, engine, "43")
		o.lookInto("2 sagas of checkout.v1 stuck", "sagas list", "warehouse is locked")
		locked.Store(false)
		o.mend("inspect 42", "no attempts are left", "sagas resume")
		o.mend("status", "1 saga of checkout.v1 stuck", "sagas resume")
		for _, id := range []string{"-it's", "42", "43"} {
			equal(o.fixture, "status", saga.Compensated, must(engine.Wait(o.Context(), id)).Status)
		}
	},

	"sagas that no engine runs": func(o *operator) {
		engine := o.sagaEngine(saga.Define[string]("trip.v2", saga.NoReturn[string]{}))
		o.startTrip(engine.Client, "42")
		o.exec(`UPDATE sagas SET due_at = now() - interval '1 hour'`)
		inspect, _ := offerIn(o.lookInto("no engine is advancing", "sagas list", "42"), "", "inspect")
		o.contains(o.take(0, inspect), "start a replica that runs trip.v1")
		o.background(engine.Run)
		o.lookInto("the running engines do not know", "sagas list", "42")
		o.mend("inspect 42", "do not know this shape", "terminate")
		o.awaitGone("status", "trip.v1")
	},

	"saga that waits for another service": func(o *operator) {
		book := saga.NewCommand[int, int]("hotels", "Book")
		booking := saga.Define("booking.v1", saga.Remote[int]{Name: "room", Do: saga.Call(book, func(n int) int { return n }, nil)})
		engine := o.sagaEngine(booking)
		o.background(engine.Run)
		o.startSaga(booking, engine, "42")
		there := inordertest.NewDB(o)
		o.env = []string{"DATABASE_URL=" + there.URL, "INORDER_SCHEMA=" + there.Schema}
		must(there.Pool.Exec(o.Context(), `INSERT INTO consumers (name) VALUES ('hotels')`))
		o.contains(o.take(0, o.awaitOffer("inspect 42", "waits for hotels", "status")), "consumer hotels has not run")

		commands := must(consumer.New(there.Pool, consumer.Config{Name: "hotels", Schema: there.Schema, Logger: quiet}))
		must(saga.NewParticipant(commands, saga.ParticipantConfig{Name: "hotels", Schema: there.Schema, Logger: quiet}))
		var e outbox.Event
		equal(o.fixture, "read the command", nil, o.db.Pool.QueryRow(o.Context(), `SELECT aggregate_type, aggregate_id, version, id, event_type, payload FROM events`).
			Scan(&e.Aggregate.Type, &e.Aggregate.ID, &e.Version, &e.ID, &e.Type, &e.Payload))
		equal(o.fixture, "parked", true, errors.Is(commands.Apply(o.Context(), e), consumer.ErrParked))
		o.contains(o.take(0, o.awaitOffer("inspect 42", "waits for hotels", "inspect")), `has no function for command "Book"`)
		// The travel example's test goes on from here, until the saga ends.
	},

	"policy, and a restore of data alone": func(o *operator) {
		o.append(1, "one")
		o.startTrip(o.sagaEngine(trip).Client, "42")
		o.exec(`INSERT INTO policy_statements (setting) VALUES ('event_retention'), ('saga_retention')`)
		o.mend("status", "no retention has been stated", "policy set")
		o.mend("status", "no saga retention has been stated", "policy set")
		o.exec(`UPDATE positions SET snapshot = pg_current_snapshot(), writer = DEFAULT`)
		o.take(exitAmiss, o.awaitOffer("status", "where no relay will look", "reconcile")) // It found a difference.
		o.awaitGone("status", "where no relay will look")
		o.run(0, "", "policy", "set", "--archive=required", "--yes")
		o.relay()
		o.mend("status", "an archive is required", "policy set")
	},

	"topics that can lose events": func(o *operator) {
		o.kafka = testharness.FakeKafka(o, kfake.NumBrokers(3))
		o.topic = o.kafka.Topic(o, 1, map[string]string{"cleanup.policy": "compact", "unclean.leader.election.enable": "true", "min.insync.replicas": "1"})
		o.append(1, "one")
		for _, what := range []string{"is compacted", "may elect a leader", "that only one broker has"} {
			o.mend("doctor", what, "--alter")
		}
	},

	"the server's set-up": func(o *operator) {
		server := testharness.Postgres(o, localpg.Options{Settings: map[string]string{"max_prepared_transactions": "2", "wal_level": "logical"}})
		o.db = inordertest.NewDBAt(o, server.URL())
		o.exec(`DROP SCHEMA ` + o.db.Schema + ` CASCADE`)
		o.mend("doctor", "the schema is missing", "migrate up")
		o.mendSlots()

		o.exec(`BEGIN; SELECT append('order', 'a', 'Changed', ''); PREPARE TRANSACTION 'it''s late'`)
		o.exec(`BEGIN; SELECT append('order', 'b', 'Changed', ''); PREPARE TRANSACTION 'lost'`)
		o.mend("doctor", "s late", "COMMIT PREPARED")
		o.mend("doctor", "'lost'", "ROLLBACK PREPARED")

		old := must(pgx.Connect(o.Context(), o.db.URL))
		defer old.Close(o.Context())
		must(old.Begin(o.Context()))
		doctor := must(admin.New(o.db.Pool, admin.Config{Schema: o.db.Schema}))
		// The command would wait a minute before it calls a transaction old.
		examine := func() string {
			var text strings.Builder
			p := newPage(&text)
			p.findings(must(doctor.Doctor(o.Context(), admin.Checkup{OldTransaction: time.Microsecond})))
			equal(o.fixture, "flush", nil, p.out.Flush())
			return text.String()
		}
		process := fmt.Sprintf("process %d ", old.PgConn().PID())
		end, _ := offerIn(examine(), process, "SELECT")
		o.take(0, end)
		testharness.Eventually(o, "it to end", func() bool { return !strings.Contains(examine(), process) })

		o.exec(`CREATE ROLE newcomer`)
		o.db.URL += "&role=newcomer"
		o.mend("doctor", "lacks USAGE", "GRANT")
		o.mend("doctor", "lacks SELECT", "GRANT")
		o.mend("doctor", "could not check the transactions of other roles", "GRANT")
	},
}

// mendSlots has real slots, and spares the disk their gigabytes: a function ahead in the search path says that the WAL has grown.
func (o *operator) mendSlots() {
	o.exec(`CREATE FUNCTION pg_current_wal_lsn() RETURNS pg_lsn RETURN pg_catalog.pg_current_wal_lsn() + 2e9`)
	defer func(url string) { o.db.URL = url }(o.db.URL)
	o.db.URL += ",pg_catalog"
	const create = `SELECT pg_create_logical_replication_slot($1::text, 'pgoutput', $2::boolean)`
	name := wal.Name(pg.Schema(o.db.Schema))
	o.exec(create, name+"_left", false)
	o.mend("doctor", "_left retains", "pg_drop_replication_slot")
	user := must(pgx.Connect(o.Context(), o.db.URL))
	defer user.Close(o.Context())
	must(user.Exec(o.Context(), create, name+"_used", true))
	o.mend("doctor", "_used retains", "pg_terminate_backend")
}

// apply hands billing an event of the aggregate, past the broker.
func (o *operator) apply(e outbox.Event) {
	o.Helper()
	e.Aggregate, e.Type, e.CreatedAt = outbox.Aggregate{Type: o.topic, ID: "42"}, "Changed", cmp.Or(e.CreatedAt, time.Now())
	c := must(consumer.New(o.db.Pool, consumer.Config{Name: "billing", Schema: o.db.Schema, Logger: quiet}))
	c.Handle(o.topic, "", func(context.Context, pgx.Tx, outbox.Event) error { return nil })
	equal(o.fixture, "apply", nil, c.Apply(o.Context(), e))
}

func (o *operator) startSaga(definition *saga.Definition[int], engine *saga.Engine, id string) {
	o.Helper()
	equal(o.fixture, "start", nil, pgx.BeginFunc(o.Context(), o.db.Pool, func(tx pgx.Tx) error {
		_, err := definition.Start(o.Context(), tx, engine.Client, id, 0)
		return err
	}))
}
