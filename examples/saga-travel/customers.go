package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/examples/saga-travel/travel"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/saga"
)

const (
	firstDate, laterDate travel.Date = "2030-05-17", "2030-06-02"

	openFlight, fullFlight = "IO 101", "IO 999"
	openHotel, otherHotel  = "Harbour", "Hillside"
	fullHotel              = "Grand"
)

// A story is what happens to a trip. Everybody in it waits for a cue, so however late the services are, it has one right end.
type story struct {
	title  string
	booked bool

	fullHotels int
	soldOut    bool
	card       string
	// decider, if set, gives a verdict once reminded so often.
	decider  string
	reminded int
	// moved changes the date, after trying one that does not exist.
	moved bool
	// cancelled is the step at which the customer gives up.
	cancelled string
}

var stories = []story{
	{title: "second hotel, new date, approved after a reminder", booked: true, fullHotels: 1, moved: true, decider: "manager", reminded: 1},
	{title: "no trouble", booked: true},
	{title: "second hotel", booked: true, fullHotels: 1},
	{title: "new date", booked: true, moved: true},
	{title: "approved at once", booked: true, decider: "manager"},
	{title: "approved by the director", booked: true, decider: "director", reminded: travel.MaxReminders},
	{title: "rejected by the manager", decider: "manager", reminded: 2},
	{title: "both hotels full", fullHotels: 2},
	{title: "one traveller's flight sold out", soldOut: true},
	{title: "card declined by webhook", card: declinedCard},
	{title: "cancelled while the webhook is awaited", card: silentCard, cancelled: "charge"},
	{title: "cancelled before the first step", cancelled: "start"},
}

// A visit is one telling of a story.
type visit struct {
	story
	id   string
	trip travel.Trip
}

func inventVisits(count int) []visit {
	visits := make([]visit, count)
	for i := range visits {
		s := stories[i%len(stories)]
		t := travel.Trip{Date: firstDate, Hotels: [2]string{openHotel, otherHotel}, Card: goodCard, Cents: 400_00 + i}
		for n := range 2 + i/len(stories)%3 {
			t.Travellers = append(t.Travellers, travel.Traveller{Name: fmt.Sprint("traveller ", n+1), Flight: openFlight})
		}
		for choice := range s.fullHotels {
			t.Hotels[choice] = fullHotel
		}
		if s.soldOut {
			t.Travellers[1].Flight = fullFlight
		}
		if s.card != "" {
			t.Card = s.card
		}
		if s.decider != "" {
			t.Cents += travel.ApprovalCents
		}
		visits[i] = visit{s, fmt.Sprintf("trip-%04d", i+1), t}
	}
	return visits
}

func (v visit) passportOf(traveller string) string { return v.id + " " + traveller }

// play acts for the customer and for whoever approves, and returns once the saga has ended.
func (d *demo) play(ctx context.Context, v visit) error {
	err := d.agency.Tx(ctx, func(tx *inorder.Tx) error {
		if _, err := d.booking.Start(ctx, tx, tx.Sagas(), v.id, v.trip); err != nil || v.cancelled != "start" {
			return err
		}
		return tx.Sagas().Cancel(ctx, v.id, "second thoughts")
	})
	for _, act := range []func(context.Context, visit) error{d.move, d.showPassports, d.decide, d.giveUp} {
		if err == nil {
			err = act(ctx, v)
		}
	}
	// A trip that turns back early has no use for passports.
	if late := errors.Is(err, saga.ErrPast) || errors.Is(err, saga.ErrFinished); err == nil || late && !v.booked {
		_, err = d.sagas.Wait(ctx, v.id)
	}
	return err
}

// move changes the date once the seats are held.
func (d *demo) move(ctx context.Context, v visit) error {
	if !v.moved {
		return nil
	}
	if err := d.cue(ctx, v, waitsAt("passport[0]")); err != nil {
		return err
	}
	return errors.Join(travel.DateChanged.Send(ctx, d.sagas, v.id, "2030-02-30"), travel.DateChanged.Send(ctx, d.sagas, v.id, laterDate))
}

// showPassports shows them last first, and each twice.
func (d *demo) showPassports(ctx context.Context, v visit) error {
	for _, t := range slices.Backward(slices.Repeat(v.trip.Travellers, 2)) {
		if err := travel.PassportShown.Send(ctx, d.sagas, v.id, v.passportOf(t.Name), saga.To(t.Name), saga.SignalID(t.Name)); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) decide(ctx context.Context, v visit) error {
	if v.decider == "" {
		return nil
	}
	err := d.cue(ctx, v, func(s saga.Saga[travel.Trip]) bool { return s.State.Reminders >= v.reminded && waitsAt(v.decider)(s) })
	if err != nil {
		return err
	}
	return travel.Decided.Send(ctx, d.sagas, v.id, travel.Verdict{Approved: v.booked}, saga.To(v.decider), saga.By(v.decider))
}

func (d *demo) giveUp(ctx context.Context, v visit) error {
	if v.cancelled != "charge" {
		return nil
	}
	err := d.cue(ctx, v, func(saga.Saga[travel.Trip]) bool {
		return slices.ContainsFunc(d.provider.ledger(), func(c charge) bool { return c.Trip == v.id })
	})
	if err != nil {
		return err
	}
	return d.sagas.Cancel(ctx, v.id, "tired of waiting")
}

func waitsAt(step string) func(saga.Saga[travel.Trip]) bool {
	return func(s saga.Saga[travel.Trip]) bool {
		return slices.ContainsFunc(s.Active, func(a saga.ActiveStep) bool { return a.Step == step })
	}
}

// cue waits until the saga is as ready asks.
func (d *demo) cue(ctx context.Context, v visit, ready func(saga.Saga[travel.Trip]) bool) error {
	for {
		s, err := d.booking.Get(ctx, d.sagas, v.id)
		switch {
		case err != nil || ready(s):
			return err
		case s.Status != saga.Running:
			return fmt.Errorf("%s (%s) is %s too soon: %s", v.id, v.title, s.Status, s.Cause)
		}
		retry.Sleep(ctx, 200*time.Millisecond)
	}
}
