package relay

import (
	"context"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/store"
)

const (
	// Failed events get a page of retries this often. That caps what an outage
	// costs the database; as soon as one succeeds, pages follow without a pause.
	retryEvery = 250 * time.Millisecond
	// With no trouble in sight, holds are still looked for: operators place them too.
	holdsEvery = time.Second
)

// term is a stretch of a relay's life in which it may trust its memory: one
// epoch of the database, and no shard lost. One goroutine does all its reads,
// and forgets an aggregate only once it is saved, so it never loads a stale cursor.
type term struct {
	*Relay
	db       *store.Store
	shards   []store.Shard
	source   source
	follower follower
	rebuilds []*store.Reconciliation
	saving   *saving

	// When each job is next due.
	renewAt, saveAt, saveAllAt, pollAt, retryAt time.Time
	// moreBehind means that the last look at the holds found work, so there may be more.
	moreBehind                    bool
	polledAt, lastEvent, warnedAt time.Time
	pace                          time.Duration
}

// pass does each job that is due, once.
func (t *term) pass(ctx context.Context) error {
	for _, job := range [...]func(context.Context) error{t.renew, t.saveIfDue, t.rebuild, t.adopt, t.read} {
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
		if len(w.streams) > 0 {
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
	if !t.pollAt.After(t.soonestPoll()) {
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

// read gives the source and the catch-up lane a page each, so that neither can starve the other.
func (t *term) read(ctx context.Context) error {
	if !ask(t, (*window).hasRoomForEvents) {
		return nil
	}
	if err := t.poll(ctx); err != nil {
		return err
	}
	return t.catchUp(ctx)
}

// catchUp reads by key for the aggregates that are owed events.
func (t *term) catchUp(ctx context.Context) error {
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
	if err := t.saveAll(ctx); err != nil {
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
