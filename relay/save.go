package relay

import (
	"context"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
)

// Finished aggregates are saved this often; busy ones and positions, more rarely.
const (
	saveEvery    = 100 * time.Millisecond
	saveAllEvery = time.Second
)

// saving is a collection on its way to the database, while reading goes on.
// There is one at a time, and it is kept until it has got there.
type saving struct {
	collection
	outcome chan error
}

func (t *term) saveIfDue(ctx context.Context) error {
	if !isDue(t.saveAt) && ask(t, func(w *window) int { return w.dirtied }) < store.PageRows {
		return nil
	}
	return t.startSave(ctx, isDue(t.saveAllAt))
}

// saveAll returns once the database knows all that the window does.
func (t *term) saveAll(ctx context.Context) error {
	if err := t.startSave(ctx, true); err != nil {
		return err
	}
	return t.finishSave(ctx)
}

// startSave starts to write the cursors and holds that changed; for all, see [window.collect].
func (t *term) startSave(ctx context.Context, all bool) error {
	if err := t.finishSave(ctx); err != nil {
		return err
	}
	t.saving = &saving{collection: ask(t, func(w *window) collection { return w.collect(all) }), outcome: make(chan error, 1)}
	t.saving.Owner = t.id
	t.saveAt = time.Now().Add(saveEvery)
	if all {
		t.saveAllAt = time.Now().Add(saveAllEvery)
	}
	t.noteFailures(t.saving.Raises)
	go func(s *saving) { s.outcome <- t.db.Save(ctx, s.Changes) }(t.saving)
	return nil
}

// finishSave waits for the save under way, and tries it again if it has failed.
func (t *term) finishSave(ctx context.Context) error {
	s := t.saving
	if s == nil {
		return nil
	}
	if err := <-s.outcome; err != nil {
		if err := t.db.Save(ctx, s.Changes); err != nil {
			s.outcome <- err // for the next call
			return err
		}
	}
	t.saving = nil
	t.courier.with(func(w *window) { w.forget(s.finished) })
	if stream := t.follower.stream; stream != nil {
		stream.Confirm(s.settled)
	}
	return nil
}

// warnEvery keeps an outage from flooding the log.
const warnEvery = 5 * time.Second

// noteFailures schedules their retries, and logs each dead letter and a sample of the rest.
func (t *term) noteFailures(raises []store.Raise) {
	for _, raise := range raises {
		attrs := func() []any {
			return []any{"aggregate", raise.Aggregate.String(), "version", raise.Version, "error", raise.Hold.LastError}
		}
		switch raise.Hold.Reason {
		case cursor.DeadLetter:
			t.config.Logger.Error("dead letter: its aggregate is held until an operator retries or skips it", attrs()...)
		case cursor.Refused, cursor.Unavailable:
			t.retrySoon()
			if time.Since(t.warnedAt) > warnEvery {
				t.warnedAt = time.Now()
				t.config.Logger.Warn("could not publish; will retry", attrs()...)
			}
		case cursor.Behind, cursor.Gap:
		}
	}
}
