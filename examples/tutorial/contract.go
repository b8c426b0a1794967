package main

import (
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// Goods is what one order takes from the stock.
type Goods struct {
	OrderID  string
	Item     string
	Quantity int
}

// The orders service sends these commands to the participant "stock".
var (
	Reserve = saga.NewCommand[Goods, struct{}]("stock", "Reserve")
	Release = saga.NewCommand[Goods, struct{}]("stock", "Release")
)

// OrderConfirmed is an event of the orders service, for anyone to consume.
var OrderConfirmed = outbox.Kind[Goods]{AggregateType: "order", EventType: "OrderConfirmed"}
