package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

func order(id string) outbox.Aggregate { return outbox.Aggregate{Type: "order", ID: id} }

// write appends an event with a given id, and with text in its payload and its headers.
func (f *fixture) write(id, eventID, text string) (version int64) {
	f.Helper()
	const sql = `SELECT append('order', $1::text, 'Changed', $2::bytea, headers => jsonb_build_object('by', $3::text), event_id => $4::text)`
	equal(f, "append", nil, f.db.Pool.QueryRow(f.Context(), sql, id, []byte(`"`+text+`"`), text, eventID).Scan(&version))
	return version
}

// reader returns a consumer whose typed handler is given each event's version and text.
func (f *fixture) reader(name string, handle func(version int64, text string) error) *consumer.Consumer {
	c := must(consumer.New(f.db.Pool, consumer.Config{Name: name, Schema: f.db.Schema, Logger: slog.New(slog.DiscardHandler)}))
	consumer.On(c, outbox.Kind[string]{AggregateType: "order", EventType: "Changed"}, func(_ context.Context, _ pgx.Tx, e outbox.Event, text string) error {
		return handle(e.Version, text)
	})
	return c
}

func failing(_ int64, text string) error { return errors.New("cannot mail " + text) }

func recording(seen *[]string) func(int64, string) error {
	return func(version int64, text string) error {
		*seen = append(*seen, fmt.Sprint(version, " ", text))
		return nil
	}
}

// feed gives a consumer what a broker has of an aggregate.
func (f *fixture) feed(c *consumer.Consumer, from *broker, id string) {
	f.Helper()
	for _, r := range from.of(id) {
		if err := c.Apply(f.Context(), *r.Event); err != nil && !errors.Is(err, consumer.ErrParked) {
			f.Fatal(err)
		}
	}
}

func (f *fixture) run(statements ...pg.Statement) {
	f.Helper()
	equal(f, "statements", nil, pg.DB{Pool: f.db.Pool, Schema: pg.Schema(f.db.Schema)}.Run(f.Context(), statements...))
}

// setAside stores a record that names an order, and has text everywhere else.
func (f *fixture) setAside(id, version, text string) {
	msg := message.NewMessage(text, []byte(text))
	msg.Metadata = message.Metadata{"aggregate_type": "order", "aggregate_id": id, "aggregate_version": version, "by": text}
	f.run(store.SetAside("mailer", "order", msg, "cannot read "+text))
}

func (f *fixture) erase(id string) admin.Erased {
	f.Helper()
	erased, err := f.Erase(f.Context(), order(id), admin.Erasure{Note: "request 17"})
	equal(f, "erase", nil, err)
	return counts(erased)
}

func counts(e admin.Erased) admin.Erased {
	e.ParkedKinds = nil
	return e
}

func (f *fixture) eraseUnread(id string) {
	f.Helper()
	_, err := f.Erase(f.Context(), order(id), admin.Erasure{Unread: true})
	equal(f, "erase", nil, err)
}

func (f *fixture) refusesUnread(id, words string) {
	f.Helper()
	if _, err := f.Erase(f.Context(), order(id), admin.Erasure{}); !errors.Is(err, admin.ErrUnread) || !strings.Contains(err.Error(), words) {
		f.Fatalf("erase %s: %v, want ErrUnread with %q", id, err, words)
	}
}

func TestAfterAnErasureNoDumpHasATraceAndNothingBringsOneBack(t *testing.T) {
	shop, mail := setUpErasing(t)
	var neighbour string // It shares the block.
	equal(shop, "a neighbour", nil, shop.db.Pool.QueryRow(t.Context(), `SELECT i::text FROM generate_series(1, 1000) i
		WHERE shard_of(aggregate_hash('order', i::text)) = shard_of(aggregate_hash('order', 'ada')) LIMIT 1`).Scan(&neighbour))
	shop.write("ada", "a1", secret)
	shop.write(neighbour, "n1", bystander)
	shop.write("ada", "a2", secret)
	shop.exec(`SELECT append('order', 'ada', 'Changed', 'poison', headers => jsonb_build_object('by', $1::text))`, secret)
	stop := shop.relay(nil)
	must(shop.Skip(t.Context(), shop.awaitHold(cursor.DeadLetter), "asked "+secret))
	shop.awaitDrained()
	stop()
	shop.moveAll()
	shop.write("ada", "a4", secret)
	shop.write(neighbour, "n2", bystander)
	shop.publish()
	shop.moveAll() // Only a move copies a given id.
	shop.write("ada", "a5", secret)
	shop.publish()
	// A hold outlasts its trouble until a relay next saves.
	shop.exec(`INSERT INTO holds (shard, aggregate_type, aggregate_id, through, version, last_error) VALUES (0, 'order', 'ada', 3, 3, $1::text)`, secret)

	mailer := mail.reader("mailer", failing)
	mail.feed(mailer, shop.broker, "ada")
	first := must(mail.Parked(t.Context(), admin.ParkedFilter{}))[0]
	equal(mail, "skip", nil, mail.SkipParked(t.Context(), first, "asked "+secret))
	mail.feed(mailer, shop.broker, "ada")
	mail.feed(mailer, shop.broker, neighbour)
	mail.setAside("ada", "one", secret) // Once it is discarded, nothing says whose it was.
	equal(mail, "discard", nil, mail.Discard(t.Context(), admin.SetAside{ID: 1}, ""))
	mail.setAside("ada", "two", secret)
	mail.setAside(neighbour, "2", bystander)
	mail.setAside("\xff\x00", "2", bystander)

	shopBefore, mailBefore := shop.dump(), mail.dump()
	equal(shop, "traces in the outbox before", inOutbox, tracesIn(shopBefore, secret))
	equal(mail, "traces in the consumer before", inConsumer, tracesIn(mailBefore, secret))
	const confirmsGuess = `EXISTS (SELECT FROM given_ids WHERE digest = event_digest('order', 'ada', 'Changed', $1::bytea))`
	equal(shop, "a digest confirms a guess before", true, shop.holds(confirmsGuess, []byte(`"`+secret+`"`)))

	var progress []string
	planned := must(shop.Erase(t.Context(), order("ada"), admin.Erasure{DryRun: true, Progress: func(text string) { progress = append(progress, text) }}))
	equal(shop, "progress", "gone through 5 events", progress[len(progress)-1])
	equal(shop, "the plan", admin.Erased{Events: 5, Errors: 1, Notes: 1}, planned)
	equal(shop, "erased in the outbox", planned, shop.erase("ada"))
	equal(mail, "erased in the consumer", admin.Erased{Parked: 3, SetAside: 1, Notes: 1}, mail.erase("ada"))
	equal(mail, "erased again", admin.Erased{}, mail.erase("ada"))
	equal(shop, "a digest confirms a guess", false, shop.holds(confirmsGuess, []byte(`"`+secret+`"`)))
	entry := must(shop.Audit(t.Context(), 0))[0]
	equal(shop, "audit", []string{"erase aggregate", "order/ada", "5 events, 1 error text, 1 audit note", "request 17"},
		[]string{entry.Action, entry.Subject, entry.Detail, entry.Note})

	equal(shop, "retries of a cold and a hot id", []int64{1, 5}, []int64{shop.write("ada", "a1", secret), shop.write("ada", "a5", secret)})
	shop.moveAll()
	equal(shop, "a retry after the move", 5, shop.write("ada", "a5", secret))
	_, err := shop.db.Pool.Exec(t.Context(), `SELECT append('order', 'other', 'Changed', '', event_id => 'a1')`)
	equal(shop, "an erased id is still taken", true, err != nil && strings.Contains(err.Error(), "belongs to a different event"))
	equal(shop, "the next version", 6, shop.write("ada", "a6", "forget her"))
	shop.publish()

	again := shop.republish(admin.Selection{})
	equal(shop, "the neighbour", shop.broker.of(neighbour), again.of(neighbour))
	for i, r := range again.of("ada") {
		was := *shop.broker.of("ada")[i].Event
		if i < 5 {
			was.Type, was.Payload, was.Headers = outbox.Skipped, []byte{}, nil
		}
		equal(shop, "republished", was, *r.Event)
	}
	var seen []string
	mail.feed(mail.reader("new", recording(&seen)), again, "ada")
	mail.feed(mail.reader("mailer", recording(&seen)), shop.broker, "ada")
	equal(mail, "applied, by a new consumer and by the one that had parked", []string{"6 forget her", "6 forget her"}, seen)

	// Kafka's copy comes again: out of order, as a damaged record, and as a repair that read it before the erasure.
	equal(mail, "reset", nil, mail.ResetConsumer(t.Context(), "mailer", admin.Reset{}))
	equal(mail, "out of order", nil, mailer.Apply(t.Context(), *shop.broker.of("ada")[3].Event))
	mail.setAside("ada", "two", secret)
	mail.run(store.HandOver("mailer", shop.broker.of("ada")[4].Event))
	mail.feed(mailer, shop.broker, neighbour)

	shopAfter, mailAfter := shop.dump(), mail.dump()
	equal(shop, "traces in the outbox", nil, tracesIn(shopAfter, secret))
	equal(mail, "traces in the consumer", nil, tracesIn(mailAfter, secret))
	equal(shop, "the neighbour in the outbox", []string{"blocks.events"}, tracesIn(shopAfter, bystander))
	equal(mail, "the neighbour in the consumer", inConsumer[1:], tracesIn(mailAfter, bystander))
	mail.setAside("ada", "7", "new")
	equal(mail, "a later record is kept", true, mail.holds(`EXISTS (SELECT FROM set_aside WHERE payload = 'new')`))
}

func TestAnErasureThatWouldLoseAnEventOrMatchesNothingIsRefused(t *testing.T) {
	f := setUp(t)
	f.write("ada", "a1", secret)
	f.publish()
	f.write("ada", "a2", secret)
	for aggregate, want := range map[outbox.Aggregate]error{
		order("ada"): admin.ErrUnpublished, order("Ada"): admin.ErrNothingToErase, order("ada "): admin.ErrNothingToErase,
		order(""): admin.ErrNothingToErase, order("\x00"): admin.ErrNothingToErase, {Type: "orders", ID: "ada"}: admin.ErrNothingToErase,
	} {
		if _, err := f.Erase(t.Context(), aggregate, admin.Erasure{}); !errors.Is(err, want) {
			t.Errorf("%q: %v, want %v", aggregate, err, want)
		}
	}
	equal(f, "all is as it was", true, f.holds(`(SELECT count(*) FROM events WHERE size > 0) = 2 AND NOT EXISTS (SELECT FROM audit)`))
	f.publish()
	equal(f, "once it is published", admin.Erased{Events: 2}, f.erase("ada"))
}

func TestAnErasureIsRefusedUntilConsumersHaveHadTheEvents(t *testing.T) {
	f := setUp(t)
	var seen []string
	view, mailer := f.reader("view", recording(&seen)), f.reader("mailer", failing)
	f.write("bob", "b1", bystander)
	f.write("ada", "a1", secret)
	f.publish()
	f.feed(view, f.broker, "bob")
	f.refusesUnread("ada", `view has not had version 1 of "order/ada"`)
	f.feed(view, f.broker, "ada")
	f.feed(mailer, f.broker, "ada")

	f.write("ada", "a2", "forget her")
	f.publish()
	f.feed(view, f.broker, "ada")
	f.refusesUnread("ada", "mailer has not had version 2")
	f.feed(mailer, f.broker, "ada")
	f.exec(`SELECT append('order', 'ada', 'NobodyHandlesThis', '')`)
	f.publish()
	equal(f, "once all are applied or parked", admin.Erased{Events: 3, Parked: 2}, f.erase("ada"))

	f.eraseUnread("bob")
	equal(f, "markers need no reader", admin.Erased{}, f.erase("bob"))
}

func TestAnotherDatabasesAggregateIsNotErasedWhileItsConsumerIsAway(t *testing.T) {
	shop := setUp(t)
	mail := openOn(t, inordertest.NewDB(t))
	shop.write("ada", "a1", secret)
	shop.publish()
	mail.feed(mail.reader("mailer", failing), shop.broker, "ada")
	mail.exec(`INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('mailer', 'order', '', false)`)
	for _, id := range []string{"ada", "never met"} {
		mail.refusesUnread(id, "consumer mailer has had no replica on topic order")
	}
	_, err := mail.Erase(t.Context(), outbox.Aggregate{Type: "invoice", ID: "ada"}, admin.Erasure{})
	equal(mail, "a type that it does not handle", true, errors.Is(err, admin.ErrNothingToErase))

	mail.exec(`INSERT INTO consumer_replicas (consumer, topic, id, expires_at) VALUES ('mailer', 'order', 'one', now() + '1 hour')`)
	equal(mail, "once it is back", admin.Erased{Parked: 1}, mail.erase("ada"))
}

func TestAConsumerThatParksForWantOfAHandlerIsWaitedForToo(t *testing.T) {
	shop := setUp(t)
	mail := openOn(t, inordertest.NewDB(t))
	shop.write("ada", "a1", secret)
	shop.publish()
	misspelled := must(consumer.New(mail.db.Pool, consumer.Config{Name: "mailer", Schema: mail.db.Schema, Logger: slog.New(slog.DiscardHandler)}))
	misspelled.Handle("orders", "", func(context.Context, pgx.Tx, outbox.Event) error { return nil })
	mail.feed(misspelled, shop.broker, "ada")
	mail.exec(`INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('mailer', 'order', '', true)`)
	mail.refusesUnread("ada", "consumer mailer has had no replica on topic order")

	mail.exec(`SELECT append('customer', 'ada', 'Registered', '')`)
	mail.publish()
	_, err := mail.Erase(t.Context(), outbox.Aggregate{Type: "customer", ID: "ada"}, admin.Erasure{})
	equal(mail, "but not for another type", nil, err)
	must(mail.IgnoreType(t.Context(), "mailer", "order", "", ""))
	equal(mail, "nor once it has given the type up", 1, mail.erase("ada").Parked)
}

func TestAnErasureWaitsForEventsThatAreStillInTheTopic(t *testing.T) {
	shop := setUp(t)
	mail := openOn(t, inordertest.NewDB(t))
	mailer := mail.reader("mailer", failing)
	shop.write("ada", "a1", secret)
	shop.publish()
	mail.feed(mailer, shop.broker, "ada")
	shop.write("ada", "a2", secret)
	shop.publish()
	// By its last report, the consumer has read all that there is.
	mail.exec(`
		INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('mailer', 'order', '', true);
		INSERT INTO consumer_replicas (consumer, topic, id, expires_at) VALUES ('mailer', 'order', 'one', now() + '1 hour');
		INSERT INTO consumer_positions (consumer, topic, partition, next_offset, end_offset, end_read_at, read_through)
		VALUES ('mailer', 'order', 0, 1, 1, now(), now())`)
	eraseWhile := func(steps ...func()) (admin.Erased, error) {
		return mail.Erase(t.Context(), order("ada"), admin.Erasure{Progress: func(string) {
			if len(steps) == 0 {
				t.Fatal("the erasure still waits")
			}
			steps[0]()
			steps = steps[1:]
		}})
	}

	erased, err := eraseWhile(
		func() { mail.exec(`UPDATE consumer_positions SET end_offset = 2, end_read_at = now()`) },
		func() {
			mail.feed(mailer, shop.broker, "ada")
			mail.exec(`UPDATE consumer_positions SET next_offset = 2, end_offset = 3, end_read_at = now()`)
		})
	equal(mail, "erase", nil, err)
	equal(mail, "both versions", admin.Erased{Parked: 2}, counts(erased))

	_, err = eraseWhile(func() { mail.exec(`UPDATE consumer_positions SET read_through = now() - interval '2 min'`) })
	equal(mail, "the wait ends once the consumer is behind", true, errors.Is(err, admin.ErrUnread))
}

func TestErasuresAreRefusedWhileAParticipantOrAHandlerOfAnyTypeIsAway(t *testing.T) {
	f := setUp(t)
	f.write("ada", "a1", secret)
	f.publish()
	f.exec(`
		INSERT INTO consumers (name) VALUES ('desk'), ('forgetter');
		INSERT INTO consumer_types (consumer, aggregate_type, event_type, state)
		VALUES ('desk', 'desk.commands', '', 'handled'), ('forgetter', '', 'Forget', 'handled');
		INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('desk', 'desk.commands', '', true), ('forgetter', 'order', '', true)`)
	f.refusesUnread("ada", "consumer forgetter has had no replica")
	f.refusesSaga("trip-7", admin.ErrUnread, "consumer desk has had no replica")
	_, err := f.EraseSaga(t.Context(), "trip-7", admin.Erasure{Unread: true})
	equal(f, fmt.Sprint(err), true, errors.Is(err, admin.ErrNothingToErase))
}

func TestAnArchiveGetsMarkersForErasedEvents(t *testing.T) {
	f, _ := setUpErasing(t)
	f.write("ada", "a1", secret)
	var offered atomic.Pointer[outbox.Event]
	archive := func(_ context.Context, events []outbox.Event) error {
		offered.Store(&events[0])
		return errors.New("the archive is down") // So the event stays, and is offered again.
	}
	r := must(relay.New(f.db.Pool, f.broker, relay.Config{
		Schema: f.db.Schema, Retention: time.Second, Archive: archive, Logger: slog.New(slog.DiscardHandler),
	}))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := r.Run(t.Context()); err != nil {
			t.Error(err)
		}
	})
	testharness.Eventually(t, "the event to be offered", func() bool { return offered.Load() != nil })
	f.erase("ada")
	testharness.Eventually(t, "a marker to be offered", func() bool { return offered.Load().Type == outbox.Skipped })
	e := offered.Load()
	equal(f, "its id, payload and headers", []any{"a1", 0, 0}, []any{e.ID, len(e.Payload), len(e.Headers)})
}

func TestAnErasureBesideAConsumerLeavesItNothingToStore(t *testing.T) {
	f := setUp(t)
	for _, id := range []string{"handled", "parking"} {
		f.write(id, id, secret)
	}
	f.publish()

	mailer := f.reader("mailer", func(version int64, text string) error {
		f.eraseUnread("handled")
		return failing(version, text)
	})
	f.feed(mailer, f.broker, "handled")

	db := pg.DB{Schema: pg.Schema(f.db.Schema)}
	parking := f.begin(pgx.ReadCommitted)
	equal(f, "park", nil, parking.SendBatch(t.Context(), db.Batch(store.HandOver("mailer", f.broker.of("parking")[0].Event))).Close())
	var erasing sync.WaitGroup
	erasing.Go(func() {
		for err := admin.ErrInUse; errors.Is(err, admin.ErrInUse); {
			_, err = f.Erase(t.Context(), order("parking"), admin.Erasure{Unread: true})
		}
	})
	testharness.Eventually(t, "the erasure to wait", func() bool {
		return f.holds(`EXISTS (SELECT FROM pg_locks WHERE NOT granted AND classid::integer = erasure_lock()
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`)
	})
	equal(f, "commit", nil, parking.Commit(t.Context()))
	erasing.Wait()
	equal(f, "both are markers", true, f.holds(`(SELECT count(*) FROM parked WHERE (payload, last_error, cause) = ('', '', 'gap')) = 2`))
}

func TestAnErasureWaitsForWhoeverHoldsTheMoves(t *testing.T) {
	f := setUp(t)
	f.write("ada", "a1", secret)
	f.publish()
	db := must(store.Open(t.Context(), f.db.Pool, pg.Schema(f.db.Schema)))
	err := db.WithoutMoves(t.Context(), func() error {
		_, err := f.Erase(t.Context(), order("ada"), admin.Erasure{})
		return err
	})
	equal(f, fmt.Sprint(err), true, errors.Is(err, admin.ErrInUse))
	equal(f, "afterwards", admin.Erased{Events: 1}, f.erase("ada"))
}

func TestARepairTakesAConsumerPastErasedEvents(t *testing.T) {
	f := setUp(t)
	f.append("a", 1, 2, 3)
	f.publish()
	b := f.billing(consumer.FromVersionOne)
	b.deliver("a", 1)
	f.eraseUnread("a")
	b.verify(true, "skipped a 2-3")
	f.append("a", 4)
	f.publish()
	b.deliver("a", 4)
	b.awaitEffects("a1 a4")
	b.verify(false)
}

func TestARebuildPassesOverErasedEventsAndAConsumerThatLagsStillGetsThem(t *testing.T) {
	f := setUp(t)
	var seen []string
	f.write("ada", "a1", secret)
	f.publish()
	f.feed(f.reader("view", recording(&seen)), f.broker, "ada")
	f.write("ada", "a2", "forget her")
	f.publish()
	f.eraseUnread("ada")
	f.write("ada", "a3", "welcome back")
	f.publish()
	read := func(name string) []string {
		seen = nil
		f.feed(f.reader(name, recording(&seen)), f.broker, "ada")
		return seen
	}
	equal(f, "the one that lags", []string{"2 forget her", "3 welcome back"}, read("view"))
	equal(f, "a new one", []string{"3 welcome back"}, read("new"))
	equal(f, "reset", nil, f.ResetConsumer(t.Context(), "view", admin.Reset{}))
	equal(f, "after a reset", []string{"3 welcome back"}, read("view"))

	// A producer that was restored gives an erased version to a new event.
	fork := *f.broker.of("ada")[0].Event
	fork.ID, fork.Payload, fork.CreatedAt = "fork", []byte(`"new"`), time.Now().Add(time.Hour)
	equal(f, "the fork", nil, f.reader("view", failing).Apply(t.Context(), fork))
	equal(f, "it is kept whole", true, f.holds(`EXISTS (SELECT FROM parked WHERE cause = 'fork' AND payload = '"new"')`))
}
