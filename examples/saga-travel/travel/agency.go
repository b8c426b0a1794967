// Package travel is three services with a database each: an agency, which runs the [Booking] saga, an airline and a
// chain of hotels. It uses only inorder's public packages, so copy what you need.
package travel

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/saga"
)

// AgencyTables creates the agency's own tables. A row of mails stands for one that was sent.
const AgencyTables = `CREATE TABLE mails (n bigserial PRIMARY KEY, trip text NOT NULL, recipient text NOT NULL, subject text NOT NULL, body text NOT NULL)`

// Mail is about one trip.
type Mail struct{ To, Subject, Text string }

// MailWritten is ordered by trip.
var MailWritten = outbox.Kind[Mail]{AggregateType: "mail", EventType: "MailWritten"}

// Agency has app run bookings and send their mails. It returns the handler of the payment provider's webhook.
func Agency(app *inorder.Service, booking *saga.Definition[Trip]) http.Handler {
	consumer.On(app.Consumer("mailer"), MailWritten, sendMail)
	return webhook(app.Sagas(booking))
}

func sendMail(ctx context.Context, tx pgx.Tx, event outbox.Event, mail Mail) error {
	_, err := tx.Exec(ctx, `INSERT INTO mails (trip, recipient, subject, body) VALUES ($1, $2, $3, $4)`,
		event.Aggregate.ID, mail.To, mail.Subject, mail.Text)
	return err
}

// webhook leaves out what a real one must do first, which is to check the provider's signature.
func webhook(sagas *saga.Client) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var s Settlement
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&s); err != nil {
			http.Error(w, "malformed settlement", http.StatusBadRequest)
			return
		}
		// The charge's key is the signal's address, and its id too: the provider repeats itself.
		err := Settled.Send(r.Context(), sagas, s.Trip, s, saga.To(s.Key), saga.SignalID(s.Key))
		// A saga that has given up on the charge refunds it.
		if err != nil && !errors.Is(err, saga.ErrPast) && !errors.Is(err, saga.ErrFinished) {
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	}
}
