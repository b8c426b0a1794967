package sqltx_test

import (
	"context"
	"database/sql"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/sqltx"
)

type Order struct {
	ID    string
	Cents int
}

var OrderPlaced = outbox.Kind[Order]{AggregateType: "order", EventType: "OrderPlaced"}

func ExampleWrap() {
	place := func(ctx context.Context, db *sql.DB, order Order) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // It fails after every commit.
		if _, err := tx.ExecContext(ctx, `INSERT INTO orders VALUES ($1, $2)`, order.ID, order.Cents); err != nil {
			return err
		}
		if _, err := OrderPlaced.Append(ctx, sqltx.Wrap(tx), order.ID, order); err != nil {
			return err
		}
		return tx.Commit()
	}

	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	if err := place(context.Background(), db, Order{ID: "order-1", Cents: 1200}); err != nil {
		log.Fatal(err)
	}
}

func ExampleView() {
	pool, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	billing, err := consumer.New(pool, consumer.Config{Name: "billing"})
	if err != nil {
		log.Fatal(err)
	}

	consumer.On(billing, OrderPlaced, func(ctx context.Context, tx pgx.Tx, _ outbox.Event, order Order) error {
		return sqltx.View(ctx, tx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO invoices VALUES ($1, $2)`, order.ID, order.Cents)
			return err
		})
	})
}
