package consumer_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/testharness"
	"github.com/inorder/inorder/internal/testharness/localpg"
	"github.com/inorder/inorder/outbox"
)

// BenchmarkDrain drains a topic of 256-byte events, 4 per aggregate, into a row each.
// Repaired events come from among the parked ones instead.
func BenchmarkDrain(b *testing.B) {
	const partitions = 4
	server := testharness.Postgres(b, localpg.Options{Durable: true})
	drain := func(name string, parked bool, start func(k topic, count func(int))) {
		b.Run(name, func(b *testing.B) {
			k := fixtureOn(b, inordertest.NewDBAt(b, server.URL())).topic(partitions)
			records := make([]*kgo.Record, b.N)
			var handOvers []pg.Statement
			for i := range records {
				e := event(fmt.Sprint(i/4000*1000+i%1000, "-"), int64(i%4000/1000+1))
				e.Payload = make([]byte, 256)
				records[i], handOvers = recordOf(e), append(handOvers, store.HandOver("billing", &e))
			}
			if parked {
				k.must(pg.DB{Pool: k.Pool, Schema: pg.Schema(k.Schema)}.Run(ctx, handOvers...))
			} else {
				k.produce(records...)
			}

			var handled atomic.Int64
			done := make(chan struct{})
			b.ResetTimer()
			start(k, func(n int) {
				if handled.Add(int64(n)) == int64(b.N) {
					close(done)
				}
			})
			<-done
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
		})
	}

	drain("inbox table", false, func(k topic, count func(int)) {
		k.exec(`CREATE TABLE inbox (consumer text, id text, PRIMARY KEY (consumer, id))`)
		k.run(func(router *message.Router) {
			router.AddConsumerHandler("inbox", k.name, k.subscriber(1), func(msg *message.Message) error {
				defer count(1)
				ctx := msg.Context()
				return pgx.BeginFunc(ctx, k.Pool, func(tx pgx.Tx) error {
					tag, err := tx.Exec(ctx, `INSERT INTO inbox VALUES ('billing', $1) ON CONFLICT DO NOTHING`, msg.UUID)
					if err != nil || tag.RowsAffected() == 0 {
						return err
					}
					return record(ctx, tx, outbox.Event{ID: msg.UUID, Aggregate: order(msg.Metadata[outbox.HeaderAggregateID])})
				})
			})
		})
	})
	oneByOne := func(maxInFlight int) func(topic, func(int)) {
		return func(k topic, count func(int)) {
			k.route(k.consumer(func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
				defer count(1)
				return record(ctx, tx, e)
			}), k.name, k.subscriber(maxInFlight))
		}
	}
	inBatches := func(k topic, count func(int)) {
		c := k.consumerOn(k.Pool, consumer.Config{}, nil)
		c.HandleBatch("order", "", func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
			defer count(len(events))
			_, err := tx.CopyFrom(ctx, pgx.Identifier{"effects"}, []string{"aggregate", "id"},
				pgx.CopyFromSlice(len(events), func(i int) ([]any, error) { return []any{events[i].Aggregate.ID, events[i].ID}, nil }))
			return err
		})
		k.route(c, k.name, k.subscriber(1000))
	}
	drain("Handle, 1 in flight", false, oneByOne(1))
	drain("Handle, 1000 in flight", false, oneByOne(1000))
	drain("HandleBatch", false, inBatches)
	drain("Handle, repaired", true, oneByOne(1000))
	drain("HandleBatch, repaired", true, inBatches)
}
