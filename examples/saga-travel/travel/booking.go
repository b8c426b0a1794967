package travel

import (
	"time"

	"github.com/inorder/inorder/saga"
)

// Booking books a trip: all of it, or nothing. Reminders go out once a day, whose length a demo can shorten.
func Booking(payments Payments, day time.Duration) *saga.Definition[Trip] {
	return saga.Define("booking.v1",
		saga.Each[Trip, Traveller]{
			Name: "flights", Of: Trip.travellers, Key: Traveller.name, Collect: (*Trip).setTravellers,
			Steps: []saga.Step[Traveller]{
				saga.Remote[Traveller]{Name: "seat", Do: saga.Call(HoldSeat, Traveller.self, (*Traveller).sit), Undo: saga.Call(FreeSeat, Traveller.self, nil)},
				saga.Wait[Traveller]{Name: "passport", For: saga.Receive(PassportShown, (*Traveller).identify)},
			},
		},
		saga.Fallback[Trip]{Name: "hotel", Branches: []saga.Branch[Trip]{{room("first choice", 0)}, {room("second choice", 1)}}},
		saga.Race[Trip]{Name: "approval", When: Trip.dear, Branches: []saga.Branch[Trip]{
			{
				saga.Wait[Trip]{Name: "manager", For: saga.Receive(Decided, (*Trip).decide)},
			},
			{
				saga.Repeat[Trip]{Name: "reminders", Until: Trip.remindedEnough, Steps: []saga.Step[Trip]{
					saga.Wait[Trip]{Name: "a day", Sleep: day},
					saga.Local[Trip]{Name: "remind", Do: remind},
				}},
				saga.Local[Trip]{Name: "escalate", Do: escalate},
				saga.Wait[Trip]{Name: "director", For: saga.Receive(Decided, (*Trip).decide)},
			},
		}},
		saga.External[Trip]{
			Name: "charge", Do: saga.Invoke(payments.Charge, nil), Confirm: saga.Receive(Settled, (*Trip).settle), Undo: payments.Refund,
			Timeout: 2 * time.Second, ConfirmTimeout: time.Hour,
		},
		saga.NoReturn[Trip]{},
		saga.Parallel[Trip]{Name: "issue", Branches: []saga.Branch[Trip]{
			{saga.Remote[Trip]{Name: "tickets", Do: saga.Call(IssueTickets, Trip.tickets, nil)}},
			{saga.Remote[Trip]{Name: "voucher", Do: saga.Call(ConfirmRoom, Trip.stay, nil)}},
		}},

		saga.Amend[Trip, Date]{Name: "change of date", For: DateChanged, Do: changeDate},
		saga.Finally[Trip]{Name: "mail", Do: mailOutcome},
	)
}

func room(name string, choice int) saga.Step[Trip] {
	hotel := func(t Trip) string { return t.Hotels[choice] }
	return saga.Remote[Trip]{Name: name, Do: saga.Call(HoldRoom, hotel, (*Trip).setRoom), Undo: saga.Call(FreeRoom, hotel, nil)}
}
