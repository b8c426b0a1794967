package stacks_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/lib/pq"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/migrations"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/sqltx"
)

// eachDriver runs a test on pgx's stdlib driver and on lib/pq.
func eachDriver(t *testing.T, test func(*testing.T, *inordertest.DB, *sql.DB)) {
	t.Parallel()
	for name, driver := range map[string]string{"pgx": "pgx", "pq": "postgres"} {
		t.Run(name, func(t *testing.T) {
			db := newShop(t)
			std := must(sql.Open(driver, db.URL))(t)
			defer std.Close()
			test(t, db, std)
		})
	}
}

func inTx(t *testing.T, db *sql.DB, use func(*sql.Tx) error) error {
	tx := must(db.BeginTx(t.Context(), nil))(t)
	if err := use(tx); err != nil {
		check(t, tx.Rollback())
		return err
	}
	return tx.Commit()
}

func TestAppendsAndTheirErrorsOnDatabaseSQL(t *testing.T) {
	eachDriver(t, func(t *testing.T, db *inordertest.DB, std *sql.DB) {
		ctx, o := t.Context(), outbox.Outbox{Schema: db.Schema}
		check(t, inTx(t, std, func(tx *sql.Tx) error {
			equal(t, "version", must(o.Append(ctx, sqltx.Wrap(tx), awkward))(t), 1)
			next := order(awkward.Aggregate.ID, "Paid", 0)
			equal(t, "versions", must(o.AppendAll(ctx, sqltx.Wrap(tx), next, awkward, next))(t), []int64{2, 1, 3})
			return nil
		}))

		taken := order("other", "Placed", 0)
		taken.ID = awkward.ID
		for want, event := range map[error]outbox.Event{
			outbox.ErrInvalid: order("", "Placed", 0), outbox.ErrIDConflict: taken,
			outbox.ErrVersionConflict: order(awkward.Aggregate.ID, "Paid", 1),
		} {
			alone := inTx(t, std, func(tx *sql.Tx) error { _, err := o.Append(ctx, sqltx.Wrap(tx), event); return err })
			among := inTx(t, std, func(tx *sql.Tx) error {
				_, err := o.AppendAll(ctx, sqltx.Wrap(tx), order("a", "RolledBack", 0), event, order("z", "RolledBack", 0))
				return err
			})
			if !errors.Is(alone, want) || !errors.Is(among, want) {
				t.Errorf("got %v and %v, want %v", alone, among, want)
			}
			_, onPq := std.Driver().(*pq.Driver)
			_, wrapsPq := errors.AsType[*pq.Error](alone)
			equal(t, "wraps lib/pq's error", wrapsPq, onPq)
		}
		err := inTx(t, std, func(tx *sql.Tx) error {
			_, err := outbox.Outbox{Schema: "absent"}.Append(ctx, sqltx.Wrap(tx), awkward)
			return err
		})
		if !errors.Is(err, migrations.ErrNotMigrated) {
			t.Errorf("with no schema: %v", err)
		}

		events := published(t, db)
		equal(t, "events", len(events), 3)
		want := awkward
		want.Version, want.CreatedAt, want.Outbox = 1, events[0].CreatedAt, events[0].Outbox
		equal(t, "the first event", events[0], want)
	})
}

func TestSagasOnDatabaseSQL(t *testing.T) {
	eachDriver(t, func(t *testing.T, db *inordertest.DB, std *sql.DB) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		reserve, approved := saga.NewCommand[int, int]("stock", "Reserve"), saga.NewSignal[bool]("approved")
		checkout := saga.Define("checkout.v1",
			saga.Wait[int]{Name: "review", For: saga.Receive[int](approved, nil)},
			saga.Remote[int]{Name: "reserve", Do: saga.Call(reserve, func(n int) int { return n }, func(n *int, reply int) { *n += reply })})
		engine, broker := must(saga.NewEngine(db.Pool, saga.Config{Schema: db.Schema}, checkout))(t), inordertest.NewBroker()
		c := must(consumer.New(db.Pool, consumer.Config{Name: "shop", Schema: db.Schema}))(t)
		stock := must(saga.NewParticipant(c, saga.ParticipantConfig{Name: "stock", Schema: db.Schema}))(t)
		saga.Handle(stock, reserve, func(context.Context, pgx.Tx, saga.Request[int]) (int, error) { return 0, saga.ReplyLater })
		engine.HandleReplies(c)
		startConsumer(t, c, stock.Topic(), broker)
		startConsumer(t, c, engine.ReplyTopic(), broker)
		startRelay(t, db, broker)
		background(t, engine.Run)

		check(t, inTx(t, std, func(std *sql.Tx) error {
			tx := sqltx.Wrap(std)
			equal(t, "started", must(checkout.Start(ctx, tx, engine.Client, "s1", 40))(t), true)
			equal(t, "started again", must(checkout.Start(ctx, tx, engine.Client, "s1", 0))(t), false)
			if err := reserve.Reply(ctx, tx, stock, "unknown", 0); !errors.Is(err, saga.ErrNotAwaited) {
				t.Errorf("replying to no command: %v", err)
			}
			return approved.Send(ctx, engine.In(tx), "s1", true)
		}))
		var deferred []string
		testharness.Eventually(t, "the command", func() bool {
			deferred = column[string](t, db.Pool, `SELECT id FROM saga_commands`)
			return len(deferred) == 1
		})
		check(t, inTx(t, std, func(tx *sql.Tx) error { return reserve.Reply(ctx, sqltx.Wrap(tx), stock, deferred[0], 2) }))
		equal(t, "the state", must(checkout.Wait(ctx, engine.Client, "s1"))(t).State, 42)
	})
}

type Order struct {
	ID    string
	Cents int64
}

type Invoice struct {
	ID       int64
	OrderID  string
	Cents    int64
	IssuedAt time.Time `gorm:"default:now()"`
}

func orderPlaced(db *inordertest.DB) outbox.Kind[Order] {
	return outbox.Kind[Order]{AggregateType: "order", EventType: "OrderPlaced", Outbox: outbox.Outbox{Schema: db.Schema}}
}

// testShop checks a library's two halves. place writes an order, appends its event and ends with
// the given error. invoice writes in a view, which a handler and a saga step each give it twice:
// the first time, they then fail.
func testShop(t *testing.T, db *inordertest.DB, place func(Order, error) error, invoice func(context.Context, *sql.Tx, Order) error) {
	ctx, order := t.Context(), Order{ID: "order-1", Cents: 1200}
	if err := place(Order{ID: "rolled back"}, errInjected); !errors.Is(err, errInjected) {
		t.Fatal(err)
	}
	check(t, place(order, nil))
	equal(t, "orders", column[string](t, db.Pool, `SELECT id FROM orders`), []string{order.ID})
	events := published(t, db)
	equal(t, "events", len(events), 1)

	calls := 0
	flaky := func(ctx context.Context, tx pgx.Tx, order Order) error {
		err := sqltx.View(ctx, tx, func(tx *sql.Tx) error { return invoice(ctx, tx, order) })
		if calls++; err == nil && calls%2 == 1 {
			return errInjected
		}
		return err
	}
	c := must(consumer.New(db.Pool, consumer.Config{Name: "billing", Schema: db.Schema}))(t)
	consumer.On(c, orderPlaced(db), func(ctx context.Context, tx pgx.Tx, _ outbox.Event, order Order) error { return flaky(ctx, tx, order) })
	if err := c.Apply(ctx, events[0]); !errors.Is(err, errInjected) {
		t.Fatal(err)
	}
	check(t, c.Apply(ctx, events[0]))

	billing := saga.Define("billing.v1", saga.Local[Order]{
		Name: "invoice", Retry: saga.Retry{Attempts: 2, Delay: time.Millisecond},
		Do: func(ctx context.Context, tx *saga.Tx, order *Order) error { return flaky(ctx, tx, *order) },
	})
	engine := must(saga.NewEngine(db.Pool, saga.Config{Schema: db.Schema}, billing))(t)
	background(t, engine.Run)
	check(t, pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
		_, err := billing.Start(ctx, tx, engine.Client, "s1", Order{ID: "order-2", Cents: 7})
		return err
	}))
	equal(t, "the saga", must(billing.Wait(ctx, engine.Client, "s1"))(t).Status, saga.Completed)
	equal(t, "invoices", column[string](t, db.Pool, `SELECT order_id || ' ' || cents FROM invoices ORDER BY id`), []string{"order-1 1200", "order-2 7"})
}

func gormOn(ctx context.Context, db *gorm.DB, tx *sql.Tx) *gorm.DB {
	db = db.Session(&gorm.Session{Context: ctx, NewDB: true})
	db.Statement.ConnPool = tx
	return db
}

func TestGORM(t *testing.T) {
	eachDriver(t, onGORM(gorm.Config{}, func(tx *gorm.DB) *sql.Tx { return tx.Statement.ConnPool.(*sql.Tx) }))
}

func TestGORMWithPreparedStatements(t *testing.T) {
	eachDriver(t, onGORM(gorm.Config{PrepareStmt: true}, func(tx *gorm.DB) *sql.Tx {
		return tx.Statement.ConnPool.(*gorm.PreparedStmtTX).Tx.(*sql.Tx)
	}))
}

func onGORM(config gorm.Config, txOf func(*gorm.DB) *sql.Tx) func(*testing.T, *inordertest.DB, *sql.DB) {
	return func(t *testing.T, db *inordertest.DB, std *sql.DB) {
		orm := must(gorm.Open(postgres.New(postgres.Config{Conn: std}), new(config)))(t)
		place := func(order Order, outcome error) error {
			return orm.Transaction(func(tx *gorm.DB) error {
				if err := tx.Create(&order).Error; err != nil {
					return err
				}
				_, err := orderPlaced(db).Append(t.Context(), sqltx.Wrap(txOf(tx)), order.ID, order)
				return errors.Join(err, outcome)
			})
		}
		testShop(t, db, place, func(ctx context.Context, tx *sql.Tx, order Order) error {
			orm, invoice := gormOn(ctx, orm, tx), Invoice{OrderID: order.ID}
			if err := orm.Create(&invoice).Error; err != nil {
				return err
			}
			// GORM's own transactions become savepoints.
			err := orm.Transaction(func(orm *gorm.DB) error { return errors.Join(orm.Delete(&invoice).Error, errInjected) })
			var found Invoice
			if err := orm.First(&found, invoice.ID).Error; err != nil || found.IssuedAt.IsZero() {
				return fmt.Errorf("read back %+v: %w", found, err)
			}
			equal(t, "the savepoint's error", err.Error(), errInjected.Error())
			return orm.Model(&found).Update("cents", order.Cents).Error
		})
	}
}
