package consumer_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var (
	ctx   = context.Background()
	quiet = slog.New(slog.DiscardHandler)
	epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
)

func order(id string) outbox.Aggregate { return outbox.Aggregate{Type: "order", ID: id} }

// event returns a version of an order. Its id is "a1" for version 1 of order a.
func event(id string, version int64) outbox.Event {
	e := outbox.Event{
		Aggregate: order(id), Type: "Changed", Version: version, ID: fmt.Sprint(id, version),
		Payload: []byte("{}"), CreatedAt: epoch.Add(time.Duration(version) * time.Second),
	}
	if version > 1 {
		e.PreviousID = fmt.Sprint(id, version-1)
	}
	return e
}

// ids returns the ids of an order's first n events.
func ids(id string, n int64) (all []string) {
	for version := range n {
		all = append(all, event(id, version+1).ID)
	}
	return all
}

// record is a handler whose effect is a row.
func record(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
	_, err := tx.Exec(ctx, `INSERT INTO effects (aggregate, id) VALUES ($1, $2)`, e.Aggregate.ID, e.ID)
	return err
}

// each makes a batch handler of h.
func each(h consumer.Handler) consumer.BatchHandler {
	return func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
		for _, e := range events {
			if err := h(ctx, tx, e); err != nil {
				return err
			}
		}
		return nil
	}
}

type fixture struct {
	*inordertest.DB
	t        testharness.TB
	operator consumer.Operator
}

func setUp(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return fixtureOn(t, inordertest.NewDB(t))
}

func fixtureOn(t testharness.TB, db *inordertest.DB) *fixture {
	f := &fixture{DB: db, t: t, operator: consumer.Operator{Pool: db.Pool, Schema: db.Schema}}
	f.exec(`CREATE TABLE effects (seq bigserial, aggregate text, id text)`)
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("unexpected error: %v", err)
	}
}

func (f *fixture) exec(sql string, args ...any) {
	f.t.Helper()
	_, err := f.Pool.Exec(ctx, sql, args...)
	f.must(err)
}

// pool returns another pool on the fixture's schema.
func (f *fixture) pool(url string, adjust func(*pgxpool.Config)) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(url)
	f.must(err)
	adjust(config)
	return testharness.Pool(f.t, config)
}

// consumerOn returns a consumer with short back-off, and h for all orders unless it is nil.
func (f *fixture) consumerOn(pool *pgxpool.Pool, config consumer.Config, h consumer.Handler) *consumer.Consumer {
	f.t.Helper()
	config.Schema, config.Logger = f.Schema, quiet
	if config.Name == "" {
		config.Name = "billing"
	}
	if config.RetryDelay == 0 {
		config.RetryDelay, config.MaxRetryDelay = 5*time.Millisecond, 50*time.Millisecond
	}
	c, err := consumer.New(pool, config)
	f.must(err)
	if h != nil {
		c.Handle("order", "", h)
	}
	return c
}

func (f *fixture) consumer(h consumer.Handler) *consumer.Consumer {
	return f.consumerOn(f.Pool, consumer.Config{}, h)
}

func (f *fixture) apply(c *consumer.Consumer, events ...outbox.Event) {
	f.t.Helper()
	for _, e := range events {
		f.must(c.Apply(ctx, e))
	}
}

func (f *fixture) effects(id string) []string {
	f.t.Helper()
	rows, _ := f.Pool.Query(ctx, `SELECT id FROM effects WHERE aggregate = $1 ORDER BY seq`, id)
	effects, err := pgx.CollectRows(rows, pgx.RowTo[string])
	f.must(err)
	return effects
}

func (f *fixture) wantEffects(id string, want ...string) {
	f.t.Helper()
	equal(f.t, "effects on "+id, want, f.effects(id))
}

// awaitEffects waits for as many effects as are wanted, and compares them.
func (f *fixture) awaitEffects(id string, want ...string) {
	f.t.Helper()
	testharness.Eventually(f.t, fmt.Sprint(len(want), " effects on ", id), func() bool { return len(f.effects(id)) >= len(want) })
	f.wantEffects(id, want...)
}

func (f *fixture) parked() []consumer.Parked {
	f.t.Helper()
	parked, err := f.operator.Parked(ctx, consumer.ParkedQuery{Limit: 1000})
	f.must(err)
	return parked
}

// wantParked compares the parked events with descriptions such as "a2 gap".
func (f *fixture) wantParked(want ...string) {
	f.t.Helper()
	var got []string
	for _, p := range f.parked() {
		got = append(got, p.Event.ID+" "+string(p.Cause))
	}
	equal(f.t, "parked events", want, got)
}

func equal[T any](t testharness.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// route runs c on a router until the test ends or stop is called.
func (f *fixture) route(c *consumer.Consumer, topic string, sub message.Subscriber, middleware ...message.HandlerMiddleware) (stop func()) {
	return f.run(func(router *message.Router) {
		router.AddMiddleware(middleware...)
		c.AddTo(router, topic, sub)
	})
}

func (f *fixture) run(configure func(*message.Router)) (stop func()) {
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	f.must(err)
	configure(router)
	stopped := make(chan error, 1)
	go func() { stopped <- router.Run(ctx) }()
	select {
	case <-router.Running():
	case err := <-stopped:
		f.t.Fatalf("router stopped: %v", err)
	}
	stop = sync.OnceFunc(func() {
		f.must(router.Close())
		f.must(<-stopped)
	})
	f.t.Cleanup(stop)
	return stop
}

// feed is a subscriber that delivers what the test sends, in that order.
type feed struct {
	t        testharness.TB
	messages chan *message.Message
	close    func()
	stop     func()
}

func (f *fixture) feed(c *consumer.Consumer, middleware ...message.HandlerMiddleware) *feed {
	in := &feed{t: f.t, messages: make(chan *message.Message)}
	in.close = sync.OnceFunc(func() { close(in.messages) })
	in.stop = f.route(c, "order", in, middleware...)
	return in
}

func (f *feed) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	return f.messages, nil
}

func (f *feed) Close() error {
	f.close()
	return nil
}

// send puts events in flight together.
func (f *feed) send(events ...outbox.Event) (sent []*message.Message) {
	for _, e := range events {
		msg := e.Message()
		f.messages <- msg
		sent = append(sent, msg)
	}
	return sent
}

// deliver sends each event once the one before is acked, as one partition would.
func (f *feed) deliver(events ...outbox.Event) {
	f.t.Helper()
	for _, e := range events {
		awaitAcks(f.t, f.send(e)...)
	}
}

func awaitAcks(t testharness.TB, messages ...*message.Message) {
	t.Helper()
	for _, msg := range messages {
		select {
		case <-msg.Acked():
		case <-msg.Nacked():
			t.Fatalf("message %s was nacked", msg.UUID)
		case <-time.After(testharness.Patience):
			t.Fatalf("message %s was not acked", msg.UUID)
		}
	}
}

// gate holds up whoever passes it until it is opened, or the test ends.
type gate struct {
	reached, opened chan struct{}
	arrive, open    func()
}

func newGate(t testharness.TB) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.arrive, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) pass() {
	g.arrive()
	<-g.opened
}

// holding returns record, held up at g for one event.
func (g *gate) holding(id string) consumer.Handler {
	return func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
		if e.ID == id {
			g.pass()
		}
		return record(ctx, tx, e)
	}
}

// awaitLockWait returns once a session waits for a lock on one of the schema's cursors.
func (f *fixture) awaitLockWait() {
	testharness.Eventually(f.t, "a wait for a cursor", func() (waits bool) {
		f.must(f.Pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_locks w JOIN pg_locks h USING (pid)
			WHERE NOT w.granted AND h.relation = 'consumer_cursors'::regclass
			AND h.database = (SELECT oid FROM pg_database WHERE datname = current_database()))`).Scan(&waits))
		return waits
	})
}

func wantUnacked(t testharness.TB, messages ...*message.Message) {
	t.Helper()
	for _, msg := range messages {
		select {
		case <-msg.Acked():
			t.Fatalf("message %s was acked", msg.UUID)
		default:
		}
	}
}
