package relay

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

const (
	// busyPoll is the pause between looks while events keep coming.
	busyPoll = 5 * time.Millisecond
	// wokenPoll is the least pause, so that a stream of wake-ups still yields batches.
	wokenPoll = 2 * time.Millisecond
)

// poll offers the window the next page of new events, and decides when to look again.
func (t *term) poll(ctx context.Context) error {
	if !isDue(t.pollAt) || !ask(t, (*window).hasRoomForStreams) {
		return nil
	}
	started := time.Now()
	var found, notVisibleYet, full bool
	if t.streaming() {
		var err error
		if found, notVisibleYet, err = t.follow(ctx); err != nil {
			return err
		}
	}
	if !t.follower.leads {
		page, err := t.source.read(ctx, t.db)
		if err != nil {
			return err
		}
		if err := t.admit(ctx, page.Rows, func() progress { return progress{positions: t.source.advance(page)} }); err != nil {
			return err
		}
		found, full = found || len(page.Rows) > 0, page.Full
	}

	if found {
		t.lastEvent = started
	}
	// The longer nothing has come, the less likely that something is about to.
	pause := min(max(started.Sub(t.lastEvent)/10, busyPoll), t.config.IdlePoll)
	switch {
	case full:
		pause = 0
	case t.follower.leads && !notVisibleYet:
		pause = renewEvery // The stream wakes us; this only moves the positions.
	}
	t.polledAt, t.pollAt = started, started.Add(pause)
	return nil
}

// pollSoon answers a wake-up. More commits may follow that send none of their own.
func (t *term) pollSoon() {
	t.pollAt, t.lastEvent = earliest(t.pollAt, t.polledAt.Add(wokenPoll)), time.Now()
}

// admit offers rows to the window. It calls pass, which moves their source past
// them, only once nothing can fail.
func (t *term) admit(ctx context.Context, rows []*store.Row, pass func() progress) error {
	states, err := t.db.States(ctx, ask(t, func(w *window) []outbox.Aggregate { return w.strangers(rows) }))
	if err != nil {
		return err
	}
	passed := pass()
	t.courier.with(func(w *window) { w.admit(rows, states, passed) })
	return nil
}
