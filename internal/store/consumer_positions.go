package store

import (
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/subscribe"
)

// LoadPositions makes a row for each of a topic's partitions, and adds the positions that have been saved to stored.
func (s Subscription) LoadPositions(schema pg.Schema, partitions int, stored map[int32]subscribe.Position) []pg.Statement {
	return []pg.Statement{
		shareConsumer(schema, s.Consumer),
		pg.Exec(`
			WITH gone AS (DELETE FROM inorder.consumer_positions WHERE consumer = $1::text AND topic = $2::text AND partition >= nullif($3::integer, 0))
			INSERT INTO inorder.consumer_positions (consumer, topic, partition)
			SELECT consumer, topic, generate_series(0, $3::integer - 1) FROM inorder.consumer_topics WHERE consumer = $1::text AND topic = $2::text
			ON CONFLICT DO NOTHING`, s.Consumer, s.Topic, partitions),
		pg.Exec(`
			SELECT partition, topic_id, next_offset, leader_epoch FROM inorder.consumer_positions
			WHERE consumer = $1::text AND topic = $2::text AND next_offset IS NOT NULL`, s.Consumer, s.Topic).Each(func(rows pgx.Rows) error {
			var p subscribe.Position
			err := rows.Scan(&p.Partition, &p.TopicID, &p.Offset, &p.LeaderEpoch)
			stored[p.Partition] = p
			return err
		}),
	}
}

// Saved is a replica's last write of a position. A database that lacks it has been wound back.
type Saved struct {
	Partition int32
	At        time.Time
}

// SavePositions stores positions and losses, whose ages count back from asOf. It
// does so only if the consumer's epoch is the same, and the write in *last is
// still there. Then it sets *ok, and *last to this write.
func (s Subscription) SavePositions(schema pg.Schema, epoch string, asOf time.Time, positions []subscribe.Position, losses []subscribe.Loss,
	last *Saved, ok *bool,
) []pg.Statement {
	type position = subscribe.Position
	const sql = `
		WITH valid AS (
			SELECT FROM inorder.consumers WHERE name = $1::text AND ` + consumerEpochSQL + ` = $3::text AND ($5::timestamptz = '0001-01-01Z' OR EXISTS (
				SELECT FROM inorder.consumer_positions WHERE consumer = $1::text AND topic = $2::text AND partition = $4::integer AND saved_at >= $5::timestamptz))
		), saved AS (
			INSERT INTO inorder.consumer_positions AS p
				(consumer, topic, partition, topic_id, next_offset, leader_epoch, end_offset, end_read_at, read_through, retention)
			SELECT $1::text, $2::text, partition, topic_id, next, leader_epoch, last, last_at, through, nullif(retention, 0) * interval '1 ms'
			FROM valid, unnest($6::integer[], $7::text[], $8::bigint[], $9::integer[], $10::bigint[], $11::timestamptz[], $12::timestamptz[], $13::bigint[])
				n(partition, topic_id, next, leader_epoch, last, last_at, through, retention) ORDER BY partition
			ON CONFLICT (consumer, topic, partition) DO UPDATE
			SET (topic_id, next_offset, leader_epoch, end_offset, end_read_at, read_through, retention, saved_at) = (excluded.topic_id,
				excluded.next_offset, excluded.leader_epoch, excluded.end_offset, excluded.end_read_at, excluded.read_through, excluded.retention,
				greatest(p.saved_at, now()))
		), lost AS (
			INSERT INTO inorder.consumer_losses (consumer, topic, partition, cause, from_offset, to_offset)
			SELECT $1::text, $2::text, l.* FROM valid, unnest($14::integer[], $15::text[], $16::bigint[], $17::bigint[]) l
			ON CONFLICT DO NOTHING)
		SELECT true, coalesce(($6::integer[])[1], $4::integer), CASE WHEN cardinality($6::integer[]) > 0 THEN now() ELSE $5::timestamptz END FROM valid`
	return []pg.Statement{
		withoutFlush, // A position that is lost is only read again.
		shareConsumer(schema, s.Consumer),
		pg.Exec(sql, s.Consumer, s.Topic, epoch, last.Partition, last.At,
			column(positions, func(p *position) int32 { return p.Partition }),
			column(positions, func(p *position) string { return p.TopicID }),
			column(positions, func(p *position) int64 { return p.Offset }),
			column(positions, func(p *position) int32 { return p.LeaderEpoch }),
			column(positions, func(p *position) int64 { return p.End }),
			column(positions, func(p *position) time.Time { return asOf.Add(-p.EndAge) }),
			column(positions, func(p *position) time.Time { return asOf.Add(-p.Behind) }),
			column(positions, func(p *position) int64 { return p.Retention.Milliseconds() }),
			column(losses, func(l *subscribe.Loss) int32 { return l.Partition }),
			column(losses, func(l *subscribe.Loss) string { return string(l.Cause) }),
			column(losses, func(l *subscribe.Loss) int64 { return l.From }),
			column(losses, func(l *subscribe.Loss) int64 { return l.To }),
		).Into(ok, &last.Partition, &last.At),
	}
}

// ReadNow reads the database's clock.
func ReadNow(now *time.Time) pg.Statement { return pg.Exec(`SELECT clock_timestamp()`).Into(now) }

// BehindAfter is how long a record may go unread before its consumer counts as behind.
const BehindAfter = time.Minute

// readThroughSQL is the time up to which the partition p has been read. One that nobody has read counts from when it was noticed.
const readThroughSQL = `coalesce(p.read_through, p.saved_at)`

// ReadProgress reads how far the consumer is behind in the topic, whichever replica is to blame, and how many losses it has there.
// With no partition known, it is behind since its oldest live replica started.
func (s Subscription) ReadProgress(behind *time.Duration, losses *int64) pg.Statement {
	return pg.Exec(`
		SELECT coalesce(extract(epoch FROM now() - coalesce(
				(SELECT min(`+readThroughSQL+`) FROM inorder.consumer_positions p WHERE consumer = $1::text AND topic = $2::text),
				(SELECT min(started_at) FROM inorder.consumer_replicas WHERE consumer = $1::text AND topic = $2::text))) * 1e9, 0)::bigint,
			(SELECT count(*) FROM inorder.consumer_losses WHERE consumer = $1::text AND topic = $2::text)`,
		s.Consumer, s.Topic).Into((*int64)(behind), losses)
}
