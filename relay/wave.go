package relay

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/inorder/inorder/publish"
)

// maxOverdue is how many copies of an event may hang in the sender. Without a
// limit, one aggregate's retries would use up MaxInFlight.
const maxOverdue = 2

// lateAfter is when an unanswered event stops counting as work that keeps the
// broker busy. A slow partition must not pause the reading for the others.
const lateAfter = 250 * time.Millisecond

var errNoAnswer = errors.New("no answer from the broker in time")

// wave is the events of one call to the sender.
type wave struct {
	courier    *courier
	window     *window
	flights    []flight
	unreported int
	finish     func()
}

// flight is a stream's first event on its way.
type flight struct {
	stream *stream
	size   int
	// answered means that the window has been told: by the sender, or by the timeout.
	answered bool
	late     bool
}

func (c *courier) nextWave() (*wave, []publish.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paused || len(c.window.ready) == 0 {
		return nil, nil
	}
	c.lastTry = time.Now()
	if c.unansweredSince.IsZero() {
		c.unansweredSince = c.lastTry
	}
	size := min(len(c.window.ready), c.config.MaxInFlight-c.records)
	w := &wave{courier: c, window: c.window, flights: make([]flight, 0, size)}
	records := make([]publish.Record, 0, size)
	for len(records) < size && len(c.window.ready) > 0 && c.bytes < windowBytes {
		s, row := c.window.next()
		if c.overdue[s.Aggregate] >= maxOverdue {
			c.window.answer(s, errNoAnswer)
			continue
		}
		w.flights = append(w.flights, flight{stream: s, size: row.Size})
		c.records, c.bytes = c.records+1, c.bytes+row.Size
		topic := cmp.Or(c.config.Topics[s.Aggregate.Type], s.Aggregate.Type)
		records = append(records, publish.Record{Topic: topic, Event: row.Outgoing()})
	}
	w.unreported = len(records)
	return w, records
}

func (w *wave) send(ctx context.Context, records []publish.Record) {
	ctx, cancel := context.WithTimeout(ctx, w.courier.config.AckTimeout)
	// A Watermill publisher may ignore the context, so the timeout is ours to enforce.
	disarm := context.AfterFunc(ctx, w.expire)
	late := time.AfterFunc(lateAfter, w.markLate)
	w.finish = func() { late.Stop(); disarm(); cancel() }
	w.courier.sender.Send(ctx, records, w.report)
}

func (w *wave) report(i int, err error) {
	c := w.courier
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &w.flights[i]
	c.records, c.bytes = c.records-1, c.bytes-f.size
	if err == nil || errors.Is(err, publish.ErrRefused) || errors.Is(err, publish.ErrNoTopic) {
		c.unansweredSince = time.Time{}
	}
	if !f.answered {
		w.answer(f, err)
	} else if c.overdue[f.stream.Aggregate]--; c.overdue[f.stream.Aggregate] == 0 {
		delete(c.overdue, f.stream.Aggregate)
	}
	c.stir()
	if w.unreported--; w.unreported == 0 {
		w.finish()
	}
}

func (w *wave) markLate() {
	c := w.courier
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range w.flights {
		if f := &w.flights[i]; !f.answered {
			f.late = true
			w.window.late++
		}
	}
	c.stir()
}

func (w *wave) expire() {
	c := w.courier
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range w.flights {
		if f := &w.flights[i]; !f.answered {
			c.overdue[f.stream.Aggregate]++
			w.answer(f, errNoAnswer)
		}
	}
	c.stir()
}

func (w *wave) answer(f *flight, err error) {
	f.answered = true
	if f.late {
		w.window.late--
	}
	w.window.answer(f.stream, err)
	if err != nil {
		w.courier.lastFailure = err
	}
}

// stir wakes whoever an answer has given work to.
func (c *courier) stir() {
	w := c.window
	if len(w.ready) > 0 {
		c.wake.notify()
	}
	if c.paused || w.hasRoomForEvents() && (c.awaitsRoom || w.healed || len(w.hungry) > 0) {
		c.answered.notify()
	}
}
