package inorder_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/inordertest/servicetest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

func pass(context.Context, pgx.Tx, outbox.Event) error { return nil }

// spy is a broker in memory that notes who subscribes to what.
type spy struct {
	*inordertest.Broker
	mu    sync.Mutex
	reads []string
}

type member struct {
	*spy
	group string
}

func (m member) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reads = append(m.reads, m.group+" reads "+topic)
	return m.Broker.Subscribe(ctx, topic)
}

func (member) Close() error { return nil }

func (s *spy) requireReads(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if diff := cmp.Diff(want, slices.Compact(slices.Sorted(slices.Values(s.reads)))); diff != "" {
		t.Errorf("subscriptions (-want +got):\n%s", diff)
	}
}

// inMemory returns the settings of a service on db and a new spy.
func inMemory(t *testing.T, db *inordertest.DB) (inorder.Config, *spy) {
	broker := &spy{Broker: inordertest.NewBroker()}
	return inorder.Config{
		Name: "orders", Schema: db.Schema, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), Publisher: broker,
		Subscriber: func(group string) (message.Subscriber, error) { return member{broker, group}, nil },
	}, broker
}

func newService(t *testing.T, db *inordertest.DB, config inorder.Config) *inorder.Service {
	t.Helper()
	app, err := inorder.New(db.Pool, config)
	must(t, err)
	return app
}

// start runs app until it is healthy. stop returns once Run has.
func start(t *testing.T, app *inorder.Service) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- app.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	t.Cleanup(stop)
	testharness.Eventually(t, "the service to be healthy", func() bool { return len(ended) > 0 || app.Health() == nil })
	if len(ended) > 0 {
		t.FailNow()
	}
	return stop
}

func note(t *testing.T, app *inorder.Service, ids ...string) {
	t.Helper()
	must(t, app.Tx(t.Context(), func(tx *inorder.Tx) (err error) {
		for _, id := range ids {
			err = errors.Join(err, Noted.Emit(tx, id, id))
		}
		return err
	}))
}

func TestGroupsAndTopicsFollowFromNames(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	config, broker := inMemory(t, db)
	config.Relay.Topics = map[string]string{"note": "notes.v2"}
	config.Consumers = map[string]inorder.ConsumerConfig{"audit": {Group: "auditors", Topics: map[string]string{"user": "people"}}}
	app := newService(t, db, config)
	wire(app)
	audit := app.Consumer("audit")
	audit.Handle("note", "Noted", pass)
	audit.Handle("note", "Erased", pass)
	audit.Handle("user", "", pass)
	stop := start(t, app)
	broker.requireReads(t, "auditors reads notes.v2", "auditors reads people",
		"orders.billing reads order", "orders.replies reads orders.replies", "orders.stock.commands reads stock.commands")
	stop()

	config, broker = inMemory(t, db)
	config.Name, config.NoRelay = "mail", true
	app = newService(t, db, config)
	app.Consumer("mailer").Handle("note", "", pass)
	start(t, app)
	broker.requireReads(t, "mail.mailer reads notes.v2") // The database has the mapping.
}

func TestTwoServicesWithAConsumerOfOneNameEachGetEveryEventFromKafka(t *testing.T) {
	t.Parallel()
	cluster := testharness.Kafka(t)
	topic := cluster.Topic(t, 4, nil)
	var apps []*inorder.Service
	var dbs []*inordertest.DB
	for _, name := range []string{"orders", "mail"} {
		db := inordertest.NewDB(t)
		app := newService(t, db, inorder.Config{
			Name: name, Schema: db.Schema, Broker: kafka.Config{Brokers: cluster.Brokers()}, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
			Relay: relay.Config{Topics: map[string]string{"note": topic, "mail": cluster.Topic(t, 1, nil)}},
		})
		app.Consumer("audit").Handle("note", "", func(_ context.Context, tx pgx.Tx, e outbox.Event) error {
			return Mailed.Emit(tx, e.Aggregate.ID, "")
		})
		start(t, app)
		apps, dbs = append(apps, app), append(dbs, db)
	}
	note(t, apps[0], "a", "b", "c", "d", "e", "f", "g", "h")
	for _, db := range dbs {
		testharness.Eventually(t, "each to apply all", func() bool {
			var mails int
			must(t, db.Pool.QueryRow(t.Context(), `SELECT count(*) FROM events WHERE aggregate_type = 'mail'`).Scan(&mails))
			return mails == 8
		})
	}
}

func TestUnfitConfigIsRefusedByName(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	type consumers = map[string]inorder.ConsumerConfig
	for want, spoil := range map[string]func(*inorder.Config){
		`Config.Name is ""`:              func(c *inorder.Config) { c.Name = "" },
		`Config.Name is "orders\r\n"`:    func(c *inorder.Config) { c.Name = "orders\r\n" },
		`Config.Name is "shop.orders"`:   func(c *inorder.Config) { c.Name = "shop.orders" },
		"Config.Broker.Brokers is empty": func(c *inorder.Config) { c.Publisher, c.Subscriber, c.Broker.Brokers = nil, nil, []string{" "} },
		"Config.Schema":                  func(c *inorder.Config) { c.Schema = "a\nb" },
		"Config.MaxEventBytes":           func(c *inorder.Config) { c.MaxEventBytes = -1 },
		`Config.Relay.Schema is "other"`: func(c *inorder.Config) { c.Relay.Schema = "other" },
		`Config.Consumers["a"].Name`:     func(c *inorder.Config) { c.Consumers = consumers{"a": {Config: consumer.Config{Name: "b"}}} },
		`the replies to both "a" and "b"`: func(c *inorder.Config) {
			c.Consumers = consumers{"a": {Replies: true}, "b": {Replies: true}}
		},
	} {
		config, _ := inMemory(t, db)
		spoil(&config)
		_, err := inorder.New(db.Pool, config)
		requireError(t, err, want)
	}
}

func TestWiringThatCannotWorkIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	type consumers = map[string]inorder.ConsumerConfig
	for want, c := range map[string]struct {
		spoil func(*inorder.Config)
		add   func(*inorder.Service)
	}{
		`consumer "audit" has no handler`:      {add: func(app *inorder.Service) { app.Consumer("audit") }},
		`consumer "billing" is added twice`:    {add: func(app *inorder.Service) { consumer.On(app.Consumer("billing"), OrderPlaced, invoice) }},
		`consumer "audit ": a name must`:       {add: func(app *inorder.Service) { app.Consumer("audit ").Handle("note", "", pass) }},
		`consumer "": `:                        {add: func(app *inorder.Service) { app.Consumer("").Handle("note", "", pass) }},
		`participant "bank" has no function`:   {add: func(app *inorder.Service) { app.Participant("bank") }},
		`participant "stock" is added twice`:   {add: func(app *inorder.Service) { saga.Handle(app.Participant("stock"), Reserve, reserve) }},
		`participant "no spaces" must be`:      {add: func(app *inorder.Service) { app.Participant("no spaces") }},
		`"checkout" is given twice`:            {add: func(app *inorder.Service) { app.Sagas(Checkout) }},
		"inorder migrate up":                   {spoil: func(c *inorder.Config) { c.Schema = "missing" }},
		"Retention":                            {spoil: func(c *inorder.Config) { c.Relay.Retention = 30 }},
		"Brokers":                              {spoil: func(c *inorder.Config) { c.Subscriber = nil }},
		`Config.Consumers names "biling"`:      {spoil: func(c *inorder.Config) { c.Consumers = consumers{"biling": {}} }},
		`participant "stok", which was not`:    {spoil: func(c *inorder.Config) { c.Consumers = consumers{"billing": {Participants: []string{"stok"}}} }},
		`have one group, "orders.billing"`:     {spoil: func(c *inorder.Config) { c.Consumers = consumers{"stock.commands": {Group: "orders.billing"}} }},
		`consumer "billing": consumer: Config`: {spoil: func(c *inorder.Config) { c.Consumers = consumers{"billing": {Config: consumer.Config{Timeout: -1}}} }},
	} {
		t.Run(want, func(t *testing.T) {
			config, broker := inMemory(t, db)
			if c.spoil != nil {
				c.spoil(&config)
			}
			app := newService(t, db, config)
			if wire(app); c.add != nil {
				c.add(app)
			}
			ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
			defer cancel()
			requireError(t, app.Run(ctx), want)
			broker.requireReads(t)
		})
	}
}

func TestNothingIsAddedAfterRunAndAServiceRunsOnce(t *testing.T) {
	t.Parallel()
	app := servicetest.New(t)
	audit := app.Consumer("audit")
	audit.Handle("note", "", pass)
	app.Start()
	for name, add := range map[string]func(){
		"consumer":    func() { app.Consumer("late") },
		"handler":     func() { audit.Handle("late", "", pass) },
		"participant": func() { app.Participant("late") },
		"sagas":       func() { app.Sagas(Checkout) },
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("a late %s was accepted, and would never run", name)
				}
			}()
			add()
		}()
	}
	requireError(t, app.Run(t.Context()), "runs once")
	must(t, app.Ready())
}

func TestMigrateMakesTheServicesSchema(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	config, _ := inMemory(t, db)
	_, err := db.Pool.Exec(t.Context(), `DROP SCHEMA `+db.Schema+` CASCADE`)
	must(t, err)
	if err := newService(t, db, config).Run(t.Context()); !errors.Is(err, migrations.ErrNotMigrated) {
		t.Fatalf("Run: %v", err)
	}
	app := newService(t, db, config)
	must(t, app.Migrate(t.Context()))
	start(t, app)
}

func TestHealthNamesThePartInTrouble(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	config, _ := inMemory(t, db)
	app := newService(t, db, config)
	wire(app)
	ask := func(wantCode int, wantBody string) {
		t.Helper()
		w := httptest.NewRecorder()
		app.HealthHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/healthz", nil))
		if body, _ := io.ReadAll(w.Body); w.Code != wantCode || !strings.Contains(string(body), wantBody) {
			t.Errorf("got %d %q, want %d %q", w.Code, body, wantCode, wantBody)
		}
	}
	ask(503, "not running")
	requireError(t, app.Ready(), "not running")
	stop := start(t, app)
	ask(200, "ok")

	_, err := db.Pool.Exec(t.Context(), `ALTER SCHEMA `+db.Schema+` RENAME TO `+db.Schema+`_gone`)
	must(t, err)
	for _, part := range []string{"relay: ", "sagas: ", "consumer billing"} {
		testharness.Eventually(t, part+"to be unhealthy", func() bool { return strings.Contains(fmt.Sprint(app.Health()), part) })
	}
	ask(503, "relay: ")
	must(t, app.Ready()) // A probe that failed now would keep requests away, and cure nothing.
	_, err = db.Pool.Exec(t.Context(), `ALTER SCHEMA `+db.Schema+`_gone RENAME TO `+db.Schema)
	must(t, err)
	testharness.Eventually(t, "health to return", func() bool { return app.Health() == nil })
	stop()
	ask(503, "not running")
}

func TestHandlersEventsCommitOnlyWithIt(t *testing.T) {
	t.Parallel()
	app := servicetest.NewWith(t, inorder.Config{MaxEventBytes: 100, Consumers: map[string]inorder.ConsumerConfig{
		"audit": {Config: consumer.Config{RetryDelay: time.Millisecond}},
	}})
	var calls atomic.Int64
	app.Consumer("audit").Handle("mail", "", func(_ context.Context, tx pgx.Tx, _ outbox.Event) error {
		call := calls.Add(1)
		emitted := Noted.Emit(tx, "a", fmt.Sprint("call ", call))
		switch call {
		case 1:
			return io.EOF
		case 2:
			return Noted.Emit(tx, "", "only the database refuses this")
		case 3:
			return Noted.Emit(tx, "a", strings.Repeat("too long", 20))
		}
		return emitted
	})
	must(t, app.Tx(t.Context(), func(tx *inorder.Tx) error { return Mailed.Emit(tx, "1", "") }))
	app.Settle()
	requireNotes(t, app.DB, "a", "call 4")
}

func TestStepFailsIfItIgnoresARefusedEvent(t *testing.T) {
	t.Parallel()
	app := servicetest.New(t)
	careless := saga.Define("careless", saga.Local[string]{Name: "emit", Retry: saga.Retry{Attempts: 1},
		Do: func(_ context.Context, tx *saga.Tx, id *string) error {
			_ = Noted.Emit(tx, "a", "innocent")
			_ = Noted.Emit(tx, *id, "")
			return nil
		}})
	app.Sagas(careless)
	must(t, app.Tx(t.Context(), func(tx *inorder.Tx) error {
		_, early := careless.Start(t.Context(), tx, tx.Sagas(), "refused at once", "\x00")
		_, late := careless.Start(t.Context(), tx, tx.Sagas(), "refused by the database", "")
		return errors.Join(early, late)
	}))
	app.Settle()
	requireNotes(t, app.DB, "a")
	requireRows(t, app.DB, `SELECT status FROM sagas`, "compensated", "compensated")
}

func TestServiceThatCannotStartAPartStopsTheOthers(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	config, broker := inMemory(t, db)
	config.Relay.Topics = map[string]string{"order": "first"}
	start(t, newService(t, db, config))()

	config.Relay.Topics = map[string]string{"order": "second"}
	app := newService(t, db, config)
	wire(app)
	if err := app.Run(t.Context()); !errors.Is(err, relay.ErrPolicy) {
		t.Errorf("Run: %v", err)
	}
	requireError(t, app.Ready(), "not running")
	must(t, broker.Publish("second", message.NewMessage("1", nil)))
	testharness.Eventually(t, "no subscription to be left", func() bool { return len(broker.Unacked()) == 0 })
}

func TestSagasThatSendNoCommandsNeedNoReplyTopic(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	config, broker := inMemory(t, db)
	app := newService(t, db, config)
	app.Sagas(saga.Define("nap", saga.Wait[int]{Name: "nap", Sleep: time.Hour}))
	start(t, app)
	broker.requireReads(t)
}

func TestRouterTakesMiddleware(t *testing.T) {
	t.Parallel()
	app := servicetest.New(t)
	var seen atomic.Int64
	app.Router().AddMiddleware(func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) { seen.Add(1); return next(msg) }
	})
	app.Consumer("audit").Handle("note", "", pass)
	note(t, app.Service, "a", "b")
	app.Settle()
	if seen.Load() != 2 {
		t.Errorf("the middleware saw %d messages, want 2", seen.Load())
	}
}

// looks counts the statements by which a relay and an engine look for work.
type looks struct {
	pgx.QueryTracer
	relay, engine atomic.Int64
}

func (l *looks) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	for sql, count := range map[string]*atomic.Int64{"pg_current_snapshot": &l.relay, "saga_lock_due": &l.engine} {
		if slices.ContainsFunc(data.Batch.QueuedQueries, func(q *pgx.QueuedQuery) bool { return strings.Contains(q.SQL, sql) }) {
			count.Add(1)
		}
	}
	return ctx
}

func (*looks) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*looks) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

func TestEachCommitWakesTheRelayAndTheEngine(t *testing.T) {
	t.Parallel()
	db, seen := *inordertest.NewDB(t), &looks{QueryTracer: multitracer.New()}
	db.Pool = newPool(t, &db, func(c *pgxpool.Config) { c.ConnConfig.Tracer = seen })
	config, _ := inMemory(t, &db)
	config.Relay.IdlePoll, config.Sagas.PollInterval = time.Hour, time.Hour
	app := newService(t, &db, config)
	nap := saga.Define("nap", saga.Wait[int]{Name: "nap", Sleep: time.Hour})
	app.Sagas(nap)
	start(t, app)
	// Left alone, each pauses longer after every look: the engine for a minute after some 20, the relay after some 110.
	for range 150 {
		relay, engine := seen.relay.Load(), seen.engine.Load()
		must(t, app.Tx(t.Context(), func(tx *inorder.Tx) error {
			_, err := nap.Start(t.Context(), tx, tx.Sagas(), rand.Text(), 0)
			return err
		}))
		testharness.Eventually(t, "both to look again", func() bool { return seen.relay.Load() > relay && seen.engine.Load() > engine })
	}
}

func TestHandlersParticipantsAndStepsUseTheServicesOutboxAndSagas(t *testing.T) {
	t.Parallel()
	app := servicetest.New(t)
	// Each writes the same notes, under its own name.
	write := func(ctx context.Context, tx pgx.Tx, who string) error {
		emitted := Noted.Emit(tx, who, "emitted")
		_, appended := Noted.Append(ctx, tx, who, "appended")
		_ = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return errors.Join(Noted.Emit(tx, who, "regretted"), io.EOF) })
		return errors.Join(emitted, appended, Noted.Emit(tx, who, "last"))
	}
	approved := saga.NewSignal[bool]("approved")
	flow := saga.Define("flow",
		saga.Local[Order]{Name: "write", Do: func(ctx context.Context, tx *saga.Tx, _ *Order) error { return write(ctx, tx, "step") }},
		saga.Wait[Order]{Name: "approval", For: saga.Receive[Order](approved, nil)},
		saga.Remote[Order]{Name: "done", Do: saga.Call(Reserve, func(o Order) Order { return o }, nil)},
		saga.Remote[Order]{Name: "refused", Do: saga.Call(Reserve, func(Order) Order { return Order{ID: "refusal"} }, nil)})
	sagas := app.Sagas(flow)
	saga.Handle(app.Participant("stock"), Reserve, func(ctx context.Context, tx pgx.Tx, r saga.Request[Order]) (reply struct{}, err error) {
		if err = write(ctx, tx, r.Body.ID); err == nil && r.Body.ID == "refusal" {
			err = saga.Refuse("no")
		}
		return reply, err
	})
	consumer.On(app.Consumer("starter"), OrderPlaced, func(ctx context.Context, tx pgx.Tx, _ outbox.Event, order Order) error {
		_, err := flow.Start(ctx, tx, sagas, "1", order)
		return errors.Join(err, write(ctx, tx, "handler"))
	})

	ctx := t.Context()
	must(t, app.Tx(ctx, func(tx *inorder.Tx) error { return OrderPlaced.Emit(tx, "1", Order{ID: "participant"}) }))
	app.Settle()
	requireError(t, app.Tx(ctx, func(tx *inorder.Tx) error { return errors.Join(approved.Send(ctx, tx.Sagas(), "1", true), io.EOF) }), "EOF")
	app.Settle()
	requireNotes(t, app.DB, "participant") // The signal rolled back.
	must(t, app.Tx(ctx, func(tx *inorder.Tx) error { return approved.Send(ctx, tx.Sagas(), "1", true) }))
	app.Settle()
	for _, who := range []string{"handler", "step", "participant"} {
		requireNotes(t, app.DB, who, "emitted", "appended", "last")
	}
	requireNotes(t, app.DB, "refusal")
	requireRows(t, app.DB, `SELECT status FROM sagas`, "compensated")
}
