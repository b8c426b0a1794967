package shop

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// Customers whom the fraud desk does not approve.
const (
	// Fraudster is rejected.
	Fraudster = "fraudster"
	// Stranger gets no verdict, so the review times out.
	Stranger = "stranger"
)

// RunFraudDesk reviews large orders, and signals its verdict to their checkouts.
func (s Shop) RunFraudDesk(ctx context.Context) error {
	sagas, err := saga.NewClient(s.Pool, s.Schema)
	if err != nil {
		return err
	}
	desk, err := consumer.New(s.Pool, consumer.Config{Name: "fraud-desk", Schema: s.Schema})
	if err != nil {
		return err
	}
	consumer.On(desk, OrderPlaced, func(ctx context.Context, tx pgx.Tx, _ outbox.Event, order Order) error {
		if !order.NeedsReview() || order.Customer == Stranger {
			return nil
		}
		err := Reviewed.Send(ctx, sagas.In(tx), order.ID, Verdict{Approved: order.Customer != Fraudster})
		if errors.Is(err, saga.ErrFinished) {
			return nil // It turned back for another reason first.
		}
		return err
	})
	return s.consume(ctx, desk, "fraud-desk", OrderType)
}

// RunBooks writes each of an order's events in the journal, once and in order however Kafka delivers them.
func (s Shop) RunBooks(ctx context.Context) error {
	books, err := consumer.New(s.Pool, consumer.Config{Name: "books", Schema: s.Schema})
	if err != nil {
		return err
	}
	consumer.On(books, OrderConfirmed, func(ctx context.Context, tx pgx.Tx, event outbox.Event, order Order) error {
		return enter(ctx, tx, event, order.Cents())
	})
	books.Handle(OrderType, "", func(ctx context.Context, tx pgx.Tx, event outbox.Event) error {
		return enter(ctx, tx, event, 0)
	})
	return s.consume(ctx, books, "books", OrderType)
}

func enter(ctx context.Context, tx pgx.Tx, event outbox.Event, revenue int) error {
	_, err := tx.Exec(ctx, `INSERT INTO journal (order_id, version, event, revenue) VALUES ($1, $2, $3, $4)`,
		event.Aggregate.ID, event.Version, event.Type, revenue)
	return err
}
