package travel

import (
	"context"
	"time"

	"github.com/inorder/inorder/saga"
)

// The signals of a [Booking].
var (
	// PassportShown is addressed to a traveller, by name.
	PassportShown = saga.NewSignal[string]("passport shown")
	// Decided is addressed to "manager" or "director".
	Decided = saga.NewSignal[Verdict]("decided")
	// Settled is the payment provider's webhook.
	Settled = saga.NewSignal[Settlement]("settled")
	// DateChanged may come at any point until the trip is paid for.
	DateChanged = saga.NewSignal[Date]("date changed")
)

// Trip is the state of a [Booking].
type Trip struct {
	Date       Date
	Travellers []Traveller
	// Hotels are the first choice and the second.
	Hotels [2]string
	Card   string
	Cents  int

	Room      string
	Reminders int
	Paid      bool
}

// Date is a day, as in "2030-05-17".
type Date string

// Traveller is the state of one branch of the flights.
type Traveller struct {
	Name, Flight   string
	Seat, Passport string
}

// Verdict is a manager's or a director's.
type Verdict struct{ Approved bool }

// A trip of ApprovalCents or more needs approval. After MaxReminders it goes to the director too.
const (
	ApprovalCents = 2000_00
	MaxReminders  = 3
)

func (t Trip) travellers() []Traveller        { return t.Travellers }
func (t *Trip) setTravellers(all []Traveller) { t.Travellers = all }
func (t *Trip) setRoom(room string)           { t.Room = room }
func (t Trip) dear() bool                     { return t.Cents >= ApprovalCents }
func (t Trip) remindedEnough() bool           { return t.Reminders >= MaxReminders }
func (t Trip) tickets() Tickets               { return Tickets{t.Date, t.Travellers} }
func (t Trip) stay() Stay                     { return Stay{t.Date, t.Room} }

func (t Traveller) name() string     { return t.Name }
func (t Traveller) self() Traveller  { return t }
func (t *Traveller) sit(seat string) { t.Seat = seat }

func (t *Traveller) identify(passport string) error {
	t.Passport = passport
	return nil
}

func (*Trip) decide(v Verdict) error {
	if !v.Approved {
		return saga.Refuse("not approved")
	}
	return nil
}

func (t *Trip) settle(s Settlement) error {
	if t.Paid = s.Paid; !t.Paid {
		return saga.Refuse("card declined")
	}
	return nil
}

// changeDate keeps the seats and the room: they are held with an open date until they are issued.
func changeDate(_ context.Context, _ *saga.Tx, t *Trip, date Date) error {
	if _, err := time.Parse(time.DateOnly, string(date)); err != nil {
		return saga.Refuse("%.20q is no date", date)
	}
	if t.Paid {
		return saga.Refuse("the tickets are being issued")
	}
	t.Date = date
	return nil
}

func remind(_ context.Context, tx *saga.Tx, t *Trip) error {
	t.Reminders++
	return MailWritten.Emit(tx, tx.SagaID, Mail{To: "manager", Subject: "reminder"})
}

func escalate(_ context.Context, tx *saga.Tx, _ *Trip) error {
	return MailWritten.Emit(tx, tx.SagaID, Mail{To: "director", Subject: "escalation"})
}

func mailOutcome(_ context.Context, tx *saga.Tx, _ *Trip, end saga.Status) error {
	mail := Mail{To: "customer", Subject: "booked"}
	if end != saga.Completed {
		mail.Subject, mail.Text = "not booked", tx.Cause.String()
	}
	return MailWritten.Emit(tx, tx.SagaID, mail)
}
