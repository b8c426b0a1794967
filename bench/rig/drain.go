package rig

import (
	"time"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/internal/testharness/tether"
)

// Relay is anything that publishes a table's events.
type Relay struct {
	Table Table
	Start func(*Run, *DB, *Topics) Running
	// Ordered means that it is audited for order, and not only for loss.
	Ordered bool
}

// Running is a relay that was started. Only Stop is required.
type Running struct {
	// Stop stops it cleanly. It may be called again.
	Stop func()
	// Ready reports whether its start-up, which a drain does not time, is over.
	Ready func() bool
	// Stored reports whether its bookkeeping covers that many published events.
	Stored func(events int) bool
	// StoresOnStop means that Stop completes the bookkeeping, which would
	// otherwise wait for a timer.
	StoresOnStop bool
	Processes    []*tether.Process
	// Wake is called after each commit of a live writer.
	Wake func()
}

// finish returns once the broker has the events and the bookkeeping is stored.
func (g Running) finish(r *Run, topics *Topics, events, earlier int) {
	topics.Await(events)
	switch {
	case g.StoresOnStop:
		g.Stop()
	case g.Stored != nil:
		r.Await("the relay's bookkeeping", func() bool { return g.Stored(events + earlier) })
	}
}

// audit stops the relay, checks its work and returns the number of duplicates.
func (g Running) audit(topics *Topics, want Audit, earlier int) float64 {
	g.Stop()
	duplicates := topics.Audit(want)
	Expect(g.Stored == nil || g.Stored(want.Events+earlier), "the relay's bookkeeping does not match the broker")
	return float64(duplicates)
}

// Drain measures how fast a relay publishes a backlog.
func Drain(relay Relay, shape Shape, ackDelay time.Duration) func(*Run) {
	return func(r *Run) {
		shape := r.Scaled(shape)
		db, topics := r.Database(relay.Table.Backlog(shape)), r.Topics(shape.Topics, ackDelay)
		var running Running
		timed := shape.Events
		cost := r.Timed(db, func(restart func()) {
			running = relay.Start(r, db, topics)
			if running.Ready != nil {
				r.Await("the relay to start", running.Ready)
				// If little is left by now, as at a small scale, the whole run is timed.
				if left := shape.Events - topics.Records(); left > shape.Events/4 {
					timed = left
					restart()
				}
			}
			running.finish(r, topics, shape.Events, shape.Known)
		})
		sample := report.Sample{Rate: cost.PerSecond(timed), WAL: cost.WALBytes / float64(shape.Events)}
		for _, process := range running.Processes {
			sample[PeakMemory] = max(sample[PeakMemory], peakMegabytes(process.PID()))
		}
		want := Audit{Events: shape.Events, PayloadBytes: shape.PayloadBytes, Earlier: shape.Earlier(), Ordered: relay.Ordered}
		sample[Duplicates] = running.audit(topics, want, shape.Known)
		r.Report(sample)
	}
}
