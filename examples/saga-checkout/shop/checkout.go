package shop

import (
	"context"
	"time"

	"github.com/inorder/inorder/saga"
)

// Checkout is the whole business transaction. If a step is refused or times out, or the customer cancels, whatever
// may have taken effect is undone, last first. The times are short so that the demo is.
func Checkout(payments Payments) *saga.Definition[Order] {
	return saga.Define("checkout.v1",
		saga.Local[Order]{Name: "place", Do: place, Undo: cancel},

		saga.Parallel[Order]{Name: "prepare", Branches: []saga.Branch[Order]{{
			saga.Each[Order, Line]{Name: "lines", Of: Order.lines, Steps: []saga.Step[Line]{
				saga.Remote[Line]{
					Name:    "reserve",
					Do:      saga.Call(Reserve, Line.request, nil),
					Undo:    saga.Call(Release, Line.request, nil),
					Timeout: time.Minute, // It outlasts a restart of the warehouse.
				},
			}},
			saga.Local[Order]{Name: "announce stock", Do: announce(StockReserved)},
		}, {
			saga.Wait[Order]{
				Name:    "fraud review",
				When:    Order.NeedsReview,
				For:     saga.Receive(Reviewed, heedVerdict),
				Timeout: 10 * time.Second,
			},
		}}},

		saga.External[Order]{
			Name:    "pay",
			Do:      saga.Invoke(payments.Charge, (*Order).keepReceipt),
			Undo:    payments.Refund,
			Timeout: 2 * time.Second,
			Retry:   saga.Retry{Attempts: 4, Delay: 200 * time.Millisecond},
		},
		saga.Local[Order]{Name: "announce payment", Do: announce(PaymentTaken)},
		saga.Wait[Order]{Name: "time to cancel", Sleep: time.Second},

		saga.NoReturn[Order]{},

		saga.Remote[Order]{Name: "ship", Do: saga.Call(Ship, Order.lines, nil)},
		saga.Local[Order]{Name: "confirm", Do: confirm},
	)
}

// A local step's writes, its events and the saga's progress commit together.
func place(ctx context.Context, tx *saga.Tx, order *Order) error {
	_, err := tx.Exec(ctx, `INSERT INTO orders (id, status, cents) VALUES ($1, 'placed', $2)`, order.ID, order.Cents())
	if err != nil {
		return err
	}
	return OrderPlaced.Emit(tx, order.ID, *order)
}

func confirm(ctx context.Context, tx *saga.Tx, order *Order) error {
	if _, err := tx.Exec(ctx, `UPDATE orders SET status = 'confirmed' WHERE id = $1`, order.ID); err != nil {
		return err
	}
	return OrderConfirmed.Emit(tx, order.ID, *order)
}

func cancel(ctx context.Context, tx *saga.Tx, order *Order) error {
	if _, err := tx.Exec(ctx, `UPDATE orders SET status = 'cancelled' WHERE id = $1`, order.ID); err != nil {
		return err
	}
	return OrderCancelled.Emit(tx, order.ID, Cancellation{Reason: tx.Cause.String()})
}

func announce(event orderEvent) func(context.Context, *saga.Tx, *Order) error {
	return func(_ context.Context, tx *saga.Tx, order *Order) error {
		return event.Emit(tx, order.ID, *order)
	}
}

func heedVerdict(_ *Order, verdict Verdict) error {
	if !verdict.Approved {
		return saga.Refuse("suspected fraud")
	}
	return nil
}
