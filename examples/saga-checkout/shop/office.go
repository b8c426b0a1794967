package shop

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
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

// FraudDesk has app review large orders, and signal its verdict to their checkouts.
func FraudDesk(app *inorder.Service) {
	consumer.On(app.Consumer("reviews"), OrderPlaced, func(ctx context.Context, tx pgx.Tx, _ outbox.Event, order Order) error {
		if !order.NeedsReview() || order.Customer == Stranger {
			return nil
		}
		err := Reviewed.Send(ctx, app.Sagas().In(tx), order.ID, Verdict{Approved: order.Customer != Fraudster})
		if errors.Is(err, saga.ErrFinished) {
			return nil // It turned back for another reason first.
		}
		return err
	})
}

// Books has app write each of an order's events in the journal, once and in order however Kafka delivers them.
func Books(app *inorder.Service) {
	books := app.Consumer("journal")
	consumer.On(books, OrderConfirmed, func(ctx context.Context, tx pgx.Tx, event outbox.Event, order Order) error {
		return enter(ctx, tx, event, order.Cents())
	})
	books.Handle(OrderType, "", func(ctx context.Context, tx pgx.Tx, event outbox.Event) error {
		return enter(ctx, tx, event, 0)
	})
}

func enter(ctx context.Context, tx pgx.Tx, event outbox.Event, revenue int) error {
	_, err := tx.Exec(ctx, `INSERT INTO journal (order_id, version, event, revenue) VALUES ($1, $2, $3, $4)`,
		event.Aggregate.ID, event.Version, event.Type, revenue)
	return err
}
