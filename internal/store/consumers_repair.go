package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/inorder/inorder/internal/pg"
)

// These run under [LockConsumer], and not with pinned plans: no index of the cursors leads with the consumer.

func deleteAllOf(consumer string, tables ...string) (statements []pg.Statement) {
	for _, table := range tables {
		statements = append(statements, pg.Exec(`DELETE FROM inorder.`+table+` WHERE consumer = $1::text`, consumer))
	}
	return statements
}

// LossByReset is the cause of the loss that a reset leaves on a topic which cannot be read again from its start.
const LossByReset = "reset"

// ResetConsumer makes a consumer begin again, at start or else with the first record.
func ResetConsumer(consumer string, start time.Time) []pg.Statement {
	at := zeronull.Timestamptz(start)
	return append(deleteAllOf(consumer, "consumer_cursors", "parked", "consumer_losses"),
		pg.Exec(`UPDATE inorder.consumers SET generation = generation + 1, began_at = clock_timestamp(), start_at = $2::timestamptz, adopts = false
			WHERE name = $1::text`, consumer, at),
		pg.Exec(`UPDATE inorder.consumer_types SET passed = 0 WHERE consumer = $1::text`, consumer),
		// A subscriber without positions does not go back, and none goes back further than the retention.
		pg.Exec(`
			INSERT INTO inorder.consumer_losses (consumer, topic, partition, cause, from_offset, to_offset)
			SELECT consumer, topic, -1, $3::text, 0, 0 FROM inorder.consumer_topics t WHERE consumer = $1::text AND CASE
				WHEN positioned THEN $2::timestamptz < now() - (SELECT min(retention) FROM inorder.consumer_positions WHERE consumer = t.consumer AND topic = t.topic)
				ELSE coalesce($2::timestamptz < now() - interval '1 minute', true) END`, consumer, at, LossByReset),
		pg.Exec(`DELETE FROM inorder.consumer_positions WHERE consumer = $1::text AND $2::timestamptz IS NOT NULL`, consumer, at),
		// Offset 0 rather than no position, so that the subscriber reports what the topic has deleted.
		pg.Exec(`UPDATE inorder.consumer_positions SET next_offset = 0, leader_epoch = -1, end_read_at = NULL, read_through = NULL, saved_at = now()
			WHERE consumer = $1::text`, consumer))
}

// DeleteConsumer deletes all that is known of a consumer.
func DeleteConsumer(consumer string) []pg.Statement {
	return append(deleteAllOf(consumer, "consumer_cursors", "parked", "set_aside"),
		pg.Exec(`DELETE FROM inorder.consumers WHERE name = $1::text`, consumer))
}

// DeleteConsumerTopic forgets that a consumer reads a topic. What it parked from there is left to any of its replicas.
func DeleteConsumerTopic(consumer, topic string) []pg.Statement {
	return []pg.Statement{
		pg.Exec(`DELETE FROM inorder.consumer_topics WHERE consumer = $1::text AND topic = $2::text`, consumer, topic),
		pg.Exec(`UPDATE inorder.parked SET topic = '' WHERE consumer = $1::text AND topic = $2::text`, consumer, topic),
	}
}

// ofTypeSQL picks the rows of consumer $1 for aggregate type $2, and event type $3 unless that is empty.
const ofTypeSQL = `consumer = $1::text AND aggregate_type = $2::text AND $3::text IN ('', event_type)`

// IsHandled finds whether a replica has reported a handler for the type within the given time.
func IsHandled(consumer, aggregateType, eventType string, within time.Duration, handled *bool) pg.Statement {
	return pg.Exec(`
		SELECT EXISTS (SELECT FROM inorder.consumer_types WHERE `+ofTypeSQL+` AND state = 'handled' AND handled_at > now() - $4::bigint * interval '1 ms')
		   AND EXISTS (SELECT FROM inorder.consumer_replicas WHERE consumer = $1::text AND expires_at >= now())`,
		consumer, aggregateType, eventType, within.Milliseconds()).Into(handled)
}

// IgnoreType gives up an event type, or all of an aggregate type, and counts the events that were parked for want of its handler.
func IgnoreType(consumer, aggregateType, eventType string, parked *int64) []pg.Statement {
	return []pg.Statement{
		pg.Exec(`UPDATE inorder.consumer_types SET state = 'ignored' WHERE `+ofTypeSQL, consumer, aggregateType, eventType),
		pg.Exec(`INSERT INTO inorder.consumer_types (consumer, aggregate_type, event_type, state)
			VALUES ($1::text, $2::text, $3::text, 'ignored') ON CONFLICT DO NOTHING`, consumer, aggregateType, eventType),
		pg.Exec(`SELECT count(*) FROM inorder.parked WHERE `+ofTypeSQL+` AND cause = 'unhandled'`, consumer, aggregateType, eventType).Into(parked),
	}
}

// ClearLosses deletes a consumer's losses of one cause on a topic.
func ClearLosses(consumer, topic, cause string) pg.Statement {
	return pg.Exec(`DELETE FROM inorder.consumer_losses WHERE consumer = $1::text AND topic = $2::text AND cause = $3::text`, consumer, topic, cause)
}

// Truncate empties users' tables, which are named as in SQL. It refuses those in inorder's schema.
func (tx Tx) Truncate(ctx context.Context, tables []string) error {
	names := make([]string, len(tables))
	for i, table := range tables {
		var schema string
		err := tx.QueryRow(ctx, `SELECT c.oid::regclass::text, nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
			WHERE c.oid = $1::text::regclass`, strings.TrimSpace(table)).Scan(&names[i], &schema)
		switch {
		case err != nil:
			return fmt.Errorf("table %q: %w", table, err)
		case schema == tx.db.Schema.Name():
			return fmt.Errorf("table %q is in inorder's own schema; name yours with its schema", table)
		}
	}
	if len(names) == 0 {
		return nil
	}
	_, err := tx.Exec(ctx, `TRUNCATE `+strings.Join(names, ", "))
	return err
}
