package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/outbox"
)

// MaxGap is the most missing versions of one aggregate that can be skipped.
const MaxGap = 10_000

// ErrGapTooWide means that more than [MaxGap] versions are missing, which is the
// mark of numbering that began before inorder did. See [Admin.Seed].
var ErrGapTooWide = errors.New("the gap is too wide to fill with markers")

// CanSkip returns nil if [Admin.Skip] accepts the hold, and otherwise says why not.
func (h Hold) CanSkip() error {
	switch {
	case h.Reason != cursor.DeadLetter && h.Reason != cursor.Gap:
		return fmt.Errorf("%q is held as %s; only a dead letter or a gap can be skipped", h.Aggregate(), h.Reason)
	case h.Missing > MaxGap:
		return fmt.Errorf("%w: %q lacks %d versions, and the limit is %d; move its cursor with `inorder seed`",
			ErrGapTooWide, h.Aggregate(), h.Missing, MaxGap)
	}
	return nil
}

// The hold is locked and judged again, since a retry may have come between.
const skipDeadLetterSQL = `
	UPDATE inorder.events t SET skipped = true
	WHERE hash = inorder.aggregate_hash($1::text, $2::text) AND aggregate_type = $1::text AND aggregate_id = $2::text
	  AND version BETWEEN $3::bigint AND $4::bigint AND version = ` + nextSQL + ` AND NOT skipped
	  AND EXISTS (SELECT FROM inorder.holds WHERE aggregate_type = $1::text AND aggregate_id = $2::text
	              AND version = $3::bigint AND reason = 'dead_letter' FOR UPDATE)
	RETURNING version`

// The unique key settles the race with a late producer: either its event is
// published, or its append fails.
const skipGapSQL = `
	INSERT INTO inorder.events (hash, shard, size, aggregate_type, aggregate_id, version, id, event_type, payload, skipped)
	SELECT hash, inorder.shard_of(hash), 0, aggregate_type, aggregate_id, version, gen_random_uuid()::text, '` + outbox.Skipped + `', '', true
	FROM (SELECT $1::text AS aggregate_type, $2::text AS aggregate_id, inorder.aggregate_hash($1::text, $2::text) AS hash) t,
	LATERAL generate_series(greatest($3::bigint, ` + nextSQL + `), $4::bigint) version
	ON CONFLICT DO NOTHING
	RETURNING version`

// skipSQL writes the audit entry in the same statement as the skip, which takes $1 to $4.
const skipSQL = `
	WITH skipped AS (%s), audited AS (
		INSERT INTO inorder.audit (actor, action, note, subject, detail)
		SELECT $5::text, $6::text, $7::text, $1::text || '/' || $2::text, concat('versions ', min(version), ' to ', max(version))
		FROM skipped HAVING count(*) > 0)
	SELECT count(*) FROM skipped`

// Skip gives up on a dead letter, or on the missing versions of a gap, as
// [Admin.Holds] listed it. The relay publishes a marker for each version and
// goes on. Skip returns the number of versions skipped, which leaves out any
// that has been committed, retried or published since the listing.
//
// Listing is the dry run. The note goes into the audit log.
func (a *Admin) Skip(ctx context.Context, hold Hold, note string) (versions int64, err error) {
	if err := hold.CanSkip(); err != nil {
		return 0, err
	}
	sql, through := skipDeadLetterSQL, hold.Version
	if hold.Reason == cursor.Gap {
		sql, through = skipGapSQL, hold.Version+hold.Missing-1
	}
	skip := pg.Exec(fmt.Sprintf(skipSQL, sql), hold.AggregateType, hold.AggregateID, hold.Version, through,
		a.actor, "skip "+string(hold.Reason), note)
	if err := a.runBesideProducers(ctx, skip.Into(&versions), wake(hold.Aggregate())); err != nil {
		return 0, fmt.Errorf("skip version %d of %q: %w", hold.Version, hold.Aggregate(), err)
	}
	return versions, nil
}
