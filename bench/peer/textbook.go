package peer

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/outbox"
)

// plainSQL has the columns that inorder's headers need, and no more.
const plainSQL = `
	CREATE TABLE outbox (
		n              bigserial   PRIMARY KEY,
		version        bigint      NOT NULL,
		created_at     timestamptz NOT NULL DEFAULT now(),
		id             uuid        NOT NULL DEFAULT gen_random_uuid(),
		previous_id    uuid,
		aggregate_type text        NOT NULL,
		aggregate_id   text        NOT NULL,
		event_type     text        NOT NULL,
		payload        bytea       NOT NULL
	);`

const insertSQL = `
	INSERT INTO outbox (version, id, previous_id, aggregate_type, aggregate_id, event_type, payload)
	SELECT version, id::uuid, nullif(previous_id, '')::uuid, aggregate_type, aggregate_id, '` + rig.EventType + `', payload
	FROM ` + rig.Batch

// RowsSQL counts the rows of the textbook's table.
const RowsSQL = `SELECT count(*) FROM outbox`

func table(name, ddl string) rig.Table {
	return rig.Table{Name: name, Create: func(db *rig.DB) { db.Exec(ddl) }, Load: insertSQL, Append: insertSQL}
}

var (
	queueTable    = table("the queue's table", plainSQL)
	textbookTable = table("the textbook's table", plainSQL+`
		ALTER TABLE outbox ADD published_at timestamptz;
		CREATE INDEX ON outbox (n) WHERE published_at IS NULL`)
)

const columns = `n, version, created_at, id::text, coalesce(previous_id::text, ''), aggregate_type, aggregate_id, event_type, payload`

// poller is a relay whose workers each lock a batch of rows, publish it and
// commit. It keeps no order.
type poller struct {
	table   rig.Table
	workers int
	// takeSQL returns the batch, and markSQL, if any, is given its numbers after the acks.
	takeSQL, markSQL string
	drainedSQL       string
}

// pollEvery is the pause after a look that found nothing. At 1 ms the Forwarder's latency is worse.
const pollEvery = 5 * time.Millisecond

func (p poller) relay(client Client) rig.Relay {
	return rig.Relay{Table: p.table, Start: func(r *rig.Run, plain *rig.DB, topics *rig.Topics) rig.Running {
		send, db := client(r, topics.Brokers), plain.Without("seqscan", "bitmapscan")
		stop := r.Go(func(ctx context.Context) error {
			return rig.Workers(ctx, p.workers, func(ctx context.Context, _ int) error {
				return poll(ctx, pollEvery, func(ctx context.Context) (bool, error) { return p.batch(ctx, db, send) })
			})
		})
		return rig.Running{Stop: stop, Stored: func(int) bool { return rig.Value[bool](db, p.drainedSQL) }}
	}}
}

// poll repeats a step until ctx ends, with a pause whenever it was not busy.
func poll(ctx context.Context, pause time.Duration, step func(context.Context) (busy bool, err error)) error {
	for ctx.Err() == nil {
		if busy, err := step(context.WithoutCancel(ctx)); err != nil {
			return err
		} else if !busy {
			rig.Sleep(ctx, pause)
		}
	}
	return nil
}

func (p poller) batch(ctx context.Context, db *rig.DB, send Send) (busy bool, err error) {
	err = pgx.BeginFunc(ctx, db.Pool, func(tx pgx.Tx) error {
		var (
			numbers []int64
			events  []outbox.Event
			n       int64
			e       outbox.Event
		)
		rows, _ := tx.Query(ctx, p.takeSQL) // The rows carry the error.
		_, err := pgx.ForEachRow(rows,
			[]any{&n, &e.Version, &e.CreatedAt, &e.ID, &e.PreviousID, &e.Aggregate.Type, &e.Aggregate.ID, &e.Type, &e.Payload},
			func() error { numbers, events = append(numbers, n), append(events, e); return nil })
		if busy = len(events) > 0; err != nil || !busy {
			return err
		}
		if err := send(ctx, events); err != nil || p.markSQL == "" {
			return err
		}
		_, err = tx.Exec(ctx, p.markSQL, numbers)
		return err
	})
	return busy, err
}

var textbook = poller{
	table:      textbookTable,
	workers:    4,
	takeSQL:    `SELECT ` + columns + ` FROM outbox WHERE published_at IS NULL ORDER BY n LIMIT 500 FOR UPDATE SKIP LOCKED`,
	markSQL:    `UPDATE outbox SET published_at = now() WHERE n = ANY ($1)`,
	drainedSQL: `SELECT min(n) IS NULL FROM outbox WHERE published_at IS NULL`,
}

// Textbook is the SKIP LOCKED relay that marks the rows that it has published.
func Textbook(client Client) rig.Relay { return textbook.relay(client) }

// SweptTextbook also deletes them after the retention, oldest first.
func SweptTextbook(client Client, retention time.Duration) rig.Relay {
	return swept(Textbook(client), "published_at", retention)
}

// swept has a relay's rows deleted once the time in a column is older than the retention.
func swept(relay rig.Relay, column string, retention time.Duration) rig.Relay {
	const rows = 2000
	sweepSQL := fmt.Sprintf(`
		DELETE FROM outbox WHERE n = ANY (ARRAY(SELECT n FROM outbox ORDER BY n LIMIT %d)) AND %s < now() - $1::interval`, rows, column)
	start := relay.Start
	relay.Start = func(r *rig.Run, plain *rig.DB, topics *rig.Topics) rig.Running {
		db := plain.Without("seqscan", "bitmapscan")
		r.Go(func(ctx context.Context) error {
			return poll(ctx, retention/4, func(ctx context.Context) (bool, error) {
				deleted, err := db.Pool.Exec(ctx, sweepSQL, retention)
				return deleted.RowsAffected() == rows, err
			})
		})
		return start(r, plain, topics)
	}
	return relay
}

// DeleteQueue deletes the rows as it takes them, and keeps nothing.
func DeleteQueue(client Client) rig.Relay {
	return poller{
		table:   queueTable,
		workers: 2,
		takeSQL: `DELETE FROM outbox WHERE ctid = ANY (ARRAY(SELECT ctid FROM outbox ORDER BY n LIMIT 2000 FOR UPDATE SKIP LOCKED))
			RETURNING ` + columns,
		drainedSQL: `SELECT min(n) IS NULL FROM outbox`,
	}.relay(client)
}
