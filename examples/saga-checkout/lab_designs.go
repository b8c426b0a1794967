package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/kafka"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/relay"
)

// idlePoll is how long a relay of either outbox rests when it finds nothing.
const idlePoll = 20 * time.Millisecond

// quiet keeps the last words of crashed relays out of the report.
var quiet = slog.New(slog.DiscardHandler)

// A design is one way to get an event from a transaction to Kafka. It leaves out the parts that it does not have.
type design struct {
	name string
	// ordered means that it promises to lose and reorder nothing.
	ordered      bool
	beforeCommit func(context.Context, *bench, pgx.Tx, outbox.Event) error
	afterCommit  func(context.Context, *bench, outbox.Event) error
	relay        func(context.Context, *bench, *mortal) error
	// ready reports whether the relays have started, and drained whether they have nothing left to send.
	ready, drained func(context.Context, *bench) (bool, error)
}

var designs = []design{{
	name: "dual write",
	afterCommit: func(ctx context.Context, b *bench, event outbox.Event) error {
		return publishPatiently(ctx, b.publisher, b.topic, event)
	},
}, {
	name: "SKIP LOCKED outbox",
	beforeCommit: func(ctx context.Context, _ *bench, tx pgx.Tx, event outbox.Event) error {
		_, err := tx.Exec(ctx, `INSERT INTO queue (event) VALUES ($1)`, event)
		return err
	},
	relay: func(ctx context.Context, b *bench, m *mortal) error {
		for {
			if sent, err := relayQueue(ctx, b.topic, m); err != nil || sent == 0 && !retry.Sleep(ctx, idlePoll) {
				return err
			}
		}
	},
	drained: func(ctx context.Context, b *bench) (empty bool, err error) {
		err = b.pool.QueryRow(ctx, `SELECT NOT EXISTS (SELECT FROM queue)`).Scan(&empty)
		return empty, err
	},
}, {
	name:    "inorder",
	ordered: true,
	beforeCommit: func(ctx context.Context, b *bench, tx pgx.Tx, event outbox.Event) error {
		_, err := outbox.Outbox{Schema: b.schema}.Append(ctx, tx, event)
		return err
	},
	relay: func(ctx context.Context, b *bench, m *mortal) error {
		r, err := relay.New(m.pool, tripwire{m.publisher, m.survives}, relay.Config{
			Schema: b.schema, Topics: map[string]string{customerType: b.topic}, IdlePoll: idlePoll, Logger: quiet,
		})
		if err != nil {
			return err
		}
		return r.Run(ctx)
	},
	ready:   func(ctx context.Context, b *bench) (bool, error) { return shardsAreShared(ctx, b.pool) },
	drained: func(ctx context.Context, b *bench) (bool, error) { return outboxIsDrained(ctx, b.pool) },
}}

// publishPatiently sits out a short outage. The publisher reports a broker that is silent for 2 s, as on a busy machine.
func publishPatiently(ctx context.Context, publisher *kafka.Publisher, topic string, event outbox.Event) error {
	patience := backoff.WithContext(backoff.WithMaxRetries(backoff.NewConstantBackOff(time.Second), 30), ctx)
	return backoff.Retry(func() error { return publisher.Publish(topic, event.Message()) }, patience)
}

// relayQueue is the textbook relay: lock the oldest rows that no other relay has, publish them in turn, and commit.
func relayQueue(ctx context.Context, topic string, m *mortal) (sent int, err error) {
	err = pgx.BeginFunc(ctx, m.pool, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `
			WITH taken AS (
				DELETE FROM queue WHERE id = ANY (ARRAY(SELECT id FROM queue ORDER BY id LIMIT 10 FOR UPDATE SKIP LOCKED))
				RETURNING id, event)
			SELECT event FROM taken ORDER BY id`)
		events, err := pgx.CollectRows(rows, pgx.RowTo[outbox.Event])
		for _, event := range events {
			if err := publishPatiently(ctx, m.publisher, topic, event); err != nil {
				return err
			} else if !m.survives(&event) {
				return errCrashed
			}
		}
		sent = len(events)
		return err
	})
	return sent, err
}
