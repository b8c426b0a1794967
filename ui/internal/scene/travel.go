package scene

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/examples/saga-travel/travel"
	"github.com/inorder/inorder/saga"
	"github.com/inorder/inorder/saga/sagatest"
)

// An Agency is a scene that runs the travel example's bookings, on a clock of its own.
type Agency struct {
	*Scene
	runner *sagatest.Runner[travel.Trip]
}

// NewAgency returns an agency whose airline is in another database, and whose hotels are in its own.
func NewAgency(t testing.TB) *Agency {
	runner := sagatest.New(t, booking, holiday)
	saga.Handle(runner.Participant("hotels"), travel.HoldRoom, func(_ context.Context, _ pgx.Tx, r saga.Request[string]) (string, error) {
		if r.Body == "Grand" {
			return "", saga.Refuse("Grand is full")
		}
		return "room-12", nil
	})
	return &Agency{on(t, runner.DB), runner}
}

var (
	booking = travel.Booking(travel.Payments{}, 15*time.Hour)
	holiday = saga.Define("holiday.v1",
		saga.NoReturn[travel.Trip]{},
		saga.Child[travel.Trip, travel.Trip]{Name: "outward", Saga: booking, Start: func(t travel.Trip) travel.Trip { return t }},
		saga.Child[travel.Trip, travel.Trip]{Name: "home", Saga: booking, Start: func(t travel.Trip) travel.Trip { return t }},
	)
)

func (a *Agency) start(definition *saga.Definition[travel.Trip], id string, names ...string) {
	trip := travel.Trip{Hotels: [2]string{"Grand", "Station"}, Card: Secret, Cents: travel.ApprovalCents}
	for _, name := range names {
		trip.Travellers = append(trip.Travellers, travel.Traveller{Name: name, Passport: Secret})
	}
	a.must(pgx.BeginFunc(a.t.Context(), a.Pool, func(tx pgx.Tx) error {
		_, err := definition.Start(a.t.Context(), tx, a.runner.Client, id, trip, saga.Labels{"customer": "of-" + id})
		return err
	}))
	a.runner.Settle()
}

// AwaitApproval books a trip that gets its second choice of hotel, and has then waited 30 hours for its manager.
// From then on the airline answers in this database.
func (a *Agency) AwaitApproval(id string) {
	saga.Handle(a.runner.Participant("airline"), travel.HoldSeat, func(context.Context, pgx.Tx, saga.Request[travel.Traveller]) (string, error) {
		return "14C", nil
	})
	a.start(booking, id, "first", "second")
	for _, name := range []string{"first", "second"} {
		a.must(travel.PassportShown.Send(a.t.Context(), a.runner.Client, id, Secret, saga.To(name)))
	}
	a.runner.Advance(30 * time.Hour)
}

// Holiday starts a saga whose steps are bookings.
func (a *Agency) Holiday(id string) { a.start(holiday, id, "first") }

// AwaitSeat books a trip, and returns the airline's database, where its first command has failed.
func (a *Agency) AwaitSeat(id string) (airline *Scene) {
	a.start(booking, id, "first")
	airline = New(a.t)
	c, err := consumer.New(airline.Pool, consumer.Config{Name: "airline", Schema: airline.Schema, Logger: quiet})
	a.must(err)
	participant, err := saga.NewParticipant(c, saga.ParticipantConfig{Name: "airline", Schema: airline.Schema, Logger: quiet})
	a.must(err)
	saga.Handle(participant, travel.HoldSeat, func(context.Context, pgx.Tx, saga.Request[travel.Traveller]) (string, error) {
		return "", errors.New(a.Failure)
	})
	commands := a.runner.Events(participant.Topic())
	if err := c.Apply(a.t.Context(), commands[len(commands)-1]); !errors.Is(err, consumer.ErrParked) {
		a.t.Fatalf("the command is not parked: %v", err)
	}
	return airline
}
