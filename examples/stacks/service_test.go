package stacks_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/inordertest/servicetest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/sqltx"
)

var OrderPlaced = outbox.Kind[Order]{AggregateType: "order", EventType: "OrderPlaced"}

func TestServiceWithDatabaseSQLAndGORM(t *testing.T) {
	t.Parallel()
	ctx, test := t.Context(), servicetest.New(t)
	app, pool := test.Service, test.DB.Pool
	must(pool.Exec(ctx, shopSchema(t)))(t)
	db := stdlib.OpenDBFromPool(pool) // or keep your own *sql.DB, and open a pool on the same URL
	defer db.Close()
	onPQ := must(sql.Open("postgres", test.DB.URL))(t)
	defer onPQ.Close()
	orm := must(gorm.Open(postgres.New(postgres.Config{Conn: db})))(t)

	consumer.On(app.Consumer("billing"), OrderPlaced, func(ctx context.Context, tx pgx.Tx, _ outbox.Event, order Order) error {
		return sqltx.View(ctx, tx, func(tx *sql.Tx) error { return gormOn(ctx, orm, tx).Create(&Invoice{OrderID: order.ID}).Error })
	})
	idle := saga.Define("idle", saga.Local[Order]{Name: "nothing", Do: func(context.Context, *saga.Tx, *Order) error { return nil }})
	app.Sagas(idle)
	announce := func(tx *sql.Tx, order Order) error {
		if _, err := idle.Start(ctx, sqltx.Wrap(tx), app.Sagas(), order.ID, order); err != nil {
			return err
		}
		return OrderPlaced.Emit(app.In(ctx, sqltx.Wrap(tx)), order.ID, order)
	}
	inOwnTx := func(db *sql.DB) func(Order, error) error {
		return func(order Order, outcome error) error {
			return inTx(t, db, func(tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, `INSERT INTO orders VALUES ($1, $2)`, order.ID, order.Cents)
				return errors.Join(err, announce(tx, order), outcome)
			})
		}
	}
	for id, place := range map[string]func(Order, error) error{
		"pgx": inOwnTx(db),
		"pq":  inOwnTx(onPQ),
		"gorm": func(order Order, outcome error) error {
			return orm.Transaction(func(tx *gorm.DB) error {
				return errors.Join(tx.Create(&order).Error, announce(tx.Statement.ConnPool.(*sql.Tx), order), outcome)
			})
		},
		"view": func(order Order, outcome error) error {
			return app.Tx(ctx, func(tx *inorder.Tx) error {
				_, started := idle.Start(ctx, tx, tx.Sagas(), order.ID, order)
				emitted := OrderPlaced.Emit(tx, order.ID, order)
				created := sqltx.View(ctx, tx, func(tx *sql.Tx) error { return gormOn(ctx, orm, tx).Create(&order).Error })
				return errors.Join(started, emitted, created, outcome)
			})
		},
	} {
		if err := place(Order{ID: "rolled back"}, errInjected); err == nil || err.Error() != errInjected.Error() {
			t.Fatalf("%s: %v", id, err)
		}
		check(t, place(Order{ID: id}, nil))
	}
	test.Settle()
	for _, query := range []string{`SELECT id FROM orders`, `SELECT order_id FROM invoices`, `SELECT id FROM sagas WHERE status = 'completed'`} {
		equal(t, query, column[string](t, pool, query+` ORDER BY 1`), []string{"gorm", "pgx", "pq", "view"})
	}
}

type unclosed struct{ message.Subscriber }

func (unclosed) Close() error { return nil }

// runService takes an order through a service's transaction, a saga, a participant and a consumer, in a new schema.
func runService(t *testing.T, pool *pgxpool.Pool, schema string) {
	ctx, broker := t.Context(), inordertest.NewBroker()
	t.Cleanup(func() {
		must(pool.Exec(context.Background(), `DROP SCHEMA IF EXISTS `+pg.Schema(schema).Quoted()+` CASCADE`))(t)
	})
	app := must(inorder.New(pool, inorder.Config{
		Name: "shop", Schema: schema, Logger: slog.New(slog.NewTextHandler(strictLog{t}, nil)), Publisher: broker,
		Subscriber: func(string) (message.Subscriber, error) { return unclosed{broker}, nil },
	}))(t)
	check(t, app.Migrate(ctx))

	step := outbox.Kind[string]{AggregateType: "progress", EventType: "Step"}
	reserve := saga.NewCommand[string, string]("stock", "Reserve")
	checkout := saga.Define("checkout",
		saga.Remote[string]{Name: "reserve", Do: saga.Call(reserve, func(id string) string { return id }, nil)},
		saga.Local[string]{Name: "confirm", Do: func(_ context.Context, tx *saga.Tx, id *string) error { return step.Emit(tx, *id, "step") }})
	sagas := app.Sagas(checkout)
	saga.Handle(app.Participant("stock"), reserve, func(_ context.Context, tx pgx.Tx, r saga.Request[string]) (string, error) {
		return "", step.Emit(tx, r.Body, "participant")
	})
	consumer.On(app.Consumer("starter"), OrderPlaced, func(ctx context.Context, tx pgx.Tx, _ outbox.Event, order Order) error {
		emitted := step.Emit(tx, order.ID, "handler")
		_, err := checkout.Start(ctx, tx, sagas, order.ID, order.ID)
		return errors.Join(emitted, err)
	})
	defer background(t, app.Run)()
	check(t, app.Tx(ctx, func(tx *inorder.Tx) error {
		emitted := step.Emit(tx, "1", "request")
		return errors.Join(emitted, tx.QueryRow(ctx, `SELECT $1::int`, 1).Scan(new(int)), OrderPlaced.Emit(tx, "1", Order{ID: "1"}))
	}))

	var steps []string
	testharness.Eventually(t, "the service's events", func() bool {
		steps = nil
		for _, event := range broker.Events() {
			if event.Type == step.EventType && int(event.Version) > len(steps) {
				steps = append(steps, must(step.Decode(event))(t))
			}
		}
		return len(steps) == 4 || t.Failed()
	})
	equal(t, "the service's events", steps, []string{"request", "handler", "participant", "step"})
}
