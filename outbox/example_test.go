package outbox_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/outbox"
)

type Order struct {
	ID    string
	Cents int64
}

var OrderPlaced = outbox.Kind[Order]{AggregateType: "order", EventType: "OrderPlaced"}

func Example() {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	order := Order{ID: "42", Cents: 1999}

	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO orders VALUES ($1, $2)`, order.ID, order.Cents); err != nil {
			return err
		}
		_, err := OrderPlaced.Append(ctx, tx, order.ID, order)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleKind_Event() {
	event, err := OrderPlaced.Event("42", Order{ID: "42", Cents: 1999})
	if err != nil {
		log.Fatal(err)
	}
	event.ID = "request-7" // Appending it twice now stores it once.
	fmt.Println(event.Aggregate, event.Type, string(event.Payload))
	// Output: order/42 OrderPlaced {"ID":"42","Cents":1999}
}
