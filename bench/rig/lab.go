// Package rig is what all sides of the benchmark share: servers, workloads, the
// stopwatch, and the audit of what reached the broker.
package rig

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"time"

	"github.com/inorder/inorder/internal/testharness/tether"
)

// Logger is for the code under test, which should speak only of trouble.
var Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

// Lab starts each server when it is first needed, and keeps it for all runs.
// It is not safe for concurrent use.
type Lab struct {
	// Scale multiplies every size and duration.
	Scale float64
	// Group ends the child processes, however this one ends.
	Group *tether.Group

	shared  map[string]any
	closers []func() error
	names   int
	// aggregates is how many numbers [Lab.NewAggregates] has given out.
	aggregates int
}

// NewLab returns a lab in which nothing runs yet.
func NewLab(scale float64) (*Lab, error) {
	group, err := tether.NewGroup("bench", tether.Kill)
	if err != nil {
		return nil, err
	}
	return &Lab{Scale: scale, Group: group, shared: map[string]any{}, closers: []func() error{group.Close}}, nil
}

// Close ends the servers and removes their data.
func (l *Lab) Close() (err error) {
	for _, closeServer := range l.closers {
		err = errors.Join(err, closeServer())
	}
	return err
}

// Shared returns the lab's one thing of that name, and makes it the first time.
func Shared[T any](r *Run, name string, build func() T) T {
	if thing, ok := r.shared[name].(T); ok {
		return thing
	}
	started := time.Now()
	thing := build()
	r.shared[name] = thing
	fmt.Printf("  prepared %s in %.1f s\n", name, time.Since(started).Seconds())
	return thing
}

// Size scales a count, to a multiple of 4 so that aggregates stay whole.
func (l *Lab) Size(n int) int { return max(int(float64(n)*l.Scale)/4, 1) * 4 }

// Time scales a duration.
func (l *Lab) Time(d time.Duration) time.Duration { return time.Duration(float64(d) * l.Scale) }

// Name returns a name that no other database, topic or group has.
func (l *Lab) Name(prefix string) string {
	l.names++
	return fmt.Sprint(prefix, "_", l.names)
}

// OldAggregates is how many numbers are kept for the aggregates of an aged database.
const OldAggregates = 100_000_000

// NewAggregates returns the first of n numbers, which are higher than any run has had.
func (l *Lab) NewAggregates(n int) int {
	l.aggregates += n
	return OldAggregates + l.aggregates - n
}

// Machine describes where the figures were taken.
func Machine() string {
	return fmt.Sprintf("%d cores, %s/%s, %s", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// Sleep waits for d, or for ctx to end. It reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
