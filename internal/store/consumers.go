package store

import (
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/inorder/inorder/internal/pg"
)

// consumerLock is the key of the advisory lock that a consumer's transactions share.
func consumerLock(schema pg.Schema, consumer string) int64 {
	key := fnv.New64a()
	_, _ = key.Write([]byte(schema.Name() + "\x00" + consumer)) // A hash takes any write.
	return int64(key.Sum64() >> 1)
}

// LockConsumer waits for a consumer's open transactions, and holds up new ones
// until this one ends. Later statements see all that they left.
func LockConsumer(schema pg.Schema, consumer string) pg.Statement {
	return pg.Exec(`SELECT pg_advisory_xact_lock($1::bigint)`, consumerLock(schema, consumer))
}

func shareConsumer(schema pg.Schema, consumer string) pg.Statement {
	return pg.Exec(`SELECT pg_advisory_xact_lock_shared($1::bigint)`, consumerLock(schema, consumer))
}

// Registration is what the database holds for all replicas of a consumer.
type Registration struct {
	// Epoch changes whenever effects may have gone: the database has restarted,
	// failed over or been restored, or the consumer has been reset or deleted.
	Epoch string
	// StartAt is its chosen start, if any.
	StartAt time.Time
	// Adopts means that a partition with no position carries on from the group's offset.
	Adopts bool
	// NewestErased is a time after which no erased event was created. It is zero if none has been erased.
	NewestErased time.Time
}

const consumerEpochSQL = `concat_ws('/', inorder.current_epoch(), extract(epoch FROM created_at), generation)`

// ReadRegistration reads a consumer's. It leaves r as it is if there is none.
func ReadRegistration(consumer string, r *Registration) pg.Statement {
	return pg.Exec(`SELECT `+consumerEpochSQL+`, start_at, adopts, (SELECT max(created_by) FROM inorder.erasures)
		FROM inorder.consumers WHERE name = $1::text`, consumer).
		Into(&r.Epoch, (*zeronull.Timestamptz)(&r.StartAt), &r.Adopts, (*zeronull.Timestamptz)(&r.NewestErased))
}

// Declaration is what a replica's code says of its consumer.
type Declaration struct {
	Consumer string
	// FromNow matters only to a consumer that is new.
	FromNow, FirstSeen bool
	// Handled says of each type that has a handler whether that has been given an event.
	Handled map[EventType]bool
	Ignored []EventType
}

// Register adds a declaration to what the database holds, and counts the events
// that were passed over. Replicas repeat it, so a restore or a deletion heals.
func Register(schema pg.Schema, d Declaration, passed map[EventType]int64, r *Registration) []pg.Statement {
	return []pg.Statement{
		withoutFlush, // A crash that loses this loses all that was done on the strength of it.
		shareConsumer(schema, d.Consumer),
		pg.Exec(`SELECT pg_advisory_xact_lock(-$1::bigint)`, consumerLock(schema, d.Consumer)), // Replicas take turns, or they would deadlock.
		beginEpoch,
		pg.Exec(`
			INSERT INTO inorder.consumers AS c (name, first_seen, start_at) VALUES ($1::text, $2::boolean, CASE WHEN $3::boolean THEN now() END)
			ON CONFLICT (name) DO UPDATE SET first_seen = excluded.first_seen WHERE c.first_seen <> excluded.first_seen`,
			d.Consumer, d.FirstSeen, d.FromNow),
		addHandled(d.Consumer, d.Handled), addIgnored(d.Consumer, d.Ignored, d.Handled), addPassed(d.Consumer, passed),
		ReadRegistration(d.Consumer, r),
	}
}

// beginEpoch begins one if a crash or a failover has ended the last.
var beginEpoch = pg.Exec(`INSERT INTO inorder.epoch (token) VALUES (gen_random_uuid()) ON CONFLICT DO NOTHING`)
