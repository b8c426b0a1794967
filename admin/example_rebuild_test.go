package admin_test

import (
	"context"
	"log"

	"github.com/inorder/inorder/admin"
)

func ExampleAdmin_ResetConsumer() {
	var ops, producerOps *admin.Admin // On the consumer's database, and on the producer's.
	ctx := context.Background()
	err := ops.ResetConsumer(ctx, "orders-view", admin.Reset{Truncate: []string{"order_totals", "order_lines"}})
	if err != nil {
		log.Fatal(err)
	}
	// This fetches what the topic no longer has.
	result, err := ops.Verify(ctx, admin.Verification{Producer: producerOps, Consumer: "orders-view", Repair: true})
	if err != nil {
		log.Fatal(err)
	}
	log.Print("whole: ", result.Whole)
}
