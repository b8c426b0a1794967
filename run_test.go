package inorder_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/tether"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// Mailed has a topic that no consumer of these tests reads.
var Mailed = outbox.Kind[string]{AggregateType: "mail", EventType: "Mailed"}

func (s *spy) mails() int {
	return len(slices.DeleteFunc(s.Events(), func(e outbox.Event) bool { return e.Type != Mailed.EventType }))
}

// onPoolOfFour returns a service on pgx's smallest default pool.
func onPoolOfFour(t *testing.T, consumers ...string) (*inorder.Service, *inordertest.DB, *spy) {
	db := *inordertest.NewDB(t)
	db.Pool = newPool(t, &db, func(c *pgxpool.Config) { c.MaxConns = 4 })
	config, broker := inMemory(t, &db)
	config.Consumers = map[string]inorder.ConsumerConfig{}
	for _, name := range consumers { // No timeout may come to the test's rescue.
		config.Consumers[name] = inorder.ConsumerConfig{Config: consumer.Config{Timeout: time.Hour}}
	}
	return newService(t, &db, config), &db, broker
}

func numbers(n int) (ids []string) {
	for i := range n {
		ids = append(ids, strconv.Itoa(i))
	}
	return ids
}

func TestSlowHandlersAndStepsStarveNeitherTheRelayNorTheApplication(t *testing.T) {
	t.Parallel()
	app, _, broker := onPoolOfFour(t, numbers(6)...)
	var waiting atomic.Int64
	wait := func() error { waiting.Add(1); <-t.Context().Done(); return nil }
	for _, name := range numbers(6) {
		app.Consumer(name).Handle("note", "", func(context.Context, pgx.Tx, outbox.Event) error { return wait() })
	}
	slow := saga.Define("slow", saga.Local[int]{Name: "wait", Timeout: time.Hour, Do: func(context.Context, *saga.Tx, *int) error { return wait() }})
	app.Sagas(slow)
	start(t, app)
	must(t, app.Tx(t.Context(), func(tx *inorder.Tx) (err error) {
		for _, id := range numbers(8) {
			_, started := slow.Start(t.Context(), tx, tx.Sagas(), id, 0)
			err = errors.Join(err, started, Noted.Emit(tx, id, ""))
		}
		return err
	}))
	testharness.Eventually(t, "more to wait than the pool has connections", func() bool { return waiting.Load() >= 7 })

	ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
	defer cancel()
	for _, id := range numbers(60) {
		must(t, app.Tx(ctx, func(tx *inorder.Tx) error { return Mailed.Emit(tx, id, "") }))
	}
	testharness.Eventually(t, "the other events to be published", func() bool { return broker.mails() == 60 })
}

func TestHandlersThatAlsoUseThePoolAllFinish(t *testing.T) {
	t.Parallel()
	app, db, broker := onPoolOfFour(t, numbers(5)...)
	var subscriptions []inordertest.Subscription
	for _, name := range numbers(5) {
		app.Consumer(name).Handle("note", "", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
			return errors.Join(db.Pool.QueryRow(ctx, `SELECT 1`).Scan(new(int)), Mailed.Emit(tx, e.Aggregate.ID+"/"+name, ""))
		})
		subscriptions = append(subscriptions, inordertest.Subscription{Consumer: name, AggregateType: "note"})
	}
	note(t, app, numbers(200)...)
	start(t, app)
	must(t, db.Drain(t.Context(), subscriptions...))
	if broker.mails() != 1000 {
		t.Errorf("%d effects, want 1000", broker.mails())
	}
}

func TestStopLetsRunningWorkFinishAndPublishesWhatItLeft(t *testing.T) {
	t.Parallel()
	app, db, broker := onPoolOfFour(t, "mailer")
	var calls atomic.Int64
	finish := make(chan struct{})
	work := func(ctx context.Context) error {
		calls.Add(1)
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	app.Consumer("mailer").Handle("note", "", func(ctx context.Context, tx pgx.Tx, _ outbox.Event) error {
		return errors.Join(work(ctx), Mailed.Emit(tx, "handler", ""))
	})
	local := saga.Define("local", saga.Local[int]{Name: "mail", Do: func(ctx context.Context, tx *saga.Tx, _ *int) error {
		return errors.Join(work(ctx), Mailed.Emit(tx, "step", ""))
	}})
	external := saga.Define("external", saga.External[int]{Name: "call", Timeout: time.Minute,
		Do: saga.Invoke(func(ctx context.Context, _ saga.Attempt, _ int) (int, error) { return 0, work(ctx) }, nil)})
	app.Sagas(local, external)
	stop := start(t, app)
	must(t, app.Tx(t.Context(), func(tx *inorder.Tx) error {
		_, first := local.Start(t.Context(), tx, tx.Sagas(), "local", 0)
		_, second := external.Start(t.Context(), tx, tx.Sagas(), "external", 0)
		return errors.Join(first, second, Noted.Emit(tx, "a", ""))
	}))
	testharness.Eventually(t, "the work to begin", func() bool { return calls.Load() == 3 })

	go stop()
	testharness.Eventually(t, "the stop to begin", func() bool { return app.Ready() != nil })
	time.AfterFunc(time.Second, func() { close(finish) })
	stop()
	if broker.mails() != 2 {
		t.Errorf("%d of 2 events were published before Run returned", broker.mails())
	}

	config, _ := inMemory(t, db)
	config.Publisher, config.Subscriber = broker, func(string) (message.Subscriber, error) { return member{spy: broker}, nil }
	app = newService(t, db, config)
	app.Consumer("mailer").Handle("note", "", func(ctx context.Context, _ pgx.Tx, _ outbox.Event) error { return work(ctx) })
	sagas := app.Sagas(local, external)
	start(t, app)
	for _, id := range []string{"local", "external"} {
		ended, err := sagas.Wait(t.Context(), id)
		if err != nil || ended.Status != saga.Completed {
			t.Errorf("saga %s: %+v, %v", id, ended.Info, err)
		}
	}
	must(t, db.Drain(t.Context(), inordertest.Subscription{Consumer: "mailer", AggregateType: "note"}))
	if calls.Load() != 3 {
		t.Errorf("%d calls, want each of 3 once", calls.Load())
	}
}

// childVariable holds a database's URL, and makes the test binary a service whose handler waits for the table "orders" to have a row.
const childVariable, childSchema = "INORDER_TEST_CHILD_URL", "INORDER_TEST_CHILD_SCHEMA"

func runChild(ctx context.Context) error {
	pool, err := pgxpool.New(ctx, os.Getenv(childVariable))
	if err != nil {
		return err
	}
	broker := &spy{Broker: inordertest.NewBroker()}
	app, err := inorder.New(pool, inorder.Config{Name: "child", Schema: os.Getenv(childSchema), Publisher: broker,
		Subscriber: func(string) (message.Subscriber, error) { return member{spy: broker}, nil }})
	if err != nil {
		return err
	}
	app.Consumer("mailer").Handle("note", "", func(ctx context.Context, tx pgx.Tx, _ outbox.Event) (err error) {
		fmt.Println("handling")
		for done := false; !done && err == nil; {
			err = tx.QueryRow(ctx, `SELECT EXISTS (TABLE orders) FROM pg_sleep(0.02)`).Scan(&done)
		}
		return errors.Join(err, Mailed.Emit(tx, "a", ""))
	})
	err = app.Run(ctx)
	fmt.Println("published", broker.mails())
	return err
}

func TestSignalStopsCleanlyAndASecondOneAtOnce(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	for name, c := range map[string]struct {
		signal tether.Signal
		again  bool
	}{"SIGTERM": {tether.Terminate, false}, "SIGINT": {tether.Interrupt, false}, "twice": {tether.Terminate, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
			defer cancel()
			db := inordertest.NewDB(t)
			note(t, newWriter(t, db, db.Pool), "a")
			child := testharness.Spawn(t, testharness.Command{Path: self, Env: []string{childVariable + "=" + db.URL, childSchema + "=" + db.Schema}})
			must(t, child.AwaitOutput(ctx, "handling"))
			must(t, child.Signal(c.signal))
			must(t, child.AwaitOutput(ctx, "service stopping"))
			wantCode, wantOutput := 0, "published 1"
			if c.again {
				wantCode, wantOutput = -1, ""
				must(t, child.Signal(c.signal))
			} else {
				_, err := db.Pool.Exec(ctx, `INSERT INTO orders VALUES ('finish')`)
				must(t, err)
			}
			if code, err := child.Wait(ctx); code != wantCode || err != nil || !strings.Contains(child.Output(), wantOutput) {
				t.Errorf("exit status %d, %v; want %d and %q in:\n%s", code, err, wantCode, wantOutput, child.Output())
			}
		})
	}
}

func TestRunFailsIfItsRouterIsClosed(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	config, _ := inMemory(t, db)
	app := newService(t, db, config)
	wire(app)
	go func() {
		<-app.Router().Running()
		_ = app.Router().Close()
	}()
	requireError(t, app.Run(t.Context()), "the router was closed")
}
