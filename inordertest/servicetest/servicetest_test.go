package servicetest_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest/servicetest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
	"github.com/inorder/inorder/saga"
)

func TestMain(m *testing.M) { testharness.Main(m) }

var counted = outbox.Kind[int]{AggregateType: "count", EventType: "Counted"}

var must = testharness.NoError

func startSaga(t *testing.T, app *servicetest.Service, d *saga.Definition[int]) {
	must(t, app.Tx(t.Context(), func(tx *inorder.Tx) error {
		_, err := d.Start(t.Context(), tx, tx.Sagas(), d.Name(), 0)
		return err
	}))
}

func TestSettleFollowsWorkFromPartToPart(t *testing.T) {
	t.Parallel()
	app := servicetest.New(t)
	same := func(n int) int { return n }
	next := saga.NewCommand[int, int]("counter", "Next")
	round := saga.Define("round",
		saga.External[int]{Name: "call", Do: saga.Invoke(func(context.Context, saga.Attempt, int) (int, error) {
			time.Sleep(50 * time.Millisecond) // The database shows nothing due meanwhile.
			return 0, nil
		}, nil)},
		saga.Remote[int]{Name: "ask", Do: saga.Call(next, same, func(n *int, reply int) { *n = reply })},
		saga.Local[int]{Name: "tell", Do: func(_ context.Context, tx *saga.Tx, n *int) error { return counted.Emit(tx, "own", *n) }},
		saga.Wait[int]{Name: "rest", Sleep: time.Hour})
	sagas := app.Sagas(round)
	saga.Handle(app.Participant("counter"), next, func(_ context.Context, _ pgx.Tx, r saga.Request[int]) (int, error) { return r.Body + 1, nil })
	var reached atomic.Int64
	consumer.On(app.Consumer("again"), counted, func(ctx context.Context, tx pgx.Tx, e outbox.Event, n int) (err error) {
		if reached.Store(int64(n)); n < 5 {
			_, err = round.Start(ctx, tx, sagas, e.ID, n)
		}
		return err
	})

	foreign, err := counted.Event("another service's", 0)
	must(t, err)
	foreign.ID, foreign.Version, foreign.CreatedAt = "first", 1, time.Now()
	must(t, app.Broker.Publish("count", foreign.Message()))
	app.Settle()
	if reached.Load() != 5 {
		t.Errorf("settled at %d of 5", reached.Load())
	}
}

func TestSettlingOneServiceReportsAStuckSagaBesideIt(t *testing.T) {
	t.Parallel()
	first := servicetest.New(t)
	second := first.Beside(inorder.Config{Name: "second"})
	d := saga.Define("stuck", saga.NoReturn[int]{}, saga.Local[int]{
		Name: "fail", Retry: saga.Retry{Attempts: 1},
		Do: func(context.Context, *saga.Tx, *int) error { return errors.New("out of order") },
	})
	sagas := second.Sagas(d)
	consumer.On(second.Consumer("starter"), counted, func(ctx context.Context, tx pgx.Tx, e outbox.Event, n int) error {
		_, err := d.Start(ctx, tx, sagas, e.ID, n)
		return err
	})

	must(t, first.Tx(t.Context(), func(tx *inorder.Tx) error { return counted.Emit(tx, "a", 1) }))
	ctx, cancel := context.WithTimeout(t.Context(), testharness.Patience)
	defer cancel()
	if err := first.Drain(ctx); err == nil || !strings.Contains(err.Error(), "is stuck at fail") {
		t.Fatalf("Drain returned %v; want the second service's stuck saga", err)
	}
}

func TestDrainSaysWhatIsInTheWay(t *testing.T) {
	t.Parallel()
	broken := errors.New("out of order")
	failing := saga.Local[int]{Name: "fail", Do: func(context.Context, *saga.Tx, *int) error { return broken }, Retry: saga.Retry{Attempts: 2, Delay: time.Hour}}
	emit := func(t *testing.T, app *servicetest.Service) {
		must(t, app.Tx(t.Context(), func(tx *inorder.Tx) error { return counted.Emit(tx, "a", 1) }))
	}
	for want, wire := range map[string]func(*testing.T, *servicetest.Service){
		"has no handler": func(_ *testing.T, app *servicetest.Service) { app.Consumer("idle") },
		`parked by "failing" (failed`: func(t *testing.T, app *servicetest.Service) {
			app.Consumer("failing").Handle("count", "", func(context.Context, pgx.Tx, outbox.Event) error { return broken })
			emit(t, app)
		},
		`parked by "misspelt" (unhandled`: func(t *testing.T, app *servicetest.Service) {
			app.Consumer("misspelt").Handle("counts", "", func(context.Context, pgx.Tx, outbox.Event) error { return nil })
			emit(t, app)
		},
		`handles the aggregate type "cuont", which it has never met, and not "count"`: func(t *testing.T, app *servicetest.Service) {
			app.Consumer("elsewhere").Handle("cuont", "", func(context.Context, pgx.Tx, outbox.Event) error { return nil })
			emit(t, app)
		},
		`parked by "lower" (unhandled`: func(t *testing.T, app *servicetest.Service) {
			app.Consumer("lower").Handle("count", "counted", func(context.Context, pgx.Tx, outbox.Event) error { return nil })
			emit(t, app)
		},
		`handles the event type "Cuonted", and passes over "Counted"`: func(t *testing.T, app *servicetest.Service) {
			app.Consumer("passing").Handle("count", "Cuonted", func(context.Context, pgx.Tx, outbox.Event) error { return nil })
			emit(t, app)
		},
		"counts has not acked 1": func(t *testing.T, app *servicetest.Service) {
			app.Consumer("slow").Handle("count", "", func(context.Context, pgx.Tx, outbox.Event) error { <-t.Context().Done(); return nil })
			emit(t, app)
		},
		`is running at fail (1 failures, last error "out of order")`: func(t *testing.T, app *servicetest.Service) {
			d := saga.Define("retrying", failing)
			app.Sagas(d)
			startSaga(t, app, d)
		},
		`is stuck at fail (1 failures, last error "out of order")`: func(t *testing.T, app *servicetest.Service) {
			once := failing
			once.Retry = saga.Retry{Attempts: 1}
			d := saga.Define("stuck", saga.NoReturn[int]{}, once)
			app.Sagas(d)
			startSaga(t, app, d)
		},
		"was its definition given": func(t *testing.T, app *servicetest.Service) { startSaga(t, app, saga.Define("unknown", failing)) },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			app := servicetest.NewWith(t, inorder.Config{Relay: relay.Config{Topics: map[string]string{"count": "counts"}}})
			wire(t, app)
			testharness.Eventually(t, "Drain to say "+want, func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				err := app.Drain(ctx)
				if err == nil {
					t.Fatal("Drain passed")
				}
				return strings.Contains(err.Error(), want)
			})
		})
	}
}
