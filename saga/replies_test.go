package saga_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/internal/engine"
	"github.com/inorder/inorder/saga/internal/wire"
	"github.com/inorder/inorder/saga/sagatest"
)

// network is services on Kafka, with one participant whose command has a unique topic.
type network struct {
	*testing.T
	cluster *testharness.Cluster
	name    string
	command saga.Command[string, string]
}

func newNetwork(t *testing.T) network {
	n := network{T: t, cluster: testharness.Kafka(t), name: "p" + rand.Text()}
	n.command = saga.NewCommand[string, string](n.name, "Do")
	for _, topic := range []string{".commands", ".replies", ".former"} {
		ok(t, n.cluster.CreateTopic(t.Context(), n.name+topic, 2, nil))
	}
	return n
}

func (n network) database(options ...kgo.Opt) *inordertest.DB {
	db := newDB(n.T)
	publisher := must(kafka.NewPublisher(kafka.Config{Brokers: n.cluster.Brokers(), Options: options}))
	n.Cleanup(func() { ok(n, publisher.Close()) })
	background(n, must(relay.New(db.Pool, publisher, relay.Config{Schema: db.Schema, Logger: slog.New(slog.DiscardHandler)})).Run)
	return db
}

func (n network) consume(db *inordertest.DB, register func(*consumer.Consumer), topics ...string) (stop func()) {
	c := must(consumer.New(db.Pool, consumer.Config{Name: db.Schema, Schema: db.Schema, Logger: slog.New(slog.DiscardHandler)}))
	register(c)
	router := must(message.NewRouter(message.RouterConfig{}, nil))
	subscriber := must(kafka.NewSubscriber(kafka.Config{Brokers: n.cluster.Brokers()}, db.Schema))
	n.Cleanup(func() { ok(n, subscriber.Close()) })
	for _, topic := range topics {
		c.AddTo(router, n.name+topic, subscriber)
	}
	stop = background(n, router.Run)
	testharness.Receive(n, router.Running()) // A router that is stopped while it starts returns an error.
	return stop
}

func (n network) participant(db *inordertest.DB, handle func(ctx context.Context, body string) error) {
	n.consume(db, func(c *consumer.Consumer) {
		saga.Handle(must(saga.NewParticipant(c, saga.ParticipantConfig{Name: n.name, Schema: db.Schema})), n.command,
			func(ctx context.Context, _ pgx.Tx, r saga.Request[string]) (string, error) {
				return "", handle(ctx, r.Body)
			})
	}, ".commands")
}

func (n network) engine(db *inordertest.DB, replies string, d saga.AnyDefinition) *saga.Engine {
	return newEngine(n, db.Pool, saga.Config{Schema: db.Schema, ReplyTopic: n.name + replies}, d)
}

func (n network) ask(timeout time.Duration) *saga.Definition[string] {
	return saga.Define[string]("ask", asking(n.command, timeout))
}

func asking(command saga.Command[string, string], timeout time.Duration) saga.Remote[string] {
	return saga.Remote[string]{Name: "ask", Timeout: timeout, Do: saga.Call(command, func(s string) string { return s }, nil)}
}

func awaitCount(t *testing.T, db *inordertest.DB, want int, from string) {
	t.Helper()
	testharness.Eventually(t, fmt.Sprint(want, " of ", from), func() bool { return column[int](t, db.Pool, `SELECT count(*) FROM `+from)[0] == want })
}

// backdate makes records look as if they were published that long ago.
type backdate time.Duration

func (d backdate) OnProduceRecordBuffered(r *kgo.Record) {
	r.Timestamp = r.Timestamp.Add(-time.Duration(d))
}

func TestRepliesThatReachedTheBrokerInTimeCountThoughTheServiceWasDown(t *testing.T) {
	t.Parallel()
	const sagas = 20
	n := newNetwork(t)
	// The replies must predate the outage: a consumer that starts on a backlog goes by their timestamps.
	here, there := n.database(), n.database(kgo.WithHooks(backdate(2*time.Hour)))
	d := n.ask(time.Hour)
	e := n.engine(here, ".replies", d)
	stop := n.consume(here, e.HandleReplies, ".replies")
	awaitCount(t, here, 2, `consumer_positions WHERE read_through IS NOT NULL`)
	stop()

	n.participant(there, func(_ context.Context, body string) error {
		if body == "never" {
			return saga.ReplyLater
		}
		return nil
	})
	for i := range sagas {
		start(t, here.Pool, e.Client, d, fmt.Sprint(i), "")
	}
	start(t, here.Pool, e.Client, d, "unanswered", "never")
	settle(t, e)
	awaitCount(t, there, sagas, `cursors`) // The broker has confirmed each reply.

	// The outage outlasts every timeout, and the grace. The engine is back before the consumer.
	exec(t, here.Pool, `UPDATE consumer_positions SET read_through = read_through - interval '2 hours'`)
	skip(t, here, "2 hours")
	background(t, e.Run)
	awaitCount(t, here, sagas+1, `sagas WHERE stalled_at IS NOT NULL`)
	n.consume(here, e.HandleReplies, ".replies")
	for i := range sagas {
		await(t, e.Client, fmt.Sprint(i), saga.Completed)
	}
	equal(t, await(t, e.Client, "unanswered", saga.Compensated).Cause.Event, saga.StepTimedOut)
}

func TestTimeoutWaitsForUnreadRepliesOnlyWithinItsGrace(t *testing.T) {
	t.Parallel()
	for _, positioned := range []bool{true, false} {
		d, db := saga.Define[job]("job", remote("pay")), newDB(t)
		exec(t, db.Pool, `INSERT INTO consumers (name) VALUES ('away');
			INSERT INTO consumer_types (consumer, aggregate_type, event_type, state) VALUES ('away', 'saga.replies', '', 'handled');
			INSERT INTO consumer_topics (consumer, topic, group_name, positioned) VALUES ('away', 'saga.replies', '', `+fmt.Sprint(positioned)+`)`)
		e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, d)
		causeAt := func(later, id string) saga.Event {
			skip(t, db, later)
			must(engine.Unwrap(e).Step(t.Context()))
			return must(e.Get(t.Context(), id)).Cause.Event
		}
		start(t, db.Pool, e.Client, d, "cancelled", job{})
		settle(t, e)
		equal(t, causeAt("1 hour", "cancelled"), "")
		ok(t, e.Cancel(t.Context(), "cancelled", ""))
		equal(t, causeAt("1 hour", "cancelled"), saga.Cancelled)
		ok(t, e.Terminate(t.Context(), "cancelled", "enough"))

		start(t, db.Pool, e.Client, d, "1", job{})
		settle(t, e)
		equal(t, causeAt("2 hours", "1"), "")
		equal(t, causeAt("2 hours 3 minutes", "1"), "")
		equal(t, must(e.InFlight(t.Context())), []saga.Count{{Definition: "job", Running: 1, Overdue: 1}})
		equal(t, causeAt("2 hours 6 minutes", "1"), saga.StepTimedOut)
	}
}

func TestRepliesReachTheirSagasOnAFormerTopicAndOnASharedOne(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	orders, refunds, there := n.database(), n.database(), n.database()
	d := n.ask(time.Hour)
	before := n.engine(orders, ".former", d)
	stop := n.consume(orders, before.HandleReplies, ".former")
	awaitCount(t, orders, 1, `consumer_replicas`)
	stop()
	start(t, orders.Pool, before.Client, d, "in flight", "")
	settle(t, before)

	after, neighbour := n.engine(orders, ".replies", d), n.engine(refunds, ".replies", d)
	n.consume(orders, after.HandleReplies, ".former", ".replies")
	n.consume(refunds, neighbour.HandleReplies, ".replies")
	n.participant(there, func(_ context.Context, body string) error {
		if body == "refuse" {
			return saga.Refuse("no")
		}
		return nil
	})
	background(t, after.Run)
	background(t, neighbour.Run)
	start(t, orders.Pool, after.Client, d, "same id", "")
	start(t, refunds.Pool, neighbour.Client, d, "same id", "refuse")
	await(t, after.Client, "in flight", saga.Completed)
	await(t, after.Client, "same id", saga.Completed)
	await(t, neighbour.Client, "same id", saga.Compensated)
	awaitCount(t, orders, 0, `parked`)
}

func eachOf(steps ...saga.Step[string]) saga.Each[job, string] {
	return saga.Each[job, string]{Name: "items", Of: job.items, Steps: steps}
}

func TestBranchesCommandsOverlapAndOneThatFailsHoldsBackNoOther(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	here, there := n.database(), n.database()
	d := saga.Define[job]("job", eachOf(asking(n.command, time.Hour)))
	e := n.engine(here, ".replies", d)
	n.consume(here, e.HandleReplies, ".replies")
	var together sync.WaitGroup
	together.Add(3)
	n.participant(there, func(_ context.Context, body string) error {
		if body == "fails" {
			return errBroken
		}
		together.Done()
		together.Wait()
		return nil
	})
	background(t, e.Run)
	start(t, here.Pool, e.Client, d, "1", job{Items: []string{"fails", "a", "b", "c"}})
	testharness.Eventually(t, "only the failing branch is left", func() bool {
		active := must(e.Get(t.Context(), "1")).Active
		return len(active) == 1 && active[0].Step == "ask[0]"
	})
}

func TestUndoUsesItsActionsStreamAlsoInASagaFromBeforeBranchesHadTheirOwn(t *testing.T) {
	t.Parallel()
	for own, want := range map[bool]int{true: 3, false: 1} {
		item := asking(do, time.Hour)
		item.Undo = saga.Call(undo, func(s string) string { return s }, nil)
		d := saga.Define("job", remote("first"), eachOf(item), refusal)
		r := sagatest.New(t, d)
		exec(t, r.Pool, effectsTable)
		serve(r.Participant("worker"), nil)
		start(t, r.Pool, r.Client, d, "1", job{Items: []string{"a", "b"}})
		exec(t, r.Pool, `UPDATE sagas SET branch_streams = $1`, own)
		equal(t, r.Finish("1").Status, saga.Compensated)

		streamOf, streams := map[string]string{}, map[string]bool{}
		for _, event := range r.Events("worker.commands") {
			command := must(wire.DecodeCommand(event.Payload))
			streamOf[command.CommandID], streams[command.Instance] = command.Instance, true
			equal(t, command.Instance, event.Aggregate.ID)
			equal(t, column[string](t, r.Pool, `SELECT $1::text::uuid::text`, command.Instance), []string{command.Instance})
			if command.Undoes != "" {
				equal(t, command.Instance, streamOf[command.Undoes])
			}
		}
		equal(t, []int{len(streamOf), len(streams)}, []int{6, want})
	}
}

// The participant works through its queue at the rate of the test's clock, and each reply takes a while.
func TestOverloadedParticipantsWorkIsNotThrownAway(t *testing.T) {
	t.Parallel()
	const tick, ticks, offered, capacity, replyTicks = time.Second, 14, 2, 1, 1
	d := saga.Define[string]("ask", asking(do, 5*time.Second))
	r := sagatest.New(t, d)
	c := must(consumer.New(r.Pool, consumer.Config{Name: "overloaded", Schema: r.Schema}))
	done := 0
	p := must(saga.NewParticipant(c, saga.ParticipantConfig{Name: "worker", Schema: r.Schema, Logger: slog.New(slog.DiscardHandler)}))
	saga.Handle(p, do, func(context.Context, pgx.Tx, saga.Request[string]) (string, error) {
		done++
		return "", nil
	})
	taken := 0
	for n := range ticks {
		for i := range offered {
			start(t, r.Pool, r.Client, d, fmt.Sprint(n, "-", i), "")
		}
		r.Settle()
		release := r.HoldReplies()
		queue := r.Events(p.Topic())
		for limit := done + capacity; done < limit && taken < len(queue); taken++ {
			ok(t, c.Apply(t.Context(), queue[taken]))
		}
		r.Advance(replyTicks * tick)
		release()
	}
	equal(t, done, ticks*capacity)
	equal(t, len(must(r.Client.List(t.Context(), saga.Filter{Status: saga.Completed, Limit: 1000}))), done)
}

func TestSagasIDFindsItsParticipantsErrorAlsoOnceTheCommandHasExpired(t *testing.T) {
	t.Parallel()
	r := runner(t, remote("pay"))
	serve(r.Participant("worker"), func(string, saga.Request[string]) error { return errors.New("no such column") })
	r.Start(`"1"`, job{})
	for _, expired := range []bool{false, true} {
		failures := must(r.Client.CommandFailures(t.Context(), `"1"`))
		equal(t, len(failures), 1)
		f := failures[0]
		equal(t, []any{f.Participant, f.Command, !f.Retrying, strings.Contains(f.LastError, "no such column")}, []any{"worker", "Do", expired, true})
		r.Advance(time.Hour)
	}
	equal(t, must(r.Client.CommandFailures(t.Context(), "1")), nil)
}

func TestAHeldSagaHoldsUpNoOtherSagasReply(t *testing.T) {
	t.Parallel()
	const sagas = 40
	n := newNetwork(t)
	here, there := n.database(), n.database()
	d := n.ask(time.Hour)
	e := n.engine(here, ".replies", d)
	n.participant(there, func(context.Context, string) error { return nil })
	for i := range sagas {
		start(t, here.Pool, e.Client, d, fmt.Sprint(i), "")
	}
	settle(t, e)
	awaitCount(t, there, sagas, `cursors`) // The replies wait in the broker, so they come as a backlog.

	step := must(here.Pool.Begin(t.Context()))
	defer step.Rollback(t.Context())
	must(step.Exec(t.Context(), `SELECT FROM sagas WHERE id = '20' FOR UPDATE`))
	n.consume(here, e.HandleReplies, ".replies")
	awaitCount(t, here, sagas-1, `sagas WHERE cardinality(inbox) = 1`)
	awaitCount(t, here, 0, `parked`)

	ok(t, step.Rollback(t.Context()))
	awaitCount(t, here, sagas, `sagas WHERE cardinality(inbox) = 1`)
}

// Batches cannot deadlock, since one that needs several sagas waits for none.
func TestABatchOfRepliesSharesATransactionAndWaitsForNoSaga(t *testing.T) {
	t.Parallel()
	db := newDB(t)
	d := saga.Define[string]("ask", asking(saga.NewCommand[string, string]("p", "Do"), time.Hour))
	e := newEngine(t, db.Pool, saga.Config{Schema: db.Schema}, d)
	var replies []outbox.Event
	for _, id := range []string{"a", "b", "c"} {
		start(t, db.Pool, e.Client, d, id, "")
	}
	settle(t, e)
	for _, payload := range column[[]byte](t, db.Pool, `SELECT payload FROM events ORDER BY seq`) {
		reply := wire.Reply{Ref: must(wire.DecodeCommand(payload)).Ref, Outcome: wire.Done}
		replies = append(replies, must(reply.Event(e.ReplyTopic(), "p")))
	}
	handle := func() error {
		return pgx.BeginFunc(t.Context(), db.Pool, func(tx pgx.Tx) error { return engine.Unwrap(e).HandleReplies(t.Context(), tx, replies) })
	}

	step := must(db.Pool.Begin(t.Context()))
	defer step.Rollback(t.Context())
	must(step.Exec(t.Context(), `SELECT FROM sagas WHERE id = 'b' FOR UPDATE`))
	is(t, handle(), consumer.ErrBusy)
	must(step.Exec(t.Context(), `DELETE FROM sagas WHERE id = 'b'`))
	ok(t, step.Commit(t.Context()))
	ok(t, handle())
	equal(t, column[string](t, db.Pool, `SELECT id FROM sagas WHERE cardinality(inbox) = 1 ORDER BY id`), []string{"a", "c"})
}
