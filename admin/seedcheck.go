package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/outbox"
)

// No lock stops a transaction that took its snapshot before the seeding, and
// appends after it, from going by the old cursor. So seeding looks back.

const oldSnapshotsSQL = `
	SELECT count(*) FROM pg_stat_activity
	WHERE datname = current_database() AND pid <> pg_backend_pid() AND age(backend_xmin) >= age($1::text::xid)`

// outwaitSnapshots waits a little for the snapshots that exist now, and returns how many remain.
func (a *Admin) outwaitSnapshots(ctx context.Context) (remaining int, err error) {
	var now string
	if err := a.db.Run(ctx, pg.Exec(`SELECT pg_current_xact_id()::xid::text`).Into(&now)); err != nil {
		return 0, err
	}
	for deadline := time.Now().Add(producerPatience); ; retry.Sleep(ctx, 50*time.Millisecond) {
		err := a.db.Run(ctx, pg.Exec(oldSnapshotsSQL, now).Into(&remaining))
		if err != nil || remaining == 0 || time.Now().After(deadline) {
			return remaining, err
		}
	}
}

const passedSQL = `
	SELECT type, id, e.version FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[]) t(type, id, first, next),
	LATERAL (SELECT version FROM inorder.events
	         WHERE hash = inorder.aggregate_hash(t.type, t.id) AND aggregate_type = t.type AND aggregate_id = t.id
	           AND version >= t.first AND version < t.next LIMIT 1) e
	LIMIT 1`

// findPassed reports an event among the versions that the seeds passed.
func (a *Admin) findPassed(ctx context.Context, seeds []seed) error {
	for batch := range slices.Chunk(seeds, batchRows) {
		var e outbox.Event
		err := a.db.Run(ctx, pg.Exec(passedSQL,
			column(batch, func(s seed) string { return s.Type }), column(batch, func(s seed) string { return s.ID }),
			column(batch, func(s seed) int64 { return s.from }), column(batch, func(s seed) int64 { return s.to }),
		).Into(&e.Aggregate.Type, &e.Aggregate.ID, &e.Version))
		if err != nil {
			return err
		}
		if e.Version > 0 {
			return fmt.Errorf("%w: version %d of %q was appended meanwhile, under its new cursor; find all such with `%s`",
				ErrUnpublished, e.Version, e.Aggregate, a.command("reconcile", "--kafka"))
		}
	}
	return nil
}
