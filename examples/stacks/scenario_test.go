package stacks_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

// scenario takes every part of inorder through trouble and out again, on the
// connections that a setup gives it.
type scenario struct {
	schema string
	// pool returns the connections of a role, as the page names them, or of "owner".
	pool func(role string) *pgxpool.Pool

	t      *testing.T
	broker *inordertest.Broker
	log    *slog.Logger
	admin  *admin.Admin
}

var errInjected = errors.New("injected")

func (s *scenario) run(t *testing.T) {
	s.t, s.broker, s.log = t, inordertest.NewBroker(), slog.New(slog.NewTextHandler(strictLog{t}, nil))
	check(t, migrations.Up(t.Context(), s.pool("owner"), s.schema))
	must(s.pool("owner").Exec(t.Context(), s.sql(`CREATE TABLE inorder.effects (n bigint GENERATED ALWAYS AS IDENTITY, subject text, what text)`)))(t)
	must(s.pool("owner").Exec(t.Context(), s.sql(`GRANT INSERT ON inorder.effects TO PUBLIC`)))(t)
	s.admin = must(admin.New(s.pool("operator"), admin.Config{Schema: s.schema}))(t)

	var archived atomic.Int64
	background(t, must(relay.New(s.pool("relay"), &fickle{Publisher: s.broker}, relay.Config{
		Schema: s.schema, Logger: s.log, MaxAttempts: 1, Retention: time.Second, ReconcileEvery: 2 * time.Second,
		Archive: func(_ context.Context, events []outbox.Event) error { archived.Add(int64(len(events))); return nil },
	}))(t).Run)
	s.publish()
	s.consume()
	s.runSagas()

	s.await("the sweep", func() bool { return s.count(`retained_events`) == 0 })
	s.await("a reconciliation", func() bool {
		return s.count(`shards WHERE reconciled_at > (SELECT min(started_at) FROM inorder.relays)`) > 0
	})
	if archived.Load() == 0 {
		t.Error("nothing was archived")
	}
	equal(t, "the version after a sweep", s.append(order("gap", "Paid", 0)), []int64{3})
	seeded := must(s.admin.Seed(t.Context(), admin.Seeding{Query: `SELECT 'order', 'old', 41`}))(t)
	equal(t, "cursors seeded", seeded.Moved, 1)
	equal(t, "difference", must(s.admin.Reconcile(t.Context(), admin.Reconciliation{Repair: true}))(t).Difference, 0)
	s.await("a healthy status", func() bool {
		status := must(s.admin.Status(t.Context()))(t)
		return status.Healthy && status.Events == 0 && status.Held == 0 && len(status.Relays) == 1
	})
}

func order(id, eventType string, version int64) outbox.Event {
	return outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: id}, Type: eventType, Version: version}
}

// awkward has what quoting and text formats get wrong.
var awkward = outbox.Event{
	Aggregate: outbox.Aggregate{Type: "order", ID: `o'b\"é,{}$1`}, Type: "Awkward", ID: `request '1' \`,
	Payload: []byte("\x00\xff\\x41'"), Headers: map[string]string{`tr"ace`: `a\b'c`},
}

// publish takes the relay through a gap that closes, one that is skipped, an outage and a dead letter.
func (s *scenario) publish() {
	t, ctx := s.t, s.t.Context()
	versions := s.append(awkward, awkward, order("gap", "Paid", 2), order("lost", "Paid", 2), order("bad", "Refused", 0), order("bad", "Paid", 0))
	equal(t, "versions", versions, []int64{1, 1, 2, 2, 1, 2})
	hold := func(id string, reason cursor.Reason) admin.Hold {
		var holds []admin.Hold
		s.await(fmt.Sprint("a hold on ", id), func() bool {
			holds = must(s.admin.Holds(ctx, admin.HoldFilter{AggregateID: id, Reason: reason}))(t)
			return len(holds) == 1
		})
		return holds[0]
	}
	hold("gap", cursor.Gap)
	s.append(order("gap", "Placed", 1))
	equal(t, "skipped in a gap", must(s.admin.Skip(ctx, hold("lost", cursor.Gap), "never written"))(t), 1)
	hold("bad", cursor.DeadLetter)
	equal(t, "retried", must(s.admin.Retry(ctx, admin.HoldFilter{Reason: cursor.DeadLetter}))(t), 1)
	equal(t, "dead letters skipped", must(s.admin.Skip(ctx, hold("bad", cursor.DeadLetter), "unfit"))(t), 1)
}

// consume parks a failure and its successor, and sets a stray record aside.
func (s *scenario) consume() {
	t, ctx := s.t, s.t.Context()
	var mended atomic.Bool
	c := s.consumer("consumer", "billing")
	c.Handle("order", "Awkward", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		if !mended.Load() {
			return errInjected
		}
		return s.effect(ctx, tx, "awkward", fmt.Sprintf("%q", []any{e.Aggregate.ID, e.ID, e.Payload, e.Headers}))
	})
	c.HandleBatch("order", "", func(ctx context.Context, tx pgx.Tx, events []outbox.Event) (err error) {
		for _, e := range events {
			err = errors.Join(err, s.effect(ctx, tx, e.Aggregate.ID, fmt.Sprint(e.Type, e.Version)))
		}
		return err
	})
	s.append(order(awkward.Aggregate.ID, "Paid", 0), order("doomed", "Awkward", 0))
	check(t, s.broker.Publish("order", message.NewMessage("stray", []byte{0, 255})))
	s.route(c, "order")

	operator := consumer.Operator{Pool: s.pool("operator"), Schema: s.schema}
	s.await("parked events", func() bool {
		counts := must(operator.Counts(ctx))(t)
		return len(counts) == 1 && counts[0].Failed == 2 && counts[0].Gap == 1 && counts[0].SetAside == 1
	})
	equal(t, "parked events skipped", len(must(operator.Skip(ctx, "billing", order("doomed", "", 0).Aggregate, 1))(t)), 1)
	equal(t, "parked events", len(must(operator.Parked(ctx, consumer.ParkedQuery{Consumer: "billing"}))(t)), 2)
	stray := must(operator.SetAside(ctx, consumer.SetAsideQuery{Consumer: "billing"}))(t)[0]
	equal(t, "the stray record", must(operator.Discard(ctx, stray.ID))(t).Message.Payload, []byte{0, 255})
	mended.Store(true)
	must(operator.Retry(ctx, "billing", awkward.Aggregate))(t)

	s.awaitEffects(
		fmt.Sprintf("awkward %q", []any{awkward.Aggregate.ID, awkward.ID, awkward.Payload, awkward.Headers}),
		"bad Paid2", "gap Placed1", "gap Paid2", "lost Paid2", awkward.Aggregate.ID+" Paid2")
}

// runSagas completes one saga, turns another back, and sweeps both.
func (s *scenario) runSagas() {
	t, ctx := s.t, s.t.Context()
	reserve, approved := saga.NewCommand[string, string]("stock", "Reserve"), saga.NewSignal[bool]("approved")
	local := func(what string) func(context.Context, *saga.Tx, *string) error {
		return func(ctx context.Context, tx *saga.Tx, item *string) error {
			tx.Emit(outbox.Event{Aggregate: outbox.Aggregate{Type: "checkout", ID: tx.SagaID}, Type: what})
			return s.effect(ctx, tx, tx.SagaID, what)
		}
	}
	checkout := saga.Define("checkout.v1",
		saga.Local[string]{Name: "place", Do: local("placed"), Undo: local("cancelled")},
		saga.Remote[string]{Name: "reserve", Do: saga.Call(reserve, func(item string) string { return item }, func(item *string, reply string) { *item = reply })},
		saga.Wait[string]{Name: "review", For: saga.Receive[string](approved, nil)},
		saga.Local[string]{Name: "confirm", Do: local("confirmed")})

	engine := must(saga.NewEngine(s.pool("saga_engine"), saga.Config{Schema: s.schema, Logger: s.log, Retention: time.Minute}, checkout))(t)
	replies, commands := s.consumer("saga_engine", "replies"), s.consumer("participant", "stock")
	engine.HandleReplies(replies)
	stock := must(saga.NewParticipant(commands, saga.ParticipantConfig{Name: "stock", Schema: s.schema, Logger: s.log}))(t)
	saga.Handle(stock, reserve, func(ctx context.Context, tx pgx.Tx, r saga.Request[string]) (string, error) {
		if r.Body == "piano" {
			return "", saga.Refuse("sold out")
		}
		return r.Body + " reserved", s.effect(ctx, tx, r.SagaID, "reserved")
	})
	s.route(replies, engine.ReplyTopic())
	s.route(commands, stock.Topic())
	background(t, engine.Run)

	must(s.pool("owner").Exec(ctx, s.sql(`DELETE FROM inorder.effects`)))(t)
	client, operator := must(saga.NewClient(s.pool("saga_client"), s.schema))(t), must(saga.NewClient(s.pool("operator"), s.schema))(t)
	for id, item := range map[string]string{"s1": `a 'b' \c`, "s2": "piano"} {
		check(t, pgx.BeginFunc(ctx, s.pool("saga_client"), func(tx pgx.Tx) error {
			_, err := checkout.Start(ctx, tx, client, id, item)
			return err
		}))
	}
	equal(t, "definitions in flight", len(must(operator.InFlight(ctx))(t)), 1)
	check(t, approved.Send(ctx, client, "s1", true))
	s.awaitEffects("s1 placed", "s1 reserved", "s1 confirmed", "s2 placed", "s2 cancelled")
	equal(t, "the state", must(checkout.Wait(ctx, client, "s1"))(t).State, `a 'b' \c reserved`)
	equal(t, "the refused saga", must(checkout.Wait(ctx, client, "s2"))(t).Status, saga.Compensated)
	equal(t, "completed sagas", len(must(operator.List(ctx, saga.Filter{Status: saga.Completed}))(t)), 1)
	equal(t, "the first entry", must(client.History(ctx, "s2"))(t)[0].String(), "place done")

	must(s.pool("owner").Exec(ctx, s.sql(`UPDATE inorder.sagas SET finished_at = finished_at - interval '1 hour'`)))(t)
	background(t, must(saga.NewEngine(s.pool("saga_engine"), saga.Config{Schema: s.schema, Logger: s.log, Retention: time.Minute}, checkout))(t).Run)
	s.await("sagas to be swept", func() bool { return s.count(`sagas`)+s.count(`saga_history`) == 0 })
}

func (s *scenario) sql(statement string) string { return pg.Schema(s.schema).SQL(statement) }

func (s *scenario) count(from string) int {
	return column[int](s.t, s.pool("owner"), s.sql(`SELECT count(*) FROM inorder.`+from))[0]
}

func (s *scenario) append(events ...outbox.Event) []int64 {
	return appendAll(s.t, s.pool("writer"), outbox.Outbox{Schema: s.schema, Notify: true}, events...)
}

func (s *scenario) consumer(role, name string) *consumer.Consumer {
	return must(consumer.New(s.pool(role), consumer.Config{Name: name, Schema: s.schema, Logger: s.log}))(s.t)
}

func (s *scenario) route(c *consumer.Consumer, topic string) { startConsumer(s.t, c, topic, s.broker) }

func startConsumer(t *testing.T, c *consumer.Consumer, topic string, subscriber message.Subscriber) {
	router := must(message.NewRouter(message.RouterConfig{}, nil))(t)
	c.AddTo(router, topic, subscriber)
	background(t, router.Run)
}

func (s *scenario) effect(ctx context.Context, tx pgx.Tx, subject, what string) error {
	_, err := tx.Exec(ctx, s.sql(`INSERT INTO inorder.effects (subject, what) VALUES ($1, $2)`), subject, what)
	return err
}

func (s *scenario) awaitEffects(want ...string) {
	s.t.Helper()
	s.await("effects", func() bool { return s.count(`effects`) >= len(want) })
	got := column[string](s.t, s.pool("owner"), s.sql(`SELECT subject || ' ' || what FROM inorder.effects ORDER BY subject COLLATE "C", n`))
	equal(s.t, "effects", got, want)
}

func (s *scenario) await(what string, done func() bool) {
	s.t.Helper()
	testharness.Eventually(s.t, what, func() bool {
		if s.t.Failed() {
			s.t.Fatalf("gave up waiting for %s", what)
		}
		return done()
	})
}

// fickle is a broker that is down at first, and refuses one type of event.
type fickle struct {
	message.Publisher
	up atomic.Bool
}

func (f *fickle) Publish(topic string, messages ...*message.Message) error {
	if messages[0].Metadata[outbox.HeaderEventType] == "Refused" {
		return fmt.Errorf("%w: %w", errInjected, publish.ErrRefused)
	}
	if !f.up.Swap(true) {
		return errInjected
	}
	return f.Publisher.Publish(topic, messages...)
}

// strictLog fails the test on a statement that fails. The services would only log it, and try again.
type strictLog struct{ t *testing.T }

var failedStatement = regexp.MustCompile(`SQLSTATE|encode|scan|conn busy`)

func (l strictLog) Write(line []byte) (int, error) {
	if failedStatement.Match(line) {
		l.t.Errorf("%s", line)
	}
	return len(line), nil
}
