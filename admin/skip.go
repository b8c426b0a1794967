package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
)

// MaxGap is the most missing versions of one aggregate that can be skipped.
const MaxGap = 10_000

var (
	// ErrGapTooWide means that more than [MaxGap] versions are missing, which is the
	// mark of numbering that began before inorder did. See [Admin.Seed].
	ErrGapTooWide = errors.New("the gap is too wide to fill with markers")
	// ErrChanged means that what was listed is no longer so, and that nothing was done. List again.
	ErrChanged = consumer.ErrChanged
)

// CanSkip returns nil if [Admin.Skip] accepts the hold, and otherwise says why not.
func (h Hold) CanSkip() error {
	switch {
	case h.Reason != cursor.DeadLetter && h.Reason != cursor.Gap:
		return fmt.Errorf("%q is held as %s; only a dead letter or a gap can be skipped", h.Aggregate(), h.Reason)
	case h.Missing > MaxGap:
		return fmt.Errorf("%w: %q lacks %d versions, and the limit is %d; `inorder inspect` gives the command that seeds it",
			ErrGapTooWide, h.Aggregate(), h.Missing, MaxGap)
	}
	return nil
}

// Skip gives up on a dead letter, or on the missing versions of a gap, as
// [Admin.Holds] listed it, and returns the number of versions. The relay
// publishes a marker for each and goes on. If any of them has been committed,
// retried or published since the listing, Skip returns [ErrChanged].
//
// Listing is the dry run. The note goes into the audit log.
func (a *Admin) Skip(ctx context.Context, hold Hold, note string) (versions int64, err error) {
	if err := hold.CanSkip(); err != nil {
		return 0, err
	}
	aggregate, through := hold.Aggregate(), hold.Version
	skip := store.SkipDeadLetter(aggregate, hold.Version, &versions)
	if hold.Reason == cursor.Gap {
		through += hold.Missing - 1
		skip = store.SkipGap(aggregate, hold.Version, through, &versions)
	}
	err = a.besideProducers(ctx, func(tx store.Tx) error {
		if err := tx.Run(ctx, skip); err != nil {
			return err
		}
		if versions == 0 || versions != through-hold.Version+1 {
			return ErrChanged
		}
		detail := fmt.Sprintf("versions %d to %d", hold.Version, through)
		return tx.Run(ctx, store.RestartHolds(aggregate), store.Audit(a.entry("skip "+string(hold.Reason), aggregate.String(), detail, note)))
	})
	if err != nil {
		return 0, fmt.Errorf("skip version %d of %q: %w", hold.Version, aggregate, err)
	}
	return versions, nil
}
