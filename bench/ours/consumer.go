package ours

import (
	"context"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
)

// inFlight is what the manual advises for filling batches.
const inFlight = 1000

// consume runs a consumer of a topic, with the handlers that register gives it.
func consume(r *rig.Run, db *rig.DB, brokers []string, topic string, register func(*consumer.Consumer)) {
	name := r.Name("consumer")
	c := rig.Must(consumer.New(db.Pool, consumer.Config{Name: name, Concurrency: rig.Clients, Logger: rig.Logger}))
	register(c)
	subscriber := rig.Must(kafka.NewSubscriber(kafka.Config{Brokers: brokers, MaxInFlight: inFlight, Logger: rig.Logger}, name))
	r.Cleanup(func() { rig.Check(subscriber.Close()) })
	router := rig.Must(message.NewRouter(message.RouterConfig{}, watermill.NopLogger{}))
	c.AddTo(router, topic, subscriber)
	r.Go(router.Run)
}

// Consumer applies each event in a transaction of its own.
var Consumer = rig.Consumer{Fixture: table.Empty(), Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics, handled func(int)) {
	consume(r, db, topics.Brokers, topics.Names[0], func(c *consumer.Consumer) {
		c.Handle(topics.Names[0], "", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
			handled(1)
			_, err := tx.Exec(ctx, rig.EffectSQL, e.Aggregate.ID, e.Version)
			return err
		})
	})
}}

// BatchConsumer writes a batch's effects in one statement.
var BatchConsumer = rig.Consumer{Fixture: table.Empty(), Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics, handled func(int)) {
	consume(r, db, topics.Brokers, topics.Names[0], func(c *consumer.Consumer) {
		c.HandleBatch(topics.Names[0], "", func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
			handled(len(events))
			ids, versions := make([]string, len(events)), make([]int64, len(events))
			for i, e := range events {
				ids[i], versions[i] = e.Aggregate.ID, e.Version
			}
			_, err := tx.Exec(ctx, `INSERT INTO effects (aggregate_id, version) SELECT * FROM unnest($1::text[], $2::bigint[])`, ids, versions)
			return err
		})
	})
}}
