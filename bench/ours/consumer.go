package ours

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/outbox"
)

// Handling is how a consumer applies events.
type Handling int

const (
	// OneByOne is the default: a transaction for each event.
	OneByOne Handling = iota
	// SharedCommits is the same handler, under [consumer.Config.ShareCommits].
	SharedCommits
	// Batches writes a batch's effects in one statement.
	Batches
)

func (h Handling) register(c *consumer.Consumer, topic string, handled func(int)) {
	if h != Batches {
		c.Handle(topic, "", func(ctx context.Context, tx pgx.Tx, e outbox.Event) error {
			handled(1)
			_, err := tx.Exec(ctx, rig.EffectSQL, e.Aggregate.ID, e.Version)
			return err
		})
		return
	}
	c.HandleBatch(topic, "", func(ctx context.Context, tx pgx.Tx, events []outbox.Event) error {
		handled(len(events))
		ids, versions := make([]string, len(events)), make([]int64, len(events))
		for i, e := range events {
			ids[i], versions[i] = e.Aggregate.ID, e.Version
		}
		_, err := tx.Exec(ctx, `INSERT INTO effects (aggregate_id, version) SELECT * FROM unnest($1::text[], $2::bigint[])`, ids, versions)
		return err
	})
}

// Consumer is a service that only consumes, with as many transactions at once as the inbox has.
func Consumer(h Handling) rig.Consumer {
	return rig.Consumer{Fixture: Empty, Start: func(r *rig.Run, db *rig.DB, topics *rig.Topics, handled func(int)) {
		config := serviceConfig(r, topics)
		config.NoRelay = true
		config.Consumers = settings(consumer.Config{Concurrency: rig.Clients, ShareCommits: h == SharedCommits})
		app := newService(db, config)
		h.register(app.Consumer(consumerName), topics.Names[0], handled)
		r.Go(app.Run)
	}}
}
