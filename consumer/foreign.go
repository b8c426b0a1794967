package consumer

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// durableSQL keeps a commit that is about to be acked from being erased by a crash.
const durableSQL = `SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`

// eventOf returns the event in msg, or why there is none.
func eventOf(msg *message.Message) (outbox.Event, error) {
	event, err := outbox.FromMessage(msg)
	if err == nil && msg.Payload == nil {
		err = fmt.Errorf("%w: its value is null", outbox.ErrNotEvent)
	}
	return event, err
}

// entryOf returns the entry for a message from the broker.
func (c *Consumer) entryOf(msg *message.Message, topic string) *entry {
	event, err := eventOf(msg)
	if err == nil {
		return c.newEntry(event, topic)
	}
	e := &entry{topic: topic, route: notEvent, record: msg}
	if c.foreign == nil {
		e.failure = err
	}
	return e
}

// stepForeign is [Consumer.step] for a record that is not an event.
func (c *Consumer) stepForeign(ctx, call context.Context, e *entry) *setback {
	if e.failure != nil {
		if err := c.setAside(ctx, e); err != nil {
			return &setback{onDatabase, err}
		}
		return nil
	}
	t, err := c.begin(ctx, func(batch *pgx.Batch) { batch.Queue(durableSQL) })
	if err != nil {
		return &setback{onDatabase, err}
	}
	defer t.end(ctx)
	msg := e.shownRecord.CopyWithContext() // The handler may outlive this call.
	return t.finish(ctx, call, func(ctx context.Context, tx pgx.Tx) error { return c.foreign(ctx, tx, msg) })
}

func (c *Consumer) setAside(ctx context.Context, e *entry) error {
	const sql = `
		INSERT INTO inorder.set_aside AS s (consumer, topic, reason, digest, uuid, headers, payload)
		VALUES ($1::text, $2::text, $3::text, $4::bytea, $5::bytea, $6::bytea[], $7::bytea)
		ON CONFLICT (digest, consumer) DO UPDATE SET times = s.times + 1, reason = excluded.reason`
	msg, reason := e.record, pg.ErrorText(e.failure)
	headers := store.HeaderList(msg.Metadata)
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t %s", e.topic, msg.UUID, headers, msg.Payload == nil, msg.Payload))
	err := c.run(ctx, pg.Exec(durableSQL),
		pg.Exec(sql, c.config.Name, e.topic, reason, digest[:], []byte(msg.UUID), headers, []byte(msg.Payload)))
	if err != nil {
		return fmt.Errorf("set a record aside: %w", err)
	}
	c.log.Warn("record set aside", "topic", e.topic, "reason", reason)
	return nil
}
