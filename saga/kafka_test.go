package saga_test

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

// service is a database's consumer and relay, on Kafka.
type service struct {
	*consumer.Consumer
	pool   *pgxpool.Pool
	schema string
}

func newService(pool *pgxpool.Pool, schema string) service {
	return service{must(consumer.New(pool, consumer.Config{Name: "test", Schema: schema})), pool, schema}
}

func (s service) run(t *testing.T, cluster *testharness.Cluster, topic string) {
	config := kafka.Config{Brokers: cluster.Brokers()}
	publisher, subscriber := must(kafka.NewPublisher(config)), must(kafka.NewSubscriber(config, topic))
	t.Cleanup(func() { ok(t, errors.Join(publisher.Close(), subscriber.Close())) })
	router := must(message.NewRouter(message.RouterConfig{}, nil))
	s.AddTo(router, topic, subscriber)
	background(t, router.Run)
	background(t, must(relay.New(s.pool, publisher, relay.Config{Schema: s.schema, Logger: slog.New(slog.DiscardHandler)})).Run)
}

// overKafka runs a saga with one remote step, "pay", whose participant has a database of its own.
func overKafka(t *testing.T, mode pgx.QueryExecMode, size int32, around func(pay saga.Step[job]) steps) (orders, payments service, e *saga.Engine, d *saga.Definition[job]) {
	cluster, name := testharness.Kafka(t), "p"+rand.Text()
	here, there := newDB(t), newDB(t)
	orders, payments = newService(poolOf(t, here, size, mode), here.Schema), newService(poolOf(t, there, size, mode), there.Schema)

	p := must(saga.NewParticipant(payments.Consumer, saga.ParticipantConfig{Name: name, Schema: there.Schema}))
	call := func(what string) saga.RemoteCall[job] {
		command := saga.NewCommand[int, string](name, what)
		saga.Handle(p, command, func(ctx context.Context, tx pgx.Tx, r saga.Request[int]) (string, error) {
			return what, write(ctx, tx, r.SagaID, what)
		})
		return saga.Call(command, func(job) int { return 1 }, (*job).note)
	}
	d = saga.Define("job", around(saga.Remote[job]{Name: "pay", Do: call("charge"), Undo: call("refund")})...)
	e = newEngine(t, orders.pool, saga.Config{Schema: here.Schema, ReplyTopic: name + ".replies"}, d)
	e.HandleReplies(orders.Consumer)
	for topic, s := range map[string]service{e.ReplyTopic(): orders, p.Topic(): payments} {
		ok(t, cluster.CreateTopic(t.Context(), topic, 2, nil))
		s.run(t, cluster, topic)
	}
	background(t, e.Run)
	return orders, payments, e, d
}

func TestEveryKindOfStepOverKafkaInEachQueryModeOnOneConnection(t *testing.T) {
	t.Parallel()
	for mode := pgx.QueryExecModeCacheStatement; mode <= pgx.QueryExecModeSimpleProtocol; mode++ {
		t.Run(mode.String(), func(t *testing.T) {
			t.Parallel()
			call := saga.Invoke(func(context.Context, saga.Attempt, job) (string, error) { return `'\`, nil }, (*job).note)
			orders, payments, e, d := overKafka(t, mode, 1, func(pay saga.Step[job]) steps {
				return steps{step("a"), saga.Parallel[job]{Name: "p", Branches: []steps{{pay, saga.External[job]{Name: "call", Do: call}}}}, waiting("wait"), refusal}
			})
			start(t, orders.pool, e.Client, d, "it's", job{})
			ok(t, goAhead.Send(t.Context(), e.Client, "it's", "\x00"))
			await(t, e.Client, "it's", saga.Compensated)

			equal(t, must(d.Get(t.Context(), e.Client, "it's")).State.Notes, []string{"charge", `'\`, "\x00", "refund"})
			wantEffects(t, orders.pool, "it's", "a", "-a")
			wantEffects(t, payments.pool, "it's", "charge", "refund")
			equal(t, len(must(e.History(t.Context(), "it's"))), 14)
			equal(t, len(must(e.List(t.Context(), saga.Filter{})))+len(must(e.InFlight(t.Context()))), 1)
		})
	}
}

func TestNoCommandIsSeenBeforeItsCommitAndNoReplyIsLost(t *testing.T) {
	t.Parallel()
	orders, payments, e, d := overKafka(t, 0, 8, func(pay saga.Step[job]) steps { return steps{pay} })
	// The commit that sends the slow saga's command waits for a lock, and rolls back the first time.
	exec(t, orders.pool, `
		CREATE SEQUENCE commits;
		CREATE TABLE gate ();
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('commits') = 1 THEN RAISE 'rolled back'; END IF;
			LOCK gate IN SHARE MODE;
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON events DEFERRABLE INITIALLY DEFERRED
			FOR EACH ROW WHEN (position('"slow"' IN NEW.payload) > 0) EXECUTE FUNCTION slow()`)
	gate := must(orders.pool.Begin(t.Context()))
	defer gate.Rollback(t.Context())
	must(gate.Exec(t.Context(), `LOCK gate`))

	start(t, orders.pool, e.Client, d, "slow", job{})
	testharness.Eventually(t, "the second commit begins", func() bool {
		return column[int](t, orders.pool, `SELECT last_value FROM commits`)[0] == 2
	})
	start(t, orders.pool, e.Client, d, "later", job{})
	await(t, e.Client, "later", saga.Completed)
	wantEffects(t, payments.pool, "slow")

	ok(t, gate.Commit(t.Context()))
	await(t, e.Client, "slow", saga.Completed)
	wantEffects(t, payments.pool, "slow", "charge")
}
