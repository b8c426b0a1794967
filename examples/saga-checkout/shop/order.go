package shop

import (
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// Order is the checkout's state.
type Order struct {
	ID       string `json:"id"`
	Customer string `json:"customer"`
	Card     string `json:"card"`
	Lines    []Line `json:"lines"`
	Receipt  string `json:"receipt,omitempty"`
}

// Line is so many of one product, at a price for each.
type Line struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
	Cents    int    `json:"cents"`
}

// Cancellation says why an order did not go through.
type Cancellation struct {
	Reason string `json:"reason"`
}

// Verdict is the outcome of a fraud review.
type Verdict struct {
	Approved bool `json:"approved"`
}

// OrderType is the aggregate type of orders.
const OrderType = "order"

type orderEvent = outbox.Kind[Order]

// An order's events. Consumers get each order's in the order in which they happened.
var (
	OrderPlaced    = orderEvent{AggregateType: OrderType, EventType: "OrderPlaced"}
	StockReserved  = orderEvent{AggregateType: OrderType, EventType: "StockReserved"}
	PaymentTaken   = orderEvent{AggregateType: OrderType, EventType: "PaymentTaken"}
	OrderConfirmed = orderEvent{AggregateType: OrderType, EventType: "OrderConfirmed"}
	OrderCancelled = outbox.Kind[Cancellation]{AggregateType: OrderType, EventType: "OrderCancelled"}
)

// The warehouse's commands. Their replies carry nothing but yes or no.
var (
	Reserve = saga.NewCommand[Line, struct{}]("warehouse", "Reserve")
	Release = saga.NewCommand[Line, struct{}]("warehouse", "Release")
	Ship    = saga.NewCommand[[]Line, struct{}]("warehouse", "Ship")
)

// Reviewed is the fraud desk's signal to a checkout.
var Reviewed = saga.NewSignal[Verdict]("reviewed")

// Cents returns the order's total.
func (o Order) Cents() (total int) {
	for _, line := range o.Lines {
		total += line.Quantity * line.Cents
	}
	return total
}

// NeedsReview reports whether the order is large enough for the fraud desk to look at.
func (o Order) NeedsReview() bool { return o.Cents() >= 150_00 }

func (o Order) lines() []Line               { return o.Lines }
func (o *Order) keepReceipt(receipt string) { o.Receipt = receipt }
func (l Line) request() Line                { return l }
