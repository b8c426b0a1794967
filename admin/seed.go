package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/inorder/inorder/internal/store"
)

// ErrUnpublished means that seeding or erasing would lose an event that has not been published.
var ErrUnpublished = errors.New("it would lose an unpublished event")

// Seeding says which cursors to move.
type Seeding struct {
	// Query selects an aggregate type, an id, and the last version that the
	// aggregate used before it came to inorder. The next event is the one after.
	Query string
	// DryRun counts and checks, and changes nothing.
	DryRun bool
	// Note goes into the audit log.
	Note string
	// Progress, if set, is called after each batch.
	Progress func(Seeded)
}

// Seeded is the outcome of seeding.
type Seeded struct {
	// Aggregates counts those that the query selected, and Moved those whose cursor was behind.
	Aggregates int64 `json:"aggregates"`
	Moved      int64 `json:"moved"`
}

// maxVersion is the highest that append accepts.
const maxVersion = 1<<62 - 1

// Seed moves cursors up, in bulk, for aggregates whose numbering is already
// past 1. It never moves one down, so it can be run again after a failure.
//
// If a cursor would pass an unpublished event, Seed returns [ErrUnpublished].
// To be sure of that, each batch waits for open appends and holds up new ones
// for a moment; see [ErrProducerOpen]. An append whose snapshot is older than
// the batch fails to serialize, and can be retried.
func (a *Admin) Seed(ctx context.Context, s Seeding) (Seeded, error) {
	var result Seeded
	if err := a.checkSchema(ctx); err != nil {
		return result, err
	}
	var seeds []store.Versioned
	err := store.CompareWithCursors(ctx, a.db, s.Query, func(seed store.Versioned, next int64) error {
		switch {
		case seed.Type == "" || seed.ID == "":
			return errors.New("a row has an empty type or id")
		case seed.Version < 0 || seed.Version >= maxVersion:
			return fmt.Errorf("the version of %s/%.100q is %d; it must be from 0 and below 2^62-1", seed.Type, seed.ID, seed.Version)
		case seed.Version >= next:
			seeds = append(seeds, seed)
		}
		result.Aggregates++
		return nil
	})
	if err != nil {
		return Seeded{}, err
	}

	// Checking all first means that a wrong query moves nothing.
	var unpublished store.Versioned
	for batch := range slices.Chunk(seeds, batchRows) {
		if err := a.db.Run(ctx, store.CheckSeeds(batch, &unpublished)); err != nil || unpublished.Version > 0 {
			return result, cmp.Or(err, refuseToPass(unpublished))
		}
	}
	if s.DryRun || len(seeds) == 0 {
		result.Moved = int64(len(seeds))
		return result, nil
	}
	err = a.audited(ctx, a.entry("seed", count(int64(len(seeds)), "cursor"), s.Query, s.Note), func() error {
		for batch := range slices.Chunk(seeds, batchRows) {
			err := a.besideProducers(ctx, func(tx store.Tx) error { return tx.Run(ctx, store.Seed(batch, &unpublished)...) })
			if err != nil || unpublished.Version > 0 {
				return cmp.Or(err, refuseToPass(unpublished))
			}
			if result.Moved += int64(len(batch)); s.Progress != nil {
				s.Progress(result)
			}
		}
		return nil
	})
	return result, err
}

func refuseToPass(event store.Versioned) error {
	return fmt.Errorf("%w: version %d of %q; select the version before an aggregate's first event", ErrUnpublished, event.Version, event.Aggregate)
}
