package relay

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/store"
)

const (
	// Finished aggregates are saved this often; busy ones and positions, more rarely.
	saveEvery    = 100 * time.Millisecond
	saveAllEvery = time.Second
	// Failed events get a page of retries this often. That caps what an outage
	// costs the database; as soon as one succeeds, pages follow without a pause.
	retryEvery = 250 * time.Millisecond
	// With no trouble in sight, holds are still looked for: operators place them too.
	holdsEvery = time.Second
)

// term is a stretch of a relay's life in which it may trust its memory: one
// epoch of the database, and no shard lost. One goroutine does all its reads
// and writes, so a cursor that it loads is never older than one that it saved.
type term struct {
	*Relay
	db       *store.Store
	shards   []store.Shard
	source   source
	follower follower
	rebuilds []*store.Reconciliation
	// unsaved is kept until a save succeeds.
	unsaved    *store.Changes
	unsavedLSN store.LSN

	// When each job is next due.
	renewAt, saveAt, saveAllAt, pollAt, retryAt time.Time
	// moreBehind means that the last look at the holds found work, so there may be more.
	moreBehind                    bool
	polledAt, lastEvent, warnedAt time.Time
}

// pass does each job that is due, once.
func (t *term) pass(ctx context.Context) error {
	for _, job := range [...]func(context.Context) error{t.renew, t.saveIfDue, t.rebuild, t.adopt, t.poll, t.catchUp} {
		if err := job(ctx); err != nil {
			return err
		}
	}
	return nil
}

// rest waits until another pass has something to do.
func (t *term) rest(ctx context.Context) {
	due := []time.Time{t.renewAt}
	t.courier.with(func(w *window) {
		if len(w.dirty)+w.inFlight > 0 {
			due = append(due, t.saveAt)
		}
		t.courier.awaitsRoom = !w.hasRoomForEvents()
		if w.hasRoomForStreams() && len(t.shards) > 0 {
			due = append(due, t.pollAt, t.retryAt)
		}
		if len(t.rebuilds) > 0 || w.hasRoomForEvents() && len(w.hungry) > 0 || w.hasRoomForStreams() && t.moreBehind {
			due = append(due, time.Time{})
		}
	})
	woken := t.woken
	if !t.pollAt.After(t.polledAt.Add(wokenPoll)) {
		woken = nil // It could not make the next poll any sooner.
	}
	select {
	case <-time.After(time.Until(earliest(due...))):
	case <-t.courier.answered:
	case <-woken:
		t.pollSoon()
	case <-ctx.Done():
	}
}

// ask returns the answer to a question about the window.
func ask[T any](t *term, question func(*window) T) (answer T) {
	t.courier.with(func(w *window) { answer = question(w) })
	return answer
}

func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

func isDue(at time.Time) bool { return !time.Now().Before(at) }

// catchUp reads by key for the aggregates that are owed events.
func (t *term) catchUp(ctx context.Context) error {
	if !ask(t, (*window).hasRoomForEvents) {
		return nil
	}
	ranges := ask(t, (*window).wanted)
	if len(ranges) == 0 {
		return nil
	}
	page, err := t.db.ReadRanges(ctx, ranges)
	if err != nil {
		return err
	}
	t.courier.with(func(w *window) { w.catchUp(ranges, page) })
	return nil
}

// adopt brings the holds that are due into the window.
func (t *term) adopt(ctx context.Context) error {
	if len(t.shards) == 0 || !ask(t, (*window).hasRoomForStreams) {
		return nil
	}
	healed := ask(t, func(w *window) bool { healed := w.healed; w.healed = false; return healed })
	retrying := healed || isDue(t.retryAt)
	if !retrying && !t.moreBehind {
		return nil
	}
	// Saving postpones the holds that are being worked off, so others get a turn.
	if err := t.save(ctx, true); err != nil {
		return err
	}
	states, err := t.db.DueHolds(ctx, t.shards, retrying, catchUpStreams)
	if err != nil {
		return err
	}
	t.moreBehind = ask(t, func(w *window) bool { return w.adopt(states) })
	if retrying {
		t.retryAt = time.Now().Add(holdsEvery)
		if len(states) > 0 {
			t.retrySoon()
		}
	}
	return nil
}

func (t *term) retrySoon() { t.retryAt = earliest(t.retryAt, time.Now().Add(retryEvery)) }

func (t *term) saveIfDue(ctx context.Context) error {
	if t.unsaved == nil && !isDue(t.saveAt) && ask(t, func(w *window) int { return w.dirtied }) < store.PageRows {
		return nil
	}
	return t.save(ctx, isDue(t.saveAllAt))
}

// save writes the cursors and holds that changed; with all, see [window.collect].
func (t *term) save(ctx context.Context, all bool) error {
	if err := t.saveUnsaved(ctx); err != nil {
		return err
	}
	var changes store.Changes
	t.courier.with(func(w *window) { changes, t.unsavedLSN = w.collect(all) })
	changes.Owner, t.unsaved = t.id, &changes
	t.saveAt = time.Now().Add(saveEvery)
	if all {
		t.saveAllAt = time.Now().Add(saveAllEvery)
	}
	t.noteFailures(changes.Raises)
	return t.saveUnsaved(ctx)
}

func (t *term) saveUnsaved(ctx context.Context) error {
	if t.unsaved != nil {
		if err := t.db.Save(ctx, *t.unsaved); err != nil {
			return err
		}
		t.unsaved = nil
		if stream := t.follower.stream; stream != nil {
			stream.Confirm(t.unsavedLSN)
		}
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
