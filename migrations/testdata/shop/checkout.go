package shop

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/saga"
)

// The saga's commands and signals.
var (
	Reserve = saga.NewCommand[string, string]("stock", "Reserve")
	Release = saga.NewCommand[string, string]("stock", "Release")
	Pick    = saga.NewCommand[string, string]("stock", "Pick")
	Return  = saga.NewCommand[string, string]("stock", "Return")

	Approved = saga.NewSignal[bool]("approved")
	Packed   = saga.NewSignal[bool]("packed")
)

// Order is the saga's state. The last step refuses one that has lost a result.
type Order struct {
	// Waits names the one wait that the saga does not skip, if any.
	Waits       string
	Reservation string
	Receipt     string
	Lines       []Line
}

// Line is the state of a branch.
type Line struct{ SKU, Picked string }

// Checkout has a step of each kind.
func (s *Shop) Checkout() *saga.Definition[Order] {
	patient := saga.Retry{Attempts: 1000, MaxDelay: time.Second}
	local := func(what string) func(context.Context, *saga.Tx, *Order) error {
		return func(ctx context.Context, tx *saga.Tx, _ *Order) error {
			return s.effect(ctx, tx, "saga "+tx.SagaID, what)
		}
	}
	waits := func(name string) func(Order) bool { return func(o Order) bool { return o.Waits == name } }
	nothing, sku := func(Order) string { return "" }, func(l Line) string { return " " + l.SKU }
	return saga.Define("checkout.v1",
		saga.Local[Order]{Name: "open", Do: local("open"), Undo: local("close"), Timeout: time.Minute, Retry: saga.Retry{Attempts: 1}},
		saga.Local[Order]{Name: "price", Do: local("price"), Timeout: time.Minute, Retry: patient},
		saga.Remote[Order]{
			Name: "reserve", Timeout: time.Hour,
			Do:   saga.Call(Reserve, nothing, func(o *Order, reply string) { o.Reservation = reply }),
			Undo: saga.Call(Release, nothing, nil),
		},
		saga.External[Order]{
			Name: "charge", Timeout: 2 * time.Second, Retry: patient,
			Do: saga.Invoke(
				func(ctx context.Context, a saga.Attempt, _ Order) (string, error) {
					return "ok", s.call(ctx, a, "charge")
				},
				func(o *Order, receipt string) { o.Receipt = receipt }),
			Undo: func(ctx context.Context, a saga.Attempt, _ Order) error { return s.call(ctx, a, "refund") },
		},
		saga.Wait[Order]{Name: "approve", When: waits("approve"), For: saga.Receive(Approved, func(_ *Order, approved bool) error {
			if !approved {
				return saga.Refuse("not approved")
			}
			return nil
		})},
		saga.Wait[Order]{Name: "sleep", When: waits("sleep"), Sleep: 3 * time.Second},
		saga.Parallel[Order]{Name: "prepare", Branches: []saga.Branch[Order]{
			{saga.Local[Order]{Name: "label", Do: local("label")}},
			{saga.Wait[Order]{Name: "pack", When: waits("pack"), For: saga.Receive[Order](Packed, nil)}},
		}},
		saga.Each[Order, Line]{
			Name: "lines", Of: func(o Order) []Line { return o.Lines }, Collect: func(o *Order, lines []Line) { o.Lines = lines },
			Steps: []saga.Step[Line]{saga.Remote[Line]{
				Name: "pick", Timeout: time.Hour,
				Do:   saga.Call(Pick, sku, func(l *Line, reply string) { l.Picked = reply }),
				Undo: saga.Call(Return, sku, nil),
			}},
		},
		saga.NoReturn[Order]{},
		saga.Local[Order]{Name: "confirm", Retry: saga.Retry{Attempts: 1}, Do: func(ctx context.Context, tx *saga.Tx, o *Order) error {
			if results := fmt.Sprint(o.Reservation, o.Receipt, o.Lines); results != "okok[{a ok} {b ok}]" {
				return saga.Refuse("the results are %s", results)
			}
			tx.Emit(Event(tx.SagaID, "confirmed"))
			return local("confirm")(ctx, tx, o)
		}},
	)
}

// call takes effect before its trouble, so a retry under another key would show.
func (s *Shop) call(ctx context.Context, a saga.Attempt, what string) error {
	_, err := s.Connect("saga_client").Exec(ctx,
		`INSERT INTO public.effects (subject, what, key) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, "saga "+a.SagaID, what, a.Key)
	if err != nil || s.Trouble == nil {
		return err
	}
	return s.Trouble("saga "+a.SagaID, what)
}

// Start starts a saga in tx, which stops at the named wait.
func (s *Shop) Start(ctx context.Context, tx pgx.Tx, client *saga.Client, id, waits string) (started bool, err error) {
	return s.Checkout().Start(ctx, tx, client, id, Order{Waits: waits, Lines: []Line{{SKU: "a"}, {SKU: "b"}}})
}
