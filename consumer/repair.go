package consumer

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// lockCursor waits for any handler of the aggregate. Later statements of the
// transaction see what it left.
func lockCursor(consumer string, a outbox.Aggregate) pg.Statement {
	return pg.Exec(`SELECT FROM inorder.consumer_cursors WHERE `+inStream+` FOR UPDATE`, consumer, a.Type, a.ID)
}

// wakeNext makes the events at an aggregate's cursor due at once.
func wakeNext(consumer string, a outbox.Aggregate) pg.Statement {
	return pg.Exec(`
		SELECT inorder.move_consumer(consumer, aggregate_type, aggregate_id, next_version, next_version, last_id, latest_at, '{}', '{}', '0')
		FROM inorder.consumer_cursors WHERE `+inStream, consumer, a.Type, a.ID)
}

// Retry ends the back-off of a consumer's failed events, and returns how many
// there were. The zero aggregate stands for all.
func (o Operator) Retry(ctx context.Context, consumer string, a outbox.Aggregate) (int64, error) {
	where := inStream
	if a == (outbox.Aggregate{}) {
		where = `consumer = $1::text AND $2::text = $3::text`
	}
	// A locked row is being tried already.
	sql := `
		WITH due AS (
			UPDATE inorder.parked SET next_try = now() WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM inorder.parked WHERE ` + where + ` AND cause = 'failed' FOR UPDATE SKIP LOCKED))
			RETURNING 1)
		SELECT count(*) FROM due`
	var retried int64
	err := o.run(ctx, pg.Exec(sql, consumer, a.Type, a.ID).Into(&retried))
	return retried, err
}

// Skip gives up on an aggregate's versions up to and including through, parked
// or missing, and lets later ones go. It returns the parked events that it
// discards; the database keeps no copy.
//
// It returns [ErrNotFound] unless an event is parked at that version or a later
// one, so that a mistyped number cannot skip the future.
func (o Operator) Skip(ctx context.Context, consumer string, a outbox.Aggregate, through int64) ([]Parked, error) {
	if through < 1 {
		return nil, fmt.Errorf("cannot skip through version %d: versions start at 1", through)
	}
	const reached = `EXISTS (SELECT FROM inorder.parked WHERE ` + inStream + ` AND version >= $4::bigint)`
	const skipped = `inorder.parked p WHERE ` + inStream + ` AND version <= $4::bigint`
	// The cursor remembers the skipped events as if they were applied, so that a
	// redelivery is a duplicate and the next event's previous_id can be checked.
	// Missing ones are taken to be no newer than the first parked event after them.
	const move = `
		UPDATE inorder.consumer_cursors SET next_version = $4::bigint + 1,
			last_id = coalesce((SELECT min(id) FROM ` + skipped + ` AND version = $4::bigint HAVING count(*) = 1), ''),
			latest_at = greatest(latest_at, (SELECT max(created_at) FROM inorder.parked WHERE ` + inStream + ` AND cause <> 'fork'
				AND version <= (SELECT min(version) FROM inorder.parked WHERE ` + inStream + ` AND version >= $4::bigint)))
		WHERE ` + inStream + ` AND next_version <= $4::bigint AND ` + reached
	const discard = `
		WITH gone AS (DELETE FROM ` + skipped + ` AND ` + reached + ` RETURNING *)
		SELECT ` + parkedColumns + ` FROM gone p ORDER BY version, id`

	args := []any{consumer, a.Type, a.ID, through}
	var found bool
	var discarded []Parked
	err := o.run(ctx, lockCursor(consumer, a),
		pg.Exec(`SELECT `+reached, args...).Into(&found),
		pg.Exec(move, args...),
		pg.Exec(discard, args...).Each(collectParked(&discarded)),
		wakeNext(consumer, a))
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, fmt.Errorf("%w: %s has parked nothing of %s at version %d or later", ErrNotFound, consumer, a, through)
	}
	return discarded, nil
}

// ResolveFork makes a consumer follow an aggregate's new history. It winds the
// cursor back to the first forked version, which it returns, so that the parked
// events are applied in order on top of what the old history did. It discards
// nothing, and undoes nothing.
//
// It returns [ErrNotFound] if there is no fork, or only what an earlier call left
// over of the old history.
func (o Operator) ResolveFork(ctx context.Context, consumer string, a outbox.Aggregate) (from int64, err error) {
	const sql = `
		WITH fork AS (
			SELECT min(version) AS version FROM inorder.parked WHERE ` + inStream + ` AND cause = 'fork' AND NOT adopted
		), adopt AS (
			UPDATE inorder.parked SET adopted = true, cause = 'gap', next_try = NULL
			WHERE ` + inStream + ` AND version >= (SELECT version FROM fork) AND NOT shelved
		)
		UPDATE inorder.consumer_cursors
		SET next_version = least(next_version, (SELECT version FROM fork)), last_id = '', abandoned_at = latest_at
		WHERE ` + inStream + ` AND (SELECT version FROM fork) IS NOT NULL
		RETURNING next_version`
	err = o.run(ctx, lockCursor(consumer, a), pg.Exec(sql, consumer, a.Type, a.ID).Into(&from), wakeNext(consumer, a))
	if err == nil && from == 0 {
		err = fmt.Errorf("%w: %s has no unresolved fork of %s; skip what is left of a resolved one", ErrNotFound, consumer, a)
	}
	return from, err
}

// Discard deletes a set-aside record and returns it.
func (o Operator) Discard(ctx context.Context, id int64) (SetAside, error) {
	const sql = `DELETE FROM inorder.set_aside WHERE id = $1::bigint RETURNING ` + setAsideColumns
	var gone []SetAside
	if err := o.run(ctx, pg.Exec(sql, id).Each(collectSetAside(&gone))); err != nil {
		return SetAside{}, err
	}
	if len(gone) == 0 {
		return SetAside{}, fmt.Errorf("%w: no set-aside record has id %d", ErrNotFound, id)
	}
	return gone[0], nil
}
