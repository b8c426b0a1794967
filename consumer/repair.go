package consumer

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

func (o Operator) audit(action, subject, format string, args ...any) pg.Statement {
	return store.Audit(store.AuditEntry{Actor: o.Actor, Note: o.Note, Action: action, Subject: subject, Detail: fmt.Sprintf(format, args...)})
}

// Retry ends the back-off of a consumer's failed events, and returns how many
// there were. The zero aggregate stands for all.
func (o Operator) Retry(ctx context.Context, consumer string, a outbox.Aggregate) (retried int64, err error) {
	subject := a.String()
	if a == (outbox.Aggregate{}) {
		subject = "every aggregate"
	}
	err = o.inTx(ctx, func(tx store.Tx) error {
		if err := tx.Run(ctx, store.Repair{Consumer: consumer, Aggregate: a}.Retry(&retried)); err != nil || retried == 0 {
			return err
		}
		return tx.Run(ctx, o.audit("retry parked", subject, "consumer %s, events: %d", consumer, retried))
	})
	return retried, err
}

// Skip gives up on an aggregate's versions up to and including through, parked
// or missing, and lets later ones go. It returns the parked events that it
// discards; the database keeps no copy. If the first parked event is a conflict,
// it discards only conflicts, which are no part of the history that it follows.
//
// It returns [ErrNotFound] unless an event is parked at that version or a later
// one, so that a mistyped number cannot skip the future.
func (o Operator) Skip(ctx context.Context, consumer string, a outbox.Aggregate, through int64) ([]Parked, error) {
	return o.skip(ctx, consumer, a, through, nil)
}

// SkipListed gives up on what blocks an aggregate, given its first event as
// [Operator.Parked] listed it; see [Parked.SkipsThrough]. If the aggregate is no
// longer stuck in that way, as when missing events have arrived while somebody
// was deciding, it returns [ErrChanged]. A fork that is older than what was applied
// is left over of a lost history: it is discarded, and its version is still awaited.
func (o Operator) SkipListed(ctx context.Context, first Parked) ([]Parked, error) {
	return o.skip(ctx, first.Consumer, first.Event.Aggregate, first.SkipsThrough(), &first)
}

// isStill reports whether an aggregate is stuck as it was listed. A cursor that had passed the event may move on.
func (p Parked) isStill(now Parked) bool {
	return now.Event.Version == p.Event.Version && now.Event.ID == p.Event.ID && now.Cause == p.Cause &&
		(now.Expected == p.Expected || p.Event.Version < min(p.Expected, now.Expected))
}

func (o Operator) skip(ctx context.Context, consumer string, a outbox.Aggregate, through int64, listed *Parked) (discarded []Parked, err error) {
	if through < 1 {
		return nil, fmt.Errorf("cannot skip through version %d: versions start at 1", through)
	}
	repair := store.Repair{Consumer: consumer, Aggregate: a}
	err = o.inTx(ctx, func(tx store.Tx) error {
		var (
			found bool
			first Parked
			only  string
		)
		err := tx.Run(ctx, repair.Lock(), repair.Reaches(through, &found),
			store.ParkedPage(consumer, a, "", store.ListedEvent{}, 1, func(p store.ListedEvent) { first = Parked(p) }))
		switch {
		case err != nil:
			return err
		case listed != nil && !listed.isStill(first):
			return fmt.Errorf("%s: %w", a, ErrChanged)
		case listed != nil:
			only = listed.Event.ID // Another may be stored meanwhile, without the cursor's lock.
		case !found:
			return fmt.Errorf("%w: %s has parked nothing of %s at version %d or later", ErrNotFound, consumer, a, through)
		}
		conflict, from := first.Cause == cursor.CauseConflict, first.Event.Version
		if !conflict {
			from = min(from, first.Expected)
			if err := tx.Run(ctx, repair.LeaveSuccessorOver(through, only), repair.Pass(through, only)); err != nil {
				return err
			}
		}
		return tx.Run(ctx, repair.Discard(through, conflict, only, func(p store.ListedEvent) { discarded = append(discarded, Parked(p)) }),
			repair.Wake(), o.audit("skip parked", a.String(), "consumer %s, %s, versions %d to %d", consumer, first.Cause, from, through))
	})
	if err != nil {
		return nil, err
	}
	return discarded, nil
}

// ResolveFork makes a consumer follow an aggregate's new history. It winds the
// cursor back to the first forked version, which it returns, so that the parked
// events are applied in order on top of what the old history did. It discards
// nothing, and undoes nothing. A conflict is resolved in the same way, for a
// producer that has been replaced by another.
//
// It returns [ErrNotFound] if there is no fork, or only what an earlier call left
// over of the old history.
func (o Operator) ResolveFork(ctx context.Context, consumer string, a outbox.Aggregate) (from int64, err error) {
	repair := store.Repair{Consumer: consumer, Aggregate: a}
	err = o.inTx(ctx, func(tx store.Tx) error {
		if err := tx.Run(ctx, repair.Lock(), repair.FollowFork(&from)); err != nil {
			return err
		}
		if from == 0 {
			return fmt.Errorf("%w: %s has no unresolved fork of %s; skip what is left of a resolved one", ErrNotFound, consumer, a)
		}
		return tx.Run(ctx, repair.Wake(), o.audit("resolve fork", a.String(), "consumer %s, from version %d", consumer, from))
	})
	return from, err
}

// Discard deletes a set-aside record and returns it.
func (o Operator) Discard(ctx context.Context, id int64) (gone SetAside, err error) {
	err = o.inTx(ctx, func(tx store.Tx) error {
		if err := tx.Run(ctx, store.DiscardRecord(id, func(r store.ListedRecord) { gone = SetAside(r) })); err != nil {
			return err
		}
		if gone.Message == nil {
			return fmt.Errorf("%w: no set-aside record has id %d", ErrNotFound, id)
		}
		return tx.Run(ctx, o.audit("discard", fmt.Sprint("record ", id), "consumer %s, topic %s", gone.Consumer, gone.Topic))
	})
	return gone, err
}
