package relay

import (
	"context"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// While events keep coming, looks are this far apart.
const (
	fastestPace = time.Millisecond
	slowestPace = 5 * time.Millisecond
)

// paceAfter lets all replicas together make about one look at a time. So events wait
// little when the database has time to spare, and come in batches when it has not.
func paceAfter(look time.Duration, shards int) time.Duration {
	return min(max(look*store.Shards/time.Duration(max(shards, 1)), fastestPace), slowestPace)
}

// poll offers the window the next page of new events, and decides when to look again.
func (t *term) poll(ctx context.Context) error {
	if !isDue(t.pollAt) || !ask(t, (*window).hasRoomForStreams) {
		return nil
	}
	started := time.Now()
	var found, notVisibleYet, behind bool
	if t.streaming() {
		var err error
		if found, notVisibleYet, err = t.follow(ctx); err != nil {
			return err
		}
	}
	if !t.follower.leads {
		r := t.source.read(ctx, t.db)
		if r.err != nil {
			return r.err
		}
		if err := t.admit(ctx, r.rows, func() progress { t.source = r.after; return progress{positions: r.moved} }); err != nil {
			return err
		}
		found, behind = found || len(r.rows) > 0, r.after.next != nil
	}

	if found {
		t.lastEvent, t.pace = started, paceAfter(time.Since(started), len(t.shards))
	} else {
		t.pace = min(2*max(t.pace, fastestPace), slowestPace)
	}
	// The longer nothing has come, the less likely that something is about to.
	pause := min(max(started.Sub(t.lastEvent)/10, t.pace), t.config.IdlePoll)
	switch {
	case behind:
		pause = 0
	case t.follower.leads && !notVisibleYet:
		pause = renewEvery // The stream wakes us; this only moves the positions.
	}
	t.polledAt, t.pollAt = started, started.Add(pause)
	return nil
}

// pollSoon answers a wake-up. More commits may follow that send none of their own.
func (t *term) pollSoon() {
	t.pollAt, t.lastEvent = earliest(t.pollAt, t.soonestPoll()), time.Now()
}

// soonestPoll keeps a stream of wake-ups from breaking the batches up.
func (t *term) soonestPoll() time.Time { return t.polledAt.Add(t.pace / 2) }

// admit offers rows to the window. It calls move, which takes their source past
// them, only once nothing can fail.
func (t *term) admit(ctx context.Context, rows []*store.Row, move func() progress) error {
	states, err := t.db.States(ctx, ask(t, func(w *window) []outbox.Aggregate { return w.strangers(rows) }))
	if err != nil {
		return err
	}
	passed := move()
	t.courier.with(func(w *window) { w.admit(rows, states, passed) })
	return nil
}
