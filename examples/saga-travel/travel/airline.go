package travel

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/saga"
)

// AirlineTables creates the airline's own tables. A seat has a day and a passport once its ticket is issued.
const AirlineTables = `
CREATE TABLE flights (name text PRIMARY KEY, free int NOT NULL);
CREATE TABLE seats (id text PRIMARY KEY, trip text NOT NULL, traveller text NOT NULL, flight text NOT NULL REFERENCES flights,
                    freed boolean NOT NULL DEFAULT false, day text NOT NULL DEFAULT '', passport text NOT NULL DEFAULT '')`

// The airline's commands. HoldSeat replies with the seat's id.
var (
	HoldSeat     = saga.NewCommand[Traveller, string]("airline", "HoldSeat")
	FreeSeat     = saga.NewCommand[Traveller, struct{}]("airline", "FreeSeat")
	IssueTickets = saga.NewCommand[Tickets, struct{}]("airline", "IssueTickets")
)

// Tickets asks for a ticket for each traveller's seat.
type Tickets struct {
	Date       Date
	Travellers []Traveller
}

// Airline has app carry out the airline's commands.
func Airline(app *inorder.Service) {
	airline := app.Participant("airline")
	saga.Handle(airline, HoldSeat, holdSeat)
	saga.Handle(airline, FreeSeat, freeSeat)
	saga.Handle(airline, IssueTickets, issueTickets)
}

func holdSeat(ctx context.Context, tx pgx.Tx, r saga.Request[Traveller]) (seat string, err error) {
	held, err := tx.Exec(ctx, `
		WITH taken AS (UPDATE flights SET free = free - 1 WHERE name = $4 AND free > 0 RETURNING name)
		INSERT INTO seats (id, trip, traveller, flight) SELECT $1, $2, $3, name FROM taken`, r.ID, r.SagaID, r.Body.Name, r.Body.Flight)
	if err == nil && held.RowsAffected() == 0 {
		err = saga.Refuse("flight %s is sold out", r.Body.Flight)
	}
	return r.ID, err
}

// freeSeat finds the seat by the command that held it, since the saga may not have seen the reply.
func freeSeat(ctx context.Context, tx pgx.Tx, r saga.Request[Traveller]) (none struct{}, err error) {
	_, err = tx.Exec(ctx, `
		WITH seat AS (UPDATE seats SET freed = true WHERE id = $1 RETURNING flight)
		UPDATE flights SET free = free + 1 FROM seat WHERE name = flight`, r.Undoes)
	return none, err
}

func issueTickets(ctx context.Context, tx pgx.Tx, r saga.Request[Tickets]) (none struct{}, err error) {
	var batch pgx.Batch
	for _, t := range r.Body.Travellers {
		batch.Queue(`UPDATE seats SET day = $2, passport = $3 WHERE id = $1`, t.Seat, r.Body.Date, t.Passport)
	}
	return none, tx.SendBatch(ctx, &batch).Close()
}
