package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/bench/report"
)

// The figures that runs report.
const (
	Rate       report.Metric = "events/s"
	WAL        report.Metric = "WAL B/event"
	Duplicates report.Metric = "duplicates"
	PeakMemory report.Metric = "peak MB"
	Swept      report.Metric = "% swept"
	P50        report.Metric = "p50 ms"
	P99        report.Metric = "p99 ms"
)

// Run is one run of one side. Like a test, it stops at its first failure, so
// that a measurement reads as its method. Only the goroutine that [Lab.Do]
// called may use it; others return errors, through [Run.Go] or [Workers].
type Run struct {
	*Lab
	// Ctx ends with the run, or when its background work fails.
	Ctx context.Context
	// Broker is where topics are created.
	Broker Broker
	// Profile, if set, is the file for a CPU profile of the timed part.
	Profile string

	fail     context.CancelCauseFunc
	cleanups []func()
	samples  []report.Sample
}

type failure struct{ error }

// Do calls measure, cleans up after it, and returns what it reported.
func (l *Lab) Do(ctx context.Context, broker Broker, profile string, measure func(*Run)) (_ []report.Sample, err error) {
	r := &Run{Lab: l, Broker: broker, Profile: profile}
	r.Ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	err = r.try(func() { measure(r) })
	for _, cleanup := range slices.Backward(r.cleanups) {
		if failed := r.try(cleanup); err == nil {
			err = failed
		}
	}
	if cause := context.Cause(r.Ctx); cause != nil {
		return nil, cause
	}
	return r.samples, err
}

func (r *Run) try(step func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	step()
	return nil
}

// Check ends the run if err is not nil.
func Check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Must is [Check] for a call that also returns a value.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Expect ends the run unless ok.
func Expect(ok bool, format string, args ...any) {
	if !ok {
		Check(fmt.Errorf(format, args...))
	}
}

// Report records the run's figures.
func (r *Run) Report(sample report.Sample) { r.samples = append(r.samples, sample) }

// Cleanup calls f when the run ends, after later cleanups.
func (r *Run) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

// Go runs work in the background until stop is called, or the run ends. Stop
// waits for it. An error fails the run.
func (r *Run) Go(work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(r.Ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := work(ctx); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
			r.fail(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

// Workers runs n copies of work, and returns the first error once all have ended.
func Workers(ctx context.Context, n int, work func(ctx context.Context, worker int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for worker := range n {
		group.Go(func() error { return work(ctx, worker) })
	}
	return group.Wait()
}

// Sleep waits for d.
func (r *Run) Sleep(d time.Duration) {
	Sleep(r.Ctx, d)
	Check(r.Ctx.Err())
}

// patience is how long a run waits for anything.
const patience = 5 * time.Minute

// Await polls until done. Its pauses grow with the wait, so that the polling
// takes little from the side, and adds at most 1% to its time.
func (r *Run) Await(what string, done func() bool) {
	for started := time.Now(); !done(); {
		Expect(time.Since(started) < patience, "gave up waiting for %s", what)
		r.Sleep(max(time.Since(started)/100, 2*time.Millisecond))
	}
}

// Cost is what a stretch of work took.
type Cost struct {
	Time     time.Duration
	WALBytes float64
}

// PerSecond returns the rate at which n things were done.
func (c Cost) PerSecond(n int) float64 { return float64(n) / c.Time.Seconds() }

// Timed is the one stopwatch. Each side starts from a checkpoint and a collected
// heap. Work may call restart, to leave its warm-up out of the time.
func (r *Run) Timed(db *DB, work func(restart func())) Cost {
	db.Exec(`CHECKPOINT`)
	runtime.GC()
	if r.Profile != "" {
		file := Must(os.Create(r.Profile))
		defer file.Close()
		Check(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	const walSQL = `SELECT (pg_current_wal_insert_lsn() - '0/0')::float8`
	before, started := Value[float64](db, walSQL), time.Now()
	work(func() { started = time.Now() })
	elapsed := time.Since(started)
	return Cost{Time: elapsed, WALBytes: Value[float64](db, walSQL) - before}
}

// Millis returns d in milliseconds.
func Millis(d time.Duration) float64 { return d.Seconds() * 1000 }
