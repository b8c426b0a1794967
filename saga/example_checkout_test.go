package saga_test

import (
	"context"
	"fmt"
	"time"

	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// Order is the saga's state.
type Order struct {
	ID       string
	Lines    []Line
	Cents    int
	ChargeID string
}

type Line struct {
	SKU      string
	Quantity int
}

type Verdict struct{ Approved bool }

var (
	Reserve  = saga.NewCommand[Line, struct{}]("stock", "Reserve")
	Release  = saga.NewCommand[Line, struct{}]("stock", "Release")
	Reviewed = saga.NewSignal[Verdict]("reviewed")
)

var Checkout = saga.Define("checkout.v1",
	saga.Local[Order]{Name: "place", Do: emit("OrderPlaced"), Undo: emit("OrderCancelled")},
	saga.Each[Order, Line]{Name: "lines", Of: Order.lines, Steps: []saga.Step[Line]{
		saga.Remote[Line]{
			Name: "reserve",
			Do:   saga.Call(Reserve, Line.self, nil),
			Undo: saga.Call(Release, Line.self, nil),
		},
	}},
	saga.Wait[Order]{
		Name:    "review",
		When:    func(o Order) bool { return o.Cents >= 500_00 },
		For:     saga.Receive(Reviewed, (*Order).applyVerdict),
		Timeout: 48 * time.Hour,
	},
	saga.External[Order]{Name: "pay", Do: saga.Invoke(charge, (*Order).recordCharge), Undo: refund},
	saga.NoReturn[Order]{},
	saga.Local[Order]{Name: "confirm", Do: emit("OrderConfirmed")},
)

func (o Order) lines() []Line           { return o.Lines }
func (l Line) self() Line               { return l }
func (o *Order) recordCharge(id string) { o.ChargeID = id }

func (o *Order) applyVerdict(v Verdict) error {
	if !v.Approved {
		return saga.Refuse("suspected fraud")
	}
	return nil
}

func emit(eventType string) func(context.Context, *saga.Tx, *Order) error {
	return func(_ context.Context, tx *saga.Tx, o *Order) error {
		// tx is a pgx.Tx too: the step's own writes go here.
		return saga.Emit(tx, outbox.Kind[Order]{AggregateType: "order", EventType: eventType}, o.ID, *o)
	}
}

// charge would call the payment API, with attempt.Key as the idempotency key.
func charge(_ context.Context, _ saga.Attempt, o Order) (chargeID string, err error) {
	if o.Cents > 1000_00 {
		return "", saga.Refuse("card declined")
	}
	return "ch_" + o.ID, nil
}

// refund would void the charge whose idempotency key is attempt.Undoes, if there is one.
func refund(context.Context, saga.Attempt, Order) error { return nil }

func ExampleDefinition_Mermaid() {
	fmt.Print(Checkout.Mermaid())
	// Output:
	// flowchart TD
	//     n0(["checkout.v1"])
	//     n1["place<br>local"]
	//     n0 --> n1
	//     n2>"undo place"]
	//     n1 -.- n2
	//     n3[/"lines<br>each"\]
	//     n1 --> n3
	//     n4[["reserve<br>stock: Reserve"]]
	//     n3 --> n4
	//     n5>"undo reserve<br>Release"]
	//     n4 -.- n5
	//     n6("review<br>signal: reviewed")
	//     n4 -->|if| n6
	//     n7[/"pay<br>external"/]
	//     n6 --> n7
	//     n8>"undo pay"]
	//     n7 -.- n8
	//     n9{{"point of no return"}}
	//     n7 --> n9
	//     n10["confirm<br>local"]
	//     n9 --> n10
	//     n11(["completed"])
	//     n10 --> n11
}
