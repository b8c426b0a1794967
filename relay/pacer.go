package relay

import (
	"time"

	"github.com/inorder/inorder/internal/store"
)

// While events keep coming, polls are this far apart.
const fastestPace, slowestPace = time.Millisecond, 5 * time.Millisecond

// A poll that takes longer than slowPoll over manyEvents shows a database that is short
// of time. Each poll has a fixed cost, so they are then up to busyPace apart.
const slowPoll, manyEvents, busyPace = 2 * time.Millisecond, 16, 40 * time.Millisecond

// pacer decides when to look for new events.
type pacer struct {
	// next is when the next poll is due.
	next time.Time
	// last is when the last one began, and lastEvent when one last found any.
	last, lastEvent time.Time
	pace            time.Duration
}

// polled is told of a poll that has just ended, and schedules the next.
func (p *pacer) polled(started time.Time, events, shards int, longestPause time.Duration) {
	if events > 0 {
		// All replicas together make about one poll at a time. So events wait little
		// when the database has time to spare, and come in batches when it has not.
		p.lastEvent, p.pace = started, time.Since(started)*store.Shards/time.Duration(max(shards, 1))
	} else {
		p.pace = 2 * max(p.pace, fastestPace)
	}
	p.pace = min(max(p.pace, fastestPace), slowestPace)
	if events >= manyEvents {
		p.pace = max(p.pace, min(8*(time.Since(started)-slowPoll), busyPace))
	}
	// The longer nothing has come, the less likely that something is about to.
	p.last, p.next = started, started.Add(min(max(started.Sub(p.lastEvent)/10, p.pace), longestPause))
}

// hurry answers a wake-up. More commits may follow that send none of their own.
func (p *pacer) hurry() { p.next, p.lastEvent = earliest(p.next, p.soonest()), time.Now() }

// soonest keeps a run of wake-ups from breaking the batches up.
func (p *pacer) soonest() time.Time { return p.last.Add(p.pace / 2) }
