package travel

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder"
	"github.com/inorder/inorder/saga"
)

// HotelTables creates the chain's own tables. A room has a day once it is confirmed.
const HotelTables = `
CREATE TABLE hotels (name text PRIMARY KEY, free int NOT NULL);
CREATE TABLE rooms (id text PRIMARY KEY, trip text NOT NULL, hotel text NOT NULL REFERENCES hotels,
                    freed boolean NOT NULL DEFAULT false, day text NOT NULL DEFAULT '')`

// The chain's commands. HoldRoom takes a hotel's name, and replies with the room's id.
var (
	HoldRoom    = saga.NewCommand[string, string]("hotels", "HoldRoom")
	FreeRoom    = saga.NewCommand[string, struct{}]("hotels", "FreeRoom")
	ConfirmRoom = saga.NewCommand[Stay, struct{}]("hotels", "ConfirmRoom")
)

// Stay gives a room that is held its day.
type Stay struct {
	Date Date
	Room string
}

// Hotels has app carry out the chain's commands. It knows nothing of first and second choices.
func Hotels(app *inorder.Service) {
	hotels := app.Participant("hotels")
	saga.Handle(hotels, HoldRoom, holdRoom)
	saga.Handle(hotels, FreeRoom, freeRoom)
	saga.Handle(hotels, ConfirmRoom, confirmRoom)
}

func holdRoom(ctx context.Context, tx pgx.Tx, r saga.Request[string]) (room string, err error) {
	held, err := tx.Exec(ctx, `
		WITH taken AS (UPDATE hotels SET free = free - 1 WHERE name = $3 AND free > 0 RETURNING name)
		INSERT INTO rooms (id, trip, hotel) SELECT $1, $2, name FROM taken`, r.ID, r.SagaID, r.Body)
	if err == nil && held.RowsAffected() == 0 {
		err = saga.Refuse("%s is full", r.Body)
	}
	return r.ID, err
}

func freeRoom(ctx context.Context, tx pgx.Tx, r saga.Request[string]) (none struct{}, err error) {
	_, err = tx.Exec(ctx, `
		WITH room AS (UPDATE rooms SET freed = true WHERE id = $1 RETURNING hotel)
		UPDATE hotels SET free = free + 1 FROM room WHERE name = hotel`, r.Undoes)
	return none, err
}

func confirmRoom(ctx context.Context, tx pgx.Tx, r saga.Request[Stay]) (none struct{}, err error) {
	_, err = tx.Exec(ctx, `UPDATE rooms SET day = $2 WHERE id = $1`, r.Body.Room, r.Body.Date)
	return none, err
}
