package rig

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/outbox"
)

// eventsPerTx lets two cores write 5,000 events a second with time to spare.
const eventsPerTx = 5

// Live is a relay that runs on an empty table, for measurements with writers.
type Live struct {
	Running
	DB     *DB
	Topics *Topics

	run     *Run
	relay   Relay
	written atomic.Int64
}

// StartLive starts a relay, and returns once an event has gone through it.
func (r *Run) StartLive(relay Relay) *Live {
	l := &Live{DB: r.Database(relay.Table.Empty()), Topics: r.Topics(1, 0), run: r, relay: relay}
	l.Running = relay.Start(r, l.DB, l.Topics)
	l.Probe()
	return l
}

// Probe appends one event, and returns the time from its commit to the broker's ack.
func (l *Live) Probe() time.Duration {
	payload := make([]byte, PayloadBytes)
	binary.BigEndian.PutUint64(payload, notNumbered)
	Check(l.write(l.run.Ctx, NewEvent(TopicName(0), l.run.Name("probe"), 1, payload)))
	committed := time.Now()
	l.Topics.Await(l.Written())
	return time.Since(committed)
}

const notNumbered = 1<<64 - 1

// Written is how many events have been committed.
func (l *Live) Written() int { return int(l.written.Load()) }

func (l *Live) write(ctx context.Context, events ...outbox.Event) error {
	// A cancelled statement may or may not commit, which would spoil the count.
	err := l.DB.Insert(context.WithoutCancel(ctx), l.relay.Table.Append, events)
	l.written.Add(int64(len(events)))
	if l.Wake != nil {
		l.Wake()
	}
	return err
}

// Write appends the usual events until ctx ends. Transaction number tx is due
// at tx times the interval, whatever the relay does; committed, if not nil, is
// told of it, and each of its payloads starts with that number.
func (l *Live) Write(ctx context.Context, interval time.Duration, committed func(tx int)) error {
	started := time.Now()
	return Workers(ctx, Clients, func(ctx context.Context, writer int) error {
		for turn := 0; ; turn++ {
			tx := turn*Clients + writer
			if !Sleep(ctx, time.Until(started.Add(time.Duration(tx)*interval))) {
				return nil
			}
			payload := slices.Clone(Payload(tx, PayloadBytes))
			binary.BigEndian.PutUint64(payload, uint64(tx))
			events := make([]outbox.Event, eventsPerTx)
			for i := range events {
				id := fmt.Sprintf("order-%09d", (turn/PerAggregate*Clients+writer)*eventsPerTx+i)
				events[i] = NewEvent(TopicName(0), id, int64(turn%PerAggregate+1), payload)
			}
			if err := l.write(ctx, events...); err != nil {
				return err
			}
			if committed != nil {
				committed(tx)
			}
		}
	})
}

// writeFor is [Live.Write] for a length of time.
func (l *Live) writeFor(length, interval time.Duration, committed func(tx int)) {
	ctx, cancel := context.WithTimeout(l.run.Ctx, length)
	defer cancel()
	Check(l.Write(ctx, interval, committed))
}

// Audit waits for all that was written, stops the relay, checks its work and
// returns the number of duplicates.
func (l *Live) Audit() float64 {
	l.finish(l.run, l.Topics, l.Written(), 0)
	return l.audit(l.Topics, Audit{Events: l.Written(), PayloadBytes: PayloadBytes, Ordered: l.relay.Ordered}, 0)
}

// Sustain measures the rate from writers that never pause to the broker. The
// time runs until the relay has caught up, so a growing backlog is no gain.
// rowsSQL counts the table's rows, to show that the sweep did its share.
func Sustain(relay Relay, length time.Duration, rowsSQL string) func(*Run) {
	return func(r *Run) {
		l := r.StartLive(relay)
		cost := r.Timed(l.DB, func(func()) {
			l.writeFor(r.Time(length), 0, nil)
			l.finish(r, l.Topics, l.Written(), 0)
		})
		written := float64(l.Written())
		r.Report(report.Sample{
			Rate: cost.PerSecond(l.Written()), WAL: cost.WALBytes / written,
			Swept: 100 - 100*Value[float64](l.DB, rowsSQL)/written, Duplicates: l.Audit(),
		})
	}
}
