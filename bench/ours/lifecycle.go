package ours

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/inorder/inorder/bench/report"
	"github.com/inorder/inorder/bench/rig"
	"github.com/inorder/inorder/internal/testharness/tether"
)

// The figures of an idle relay, and of a handover.
const (
	IdleCPU    report.Metric = "% of a core"
	FirstEvent report.Metric = "first event ms"
	MoveTime   report.Metric = "ms to move"
)

// settling is long enough for the relay to reach its slowest polling. It is
// lengthened at random, so that events meet every phase of the relay's timers.
func settling() time.Duration { return 2500*time.Millisecond + rand.N(500*time.Millisecond) }

// Idle measures the CPU that a relay's process and all of PostgreSQL's use while
// nothing happens, and then the slower of two events that each end a silence.
func Idle(length time.Duration) func(*rig.Run) {
	return func(r *rig.Run) {
		live := r.StartLive(Replicas(1, Limits{}))
		live.DB.Exec(`CHECKPOINT`)
		cpuTimes := func() map[int]time.Duration {
			times := map[int]time.Duration{}
			pids := rig.Value[[]int](live.DB, `SELECT array_agg(pid) FROM pg_stat_activity WHERE backend_type <> 'autovacuum worker'`)
			for _, pid := range append(pids, live.Processes[0].PID()) {
				times[pid] = rig.CPUTime(pid)
			}
			return times
		}
		r.Sleep(settling())
		before, started := cpuTimes(), time.Now()
		r.Sleep(r.Time(length))
		var used time.Duration
		for pid, after := range cpuTimes() {
			used += after - before[pid]
		}
		share := 100 * used.Seconds() / time.Since(started).Seconds()

		first := live.Probe()
		r.Sleep(settling())
		r.Report(report.Sample{IdleCPU: share, FirstEvent: rig.Millis(max(first, live.Probe())), rig.Duplicates: live.Audit()})
	}
}

// WakeUp measures an event that ends a silence.
func WakeUp(relay rig.Relay) func(*rig.Run) {
	return func(r *rig.Run) {
		live := r.StartLive(relay)
		r.Sleep(settling())
		r.Report(report.Sample{FirstEvent: rig.Millis(live.Probe()), rig.Duplicates: live.Audit()})
	}
}

// Handover measures the time from a signal to one of two busy replicas until
// the other owns every shard.
func Handover(signal tether.Signal) func(*rig.Run) {
	return func(r *rig.Run) {
		live := r.StartLive(Replicas(2, Limits{}))
		r.Await("both replicas", live.Ready)
		stopWriting := r.Go(func(ctx context.Context) error { return live.Write(ctx, 5*time.Millisecond, nil) })
		r.Sleep(500*time.Millisecond + rand.N(500*time.Millisecond))

		started := time.Now()
		rig.Check(live.Processes[0].Signal(signal))
		r.Await("the shards to move", func() bool { return sharedEvenly(live.DB, 1) })
		moved := time.Since(started)
		r.Sleep(200 * time.Millisecond) // The audit should also cover events written after the move.
		stopWriting()
		r.Report(report.Sample{MoveTime: rig.Millis(moved), rig.Duplicates: live.Audit()})
	}
}
