package main

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/examples/internal/stage"
	"github.com/inorder/inorder/examples/saga-travel/travel"
	"github.com/inorder/inorder/saga"
)

// evidence is what the services and the provider have on record.
type evidence struct {
	sagas   map[string]saga.Saga[travel.Trip]
	seats   []seat
	rooms   []room
	charges []charge
	mails   []mail
	// seatsGone and roomsGone are what the flights and the hotels have less than at the start.
	seatsGone, roomsGone int
}

type seat struct {
	Trip, Traveller, Passport string
	Day                       travel.Date
	Freed                     bool
}

type room struct {
	Trip, Hotel string
	Day         travel.Date
	Freed       bool
}

type mail struct{ Trip, Subject string }

func (d *demo) gather(ctx context.Context) (e evidence, err error) {
	e.sagas, e.charges = map[string]saga.Saga[travel.Trip]{}, d.provider.ledger()
	for _, v := range d.visits {
		if e.sagas[v.id], err = d.booking.Get(ctx, d.sagas, v.id); err != nil {
			return e, err
		}
	}
	err = errors.Join(
		read(ctx, d.pools[airline], &e.seats, `SELECT trip, traveller, passport, day, freed FROM seats ORDER BY traveller`),
		read(ctx, d.pools[hotels], &e.rooms, `SELECT trip, hotel, day, freed FROM rooms`),
		read(ctx, d.pools[agency], &e.mails, `SELECT trip, subject FROM mails ORDER BY n`),
		d.pools[airline].QueryRow(ctx, `SELECT $1 - sum(free) FROM flights`, capacity).Scan(&e.seatsGone),
		d.pools[hotels].QueryRow(ctx, `SELECT $1 - sum(free) FROM hotels`, 2*capacity).Scan(&e.roomsGone),
	)
	return e, err
}

func read[T any](ctx context.Context, pool *pgxpool.Pool, into *[]T, sql string) (err error) {
	rows, _ := pool.Query(ctx, sql) // CollectRows reports the error.
	*into, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
	return err
}

// audit holds the evidence against what each story must lead to. It takes nothing from the sagas but how they ended.
func (e evidence) audit(visits []visit) []stage.Finding {
	var booked, travellers, cents int
	var wrongEnds, wrongSeats, wrongRooms, wrongCharges, wrongMails int
	count := func(wrong *int, right bool) {
		if !right {
			*wrong++
		}
	}
	for _, v := range visits {
		end := saga.Compensated
		if v.booked {
			end, booked, travellers, cents = saga.Completed, booked+1, travellers+len(v.trip.Travellers), cents+v.trip.Cents
		}
		count(&wrongEnds, e.sagas[v.id].Status == end)
		count(&wrongSeats, v.hasItsSeats(where(e.seats, func(s seat) bool { return s.Trip == v.id })))
		count(&wrongRooms, v.hasItsRoom(where(e.rooms, func(r room) bool { return r.Trip == v.id && !r.Freed })))
		count(&wrongCharges, v.hasItsCharge(where(e.charges, func(c charge) bool { return c.Trip == v.id })))
		count(&wrongMails, v.hasItsMails(where(e.mails, func(m mail) bool { return m.Trip == v.id })))
	}
	kept := 0
	for _, c := range where(e.charges, charge.stands) {
		kept += c.Cents
	}
	return []stage.Finding{
		stage.Found("sagas", wrongEnds == 0, "%d trips should be booked and %d not: %d ended otherwise", booked, len(visits)-booked, wrongEnds),
		stage.Found("seats", wrongSeats == 0 && e.seatsGone == travellers,
			"%d taken for %d travellers: %d trips with a wrong seat, date or passport", e.seatsGone, travellers, wrongSeats),
		stage.Found("rooms", wrongRooms == 0 && e.roomsGone == booked,
			"%d taken for %d trips: %d trips with a wrong room or date", e.roomsGone, booked, wrongRooms),
		stage.Found("money", wrongCharges == 0 && kept == cents,
			"$%.2f kept for $%.2f of trips: %d charged or refunded wrongly", float64(kept)/100, float64(cents)/100, wrongCharges),
		stage.Found("mail", wrongMails == 0, "%d sent: %d trips with one missing, repeated or out of order", len(e.mails), wrongMails),
	}
}

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

func (c charge) stands() bool { return !c.Declined && !c.Refunded }

func (v visit) date() travel.Date {
	if v.moved {
		return laterDate
	}
	return firstDate
}

// hasItsSeats looks at freed seats too: a change of date must have kept the ones first held.
func (v visit) hasItsSeats(seats []seat) bool {
	if !v.booked {
		return !slices.ContainsFunc(seats, func(s seat) bool { return !s.Freed || s.Day != "" })
	}
	return slices.EqualFunc(seats, v.trip.Travellers, func(s seat, t travel.Traveller) bool {
		return s == seat{Trip: v.id, Traveller: t.Name, Passport: v.passportOf(t.Name), Day: v.date()}
	})
}

func (v visit) hasItsRoom(held []room) bool {
	if !v.booked {
		return len(held) == 0
	}
	return slices.Equal(held, []room{{Trip: v.id, Hotel: v.trip.Hotels[v.fullHotels], Day: v.date()}})
}

func (v visit) hasItsCharge(charges []charge) bool {
	if !v.booked && v.card == "" {
		return len(charges) == 0
	}
	return slices.Equal(charges, []charge{{Trip: v.id, Cents: v.trip.Cents, Declined: v.card == declinedCard, Refunded: v.card == silentCard}})
}

// hasItsMails allows for reminders that went out while the verdict was on its way.
func (v visit) hasItsMails(mails []mail) bool {
	outcome := mail{v.id, "not booked"}
	if v.booked {
		outcome.Subject = "booked"
	}
	var nagging []mail
	if v.decider != "" {
		nagging = append(slices.Repeat([]mail{{v.id, "reminder"}}, travel.MaxReminders), mail{v.id, "escalation"})
	}
	least, before := v.reminded, len(mails)-1
	if v.decider == "director" {
		least++
	}
	return before >= least && before <= len(nagging) && slices.Equal(mails, append(nagging[:before], outcome))
}
