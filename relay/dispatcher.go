package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/inorder/inorder/cursor"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/retry"
	"github.com/inorder/inorder/internal/wake"
	"github.com/inorder/inorder/outbox"
	"github.com/inorder/inorder/publish"
)

const (
	// The back-off of an aggregate whose event failed.
	firstRetry, longestRetry = 100 * time.Millisecond, 10 * time.Second
	// lateAfter is when an unanswered event is reported to [cursor.Window.Late].
	lateAfter = 250 * time.Millisecond
	// maxOverdue is how many copies of an event may hang in the sender. Without a
	// limit, one aggregate's retries would use up MaxInFlight.
	maxOverdue = 2
	// maxHeldBytes bounds the payloads that the sender holds.
	maxHeldBytes = 8 * cursor.PageBytes
	// See [dispatcher.gather]. One wave in mergeEvery waits longer.
	slowRoundTrip, gatherTime, longestMerge = 4 * time.Millisecond, time.Millisecond, 50 * time.Millisecond
	mergeEvery                              = 32
	// stallMemory is how long a replica counts as stalled after it last tried to
	// send. Then it takes shards again, to see whether the broker is back.
	stallMemory = 30 * time.Second
)

var (
	errNoAnswer = errors.New("no answer from the broker in time")
	// errWithdrawn ends the sends of a session that is over. It is no event's failure.
	errWithdrawn = errors.New("the relay has stopped, or handed the event over")
)

// dispatcher takes events from the window to the broker, in waves: many
// aggregates in flight, one event of each. Its lock guards the window.
type dispatcher struct {
	config Config
	sender publish.Sender
	policy *policy
	// throttledUntil is [publish.Throttled]'s, or always zero.
	throttledUntil func() time.Time
	// ready tells the dispatcher to look for events to send. answered tells the
	// session that the window wants something of the database.
	ready, answered chan struct{}

	mu     sync.Mutex
	window *cursor.Window
	// running ends when the relay is told to stop, and sending when the window is given up.
	running, sending context.Context //nolint:containedctx // Waves begin and end on other goroutines than Run's.
	withdraw         context.CancelCauseFunc
	// paused means that no more is sent from this window.
	paused bool
	// awaited counts this window's events that the sender has not answered for.
	awaited int
	// awaitsRoom means that the session has stopped reading until answers come.
	awaitsRoom bool
	// What the sender still holds, even past the timeout, so that one that hangs
	// cannot pile up memory.
	records, bytes int
	overdue        map[outbox.Aggregate]int
	// roundTrip is how long the latest wave took to get its first answer.
	roundTrip time.Duration
	// unansweredSince is the first try since the broker last answered for itself.
	unansweredSince, lastTry time.Time
	lastFailure              error
}

func newDispatcher(config Config, sender publish.Sender, policy *policy) *dispatcher {
	return &dispatcher{
		config: config, sender: sender, policy: policy, throttledUntil: func() time.Time { return time.Time{} },
		ready: make(chan struct{}, 1), answered: make(chan struct{}, 1),
		window: &cursor.Window{}, withdraw: func(error) {}, overdue: map[outbox.Aggregate]int{},
	}
}

// reset starts over with an empty window. Sends outlive ctx, so that what is in
// flight at a stop can be answered without duplicates.
func (d *dispatcher) reset(ctx context.Context) {
	d.giveUp()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.running, d.paused, d.awaited = ctx, false, 0
	d.sending, d.withdraw = context.WithCancelCause(context.WithoutCancel(ctx))
	d.window = &cursor.Window{
		MaxAttempts: d.config.MaxAttempts, EnoughSending: d.config.MaxInFlight / 4,
		Backoff: func(failures int) time.Duration { return retry.Delay(failures, firstRetry, longestRetry) },
	}
}

// giveUp withdraws what the sender has not written yet. The shards' next owner sends it.
func (d *dispatcher) giveUp() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.paused = true
	d.withdraw(errWithdrawn)
}

// with runs f on the window, and then sends what f made ready.
func (d *dispatcher) with(f func(w *cursor.Window)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f(d.window)
	if d.window.Load().Ready > 0 {
		wake.Signal(d.ready)
	}
}

func (d *dispatcher) load() cursor.Load {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.window.Load()
}

// loadBeforeWaiting is load. If there is no room, answered is signalled once there is.
func (d *dispatcher) loadBeforeWaiting() cursor.Load {
	d.mu.Lock()
	defer d.mu.Unlock()
	load := d.window.Load()
	d.awaitsRoom = !load.RoomForEvents
	return load
}

// pause stops sending until the next reset, and waits for the answers that are outstanding.
func (d *dispatcher) pause(ctx context.Context) {
	for ctx.Err() == nil {
		d.mu.Lock()
		d.paused = true
		awaited := d.awaited
		d.mu.Unlock()
		if awaited == 0 {
			return
		}
		select {
		case <-d.answered:
		case <-ctx.Done():
		}
	}
}

// timeLeft is how much longer to wait for an answer to what was sent at a time.
// A broker that throttles will answer, and to give up would only write the events twice.
func (d *dispatcher) timeLeft(sent time.Time) time.Duration {
	return max(time.Until(sent), time.Until(d.throttledUntil())) + d.config.AckTimeout
}

// throttled bridges the moments between one pause and the next.
func (d *dispatcher) throttled() bool { return time.Since(d.throttledUntil()) < 2*time.Second }

// stall returns an error if the broker has long answered none of our tries.
func (d *dispatcher) stall() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if load := d.window.Load(); load.Ready+load.InFlight > 0 {
		d.lastTry = time.Now()
	} else if time.Since(d.lastTry) > stallMemory {
		d.unansweredSince = time.Time{}
	}
	if d.unansweredSince.IsZero() || d.timeLeft(d.unansweredSince) > 0 {
		return nil
	}
	return fmt.Errorf("the broker has confirmed nothing for %v: %w",
		time.Since(d.unansweredSince).Round(time.Second), cmp.Or(d.lastFailure, errNoAnswer))
}

func (d *dispatcher) run(ctx context.Context) {
	for turn := 1; ; turn++ {
		select {
		case <-ctx.Done():
			return
		case <-d.ready:
		}
		d.gather(turn%mergeEvery == 0)
		if waveCtx, w, records := d.nextWave(); len(records) > 0 {
			d.sender.Send(waveCtx, records, w.report)
		}
	}
}

// gather lets a slow broker's answers arrive, so that their successors leave together. A broker has one
// request out at a time: two groups of aggregates that take turns get half the rate of one. Usually
// this waits for the rest of one answer. To merge groups that have come apart, it waits for the next.
func (d *dispatcher) gather(merge bool) {
	for began := time.Now(); ; time.Sleep(gatherTime) {
		d.mu.Lock()
		awaited, roundTrip := d.awaited, d.roundTrip
		d.mu.Unlock()
		limit := gatherTime
		if merge {
			limit = min(roundTrip, longestMerge)
		}
		if awaited == 0 || roundTrip < slowRoundTrip || time.Since(began) >= limit {
			return
		}
	}
}

// wave is the events of one call to the sender. The dispatcher's lock guards it.
type wave struct {
	*dispatcher
	// from is the window that the events came from, which may have been given up since.
	from       *cursor.Window
	flights    []flight
	unreported int
	sent       time.Time
	finish     func()
}

type flight struct {
	cursor.Flight
	// answered means that the sender has reported it, or its time has run out.
	answered bool
}

func (d *dispatcher) nextWave() (context.Context, *wave, []publish.Record) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ready := d.window.Load().Ready
	if d.paused || ready == 0 {
		return nil, nil, nil
	}
	d.lastTry = time.Now()
	if d.unansweredSince.IsZero() {
		d.unansweredSince = d.lastTry
	}
	size := min(ready, d.config.MaxInFlight-d.records)
	w := &wave{dispatcher: d, from: d.window, flights: make([]flight, 0, size)}
	records := make([]publish.Record, 0, size)
	policy, forbidden := d.policy.inForce.Load(), d.policy.forbidsSending()
	for len(records) < size && d.bytes < maxHeldBytes {
		f, ok := d.window.Next()
		if !ok {
			break
		}
		switch {
		case forbidden != nil:
			d.fail(f, forbidden)
		case d.overdue[f.Event.Aggregate] >= maxOverdue:
			d.fail(f, errNoAnswer)
		default:
			f.Event.Outbox = policy.Outbox
			w.flights, d.bytes = append(w.flights, flight{Flight: f}), d.bytes+f.Size
			records = append(records, publish.Record{Topic: policy.Topic(f.Event.Aggregate.Type), Event: f.Event})
		}
	}
	if len(records) == 0 {
		return nil, nil, nil
	}
	w.unreported, d.records, d.awaited = len(records), d.records+len(records), d.awaited+len(records)
	return w.startTimers(), w, records
}

// startTimers returns the context for the sender. A Watermill publisher may
// ignore that, so the timeout is ours to enforce.
func (w *wave) startTimers() context.Context {
	ctx, cancel := context.WithCancelCause(w.sending)
	w.sent = time.Now()
	late := time.AfterFunc(lateAfter, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.eachUnanswered(func(f *flight) { w.from.Late(f.Flight) })
	})
	var timeout *time.Timer
	timeout = time.AfterFunc(w.config.AckTimeout, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if left := w.timeLeft(w.sent); left > 0 && ctx.Err() == nil {
			timeout.Reset(left)
			return
		}
		w.eachUnanswered(func(f *flight) {
			w.overdue[f.Event.Aggregate]++
			w.answer(f, errNoAnswer)
		})
		cancel(errNoAnswer)
	})
	w.finish = func() { late.Stop(); timeout.Stop(); cancel(nil) }
	return ctx
}

func (w *wave) eachUnanswered(do func(*flight)) {
	for i := range w.flights {
		if f := &w.flights[i]; !f.answered {
			do(f)
		}
	}
	w.notify()
}

func (w *wave) report(i int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unreported == len(w.flights) {
		w.roundTrip = time.Since(w.sent)
	}
	f := &w.flights[i]
	w.records, w.bytes = w.records-1, w.bytes-f.Size
	if err == nil || errors.Is(err, publish.ErrRefused) || errors.Is(err, publish.ErrNoTopic) {
		w.unansweredSince = time.Time{}
	}
	if !f.answered {
		w.answer(f, err)
	} else if w.overdue[f.Event.Aggregate]--; w.overdue[f.Event.Aggregate] == 0 {
		delete(w.overdue, f.Event.Aggregate)
	}
	w.notify()
	if w.unreported--; w.unreported == 0 {
		w.finish()
	}
}

func (w *wave) answer(f *flight, err error) {
	f.answered = true
	if w.from != w.window {
		return
	}
	if w.awaited--; err == nil {
		w.window.Confirm(f.Flight)
	} else {
		w.fail(f.Flight, err)
	}
}

// fail holds the event's aggregate, unless the send was withdrawn or the relay is
// stopping, as its publisher may be too. The event then stays in flight, for the next owner to read.
func (d *dispatcher) fail(f cursor.Flight, err error) {
	if d.running.Err() != nil || d.sending.Err() != nil {
		return
	}
	reason := cursor.Unavailable
	if errors.Is(err, publish.ErrRefused) {
		reason = cursor.Refused
	}
	d.lastFailure = err
	d.window.Fail(f, reason, pg.ErrorText(err))
}

// notify wakes whoever an answer has given work to.
func (d *dispatcher) notify() {
	load := d.window.Load()
	if load.Ready > 0 {
		wake.Signal(d.ready)
	}
	if d.paused || load.RoomForEvents && (d.awaitsRoom || load.Healed || load.NeedsRead) {
		wake.Signal(d.answered)
	}
}

// idle reports whether the window has nothing to read, to send or to wait for.
func (d *dispatcher) idle() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	load := d.window.Load()
	return d.awaited == 0 && load.Ready == 0 && !load.NeedsRead
}
