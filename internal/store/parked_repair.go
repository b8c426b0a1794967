package store

import (
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// Repair is the statements that repair one consumer's view of one aggregate.
// Run Lock first and Wake last, in one transaction.
type Repair struct {
	Consumer  string
	Aggregate outbox.Aggregate
}

func (r Repair) statement(sql string, more ...any) pg.Statement {
	return pg.Exec(sql, append([]any{r.Consumer, r.Aggregate.Type, r.Aggregate.ID}, more...)...)
}

// Lock waits for any handler of the aggregate. Later statements see what it left.
func (r Repair) Lock() pg.Statement {
	return r.statement(`SELECT FROM inorder.consumer_cursors WHERE ` + ofAggregateSQL + ` FOR UPDATE`)
}

// Wake makes the events at the cursor due at once.
func (r Repair) Wake() pg.Statement {
	return r.statement(`
		SELECT inorder.move_consumer(consumer, aggregate_type, aggregate_id, next_version, next_version, last_id, latest_at, '{}', '{}', '0')
		FROM inorder.consumer_cursors WHERE ` + ofAggregateSQL)
}

// Retry ends the back-off of failed events, and counts them. The zero aggregate stands for all. It needs no lock.
func (r Repair) Retry(retried *int64) pg.Statement {
	where := ofAggregateSQL
	if r.Aggregate == (outbox.Aggregate{}) {
		where = `consumer = $1::text AND $2::text = $3::text`
	}
	// A locked row is being tried already.
	return r.statement(`
		WITH due AS (
			UPDATE inorder.parked SET next_try = now() WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM inorder.parked WHERE ` + where + ` AND cause = 'failed' FOR UPDATE SKIP LOCKED))
			RETURNING 1)
		SELECT count(*) FROM due`).Into(retried)
}

// Reaches finds whether an event is parked at the version or a later one.
func (r Repair) Reaches(version int64, found *bool) pg.Statement {
	return r.statement(`SELECT EXISTS (SELECT FROM inorder.parked WHERE `+ofAggregateSQL+` AND version >= $4::bigint)`, version).Into(found)
}

// skipsLeftOverSQL is whether the parked event with version $4 and id $5 is left over. The cursor must be in scope.
const skipsLeftOverSQL = `EXISTS (SELECT FROM inorder.parked WHERE ` + ofAggregateSQL + `
	AND version = $4::bigint AND id = $5::text AND ` + leftOverSQL + `)`

// Pass moves the cursor past a version. The cursor remembers the skipped events
// as if they were applied, so that a redelivery is a duplicate and the next
// event's previous_id can be checked. A missing one has the id that its parked successor
// names, and is taken to be no newer than that. An id that may be of an abandoned
// history is not remembered, or its successors there would be applied again. The last
// applied version is left uncompared, unless its successor was checked and had its turn.
//
// It does nothing if the event with the given id is left over: the version is still to come from the new history.
func (r Repair) Pass(version int64, id string) pg.Statement {
	return r.statement(`
		UPDATE inorder.consumer_cursors SET next_version = $4::bigint + 1,
			last_id = coalesce((SELECT min(CASE version WHEN $4::bigint THEN id ELSE previous_id END) FROM inorder.parked
				WHERE `+ofAggregateSQL+` AND cause <> 'conflict' AND version = (
					SELECT min(version) FROM inorder.parked WHERE `+ofAggregateSQL+` AND cause <> 'conflict'
					AND version BETWEEN $4::bigint AND $4::bigint + CASE WHEN abandoned_at > $6::timestamptz THEN 0 ELSE 1 END)
				HAVING count(*) = 1 AND bool_or(cause IN ('fork', 'gap') AND NOT adopted AND created_at <= abandoned_at) IS NOT TRUE), ''),
			latest_at = greatest(latest_at, (SELECT max(created_at) FROM inorder.parked WHERE `+ofAggregateSQL+` AND cause NOT IN ('fork', 'conflict')
				AND version <= (SELECT min(version) FROM inorder.parked WHERE `+ofAggregateSQL+` AND version >= $4::bigint))),
			uncompared = CASE WHEN last_id = '' OR EXISTS (SELECT FROM inorder.parked WHERE `+ofAggregateSQL+`
				AND version = next_version AND cause IN ('failed', 'unhandled')) THEN uncompared ELSE next_version - 1 END
		WHERE `+ofAggregateSQL+` AND next_version <= $4::bigint
			AND NOT `+skipsLeftOverSQL,
		version, id, time.Time{})
}

// LeaveSuccessorOver makes the parked successor of a left-over event one too, if it is as old.
// It would otherwise wait at a gap, and a skip of that gap would apply the rest of the lost history.
func (r Repair) LeaveSuccessorOver(version int64, id string) pg.Statement {
	return r.statement(`
		UPDATE inorder.parked p SET cause = 'fork', next_try = NULL, shelved = false
		WHERE `+ofAggregateSQL+` AND version = $4::bigint + 1 AND previous_id = $5::text AND cause = 'gap'
			AND EXISTS (SELECT FROM `+parkedCursorSQL+` AND next_version < p.version AND p.created_at < latest_at AND `+skipsLeftOverSQL+`)`, version, id)
}

// Discard deletes parked events through a version, and passes them to use: either
// the conflicts or the others, and only the one with the given id unless that is empty.
func (r Repair) Discard(through int64, conflicts bool, id string, use func(ListedEvent)) pg.Statement {
	return r.statement(`
		WITH gone AS (DELETE FROM inorder.parked WHERE `+ofAggregateSQL+` AND version <= $4::bigint
			AND (cause = 'conflict') = $5::boolean AND $6::text IN ('', id) RETURNING *)
		SELECT `+listedColumns+` FROM gone p ORDER BY version, id`, through, conflicts, id).Each(eachListed(use))
}

// FollowFork winds the cursor back to the first forked or conflicting version, if there is one, and sets from to it.
// The version before is left uncompared, since the new history may begin with events that were missed.
func (r Repair) FollowFork(from *int64) pg.Statement {
	return r.statement(`
		WITH fork AS (
			SELECT version, cause FROM inorder.parked WHERE ` + ofAggregateSQL + ` AND cause IN ('fork', 'conflict') AND NOT adopted
			ORDER BY version, id LIMIT 1
		), adopt AS (
			UPDATE inorder.parked SET adopted = true, cause = 'gap', next_try = NULL
			WHERE ` + ofAggregateSQL + ` AND version >= (SELECT version FROM fork) AND NOT shelved
			  AND (cause <> 'conflict' OR (SELECT cause FROM fork) = 'conflict')
		)
		UPDATE inorder.consumer_cursors
		SET next_version = least(next_version, (SELECT version FROM fork)), last_id = '', abandoned_at = latest_at,
			uncompared = nullif(least(next_version, (SELECT version FROM fork)) - 1, 0)
		WHERE ` + ofAggregateSQL + ` AND (SELECT version FROM fork) IS NOT NULL
		RETURNING next_version`).Into(from)
}
