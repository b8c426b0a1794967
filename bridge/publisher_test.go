package bridge_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/bridge"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/outbox"
)

func TestPublishingInOppositeOrdersDoesNotDeadlock(t *testing.T) {
	t.Parallel()
	db := inordertest.NewDB(t)
	var begun sync.WaitGroup
	var calls errgroup.Group
	begun.Add(2)
	for call := range 2 {
		calls.Go(func() error {
			return pgx.BeginFunc(t.Context(), db.Pool, func(tx pgx.Tx) error {
				var messages []*message.Message
				for n := range 200 {
					msg := message.NewMessageWithContext(bridge.WithTx(t.Context(), tx), fmt.Sprint(call, "-", n), nil)
					msg.Metadata.Set(outbox.HeaderAggregateID, fmt.Sprint(n))
					messages = append(messages, msg)
				}
				if call == 1 {
					slices.Reverse(messages)
				}
				begun.Done()
				begun.Wait()
				return bridge.Publisher{Outbox: outbox.Outbox{Schema: db.Schema}}.Publish("order", messages...)
			})
		})
	}
	must(t, calls.Wait())
}
