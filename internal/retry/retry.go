// Package retry computes back-off for failures that are counted elsewhere,
// usually in a row that outlives the process.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// enoughDoublings takes any first delay past any cap.
const enoughDoublings = 64

// Delay returns how long to wait after the given number of failures in a row:
// first, then twice as long each time up to longest, give or take a quarter.
func Delay(failures int, first, longest time.Duration) time.Duration {
	schedule := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(min(first, longest)),
		backoff.WithMaxInterval(longest),
		backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.25),
		backoff.WithMaxElapsedTime(0),
	)
	for range min(failures, enoughDoublings) - 1 {
		schedule.NextBackOff()
	}
	return schedule.NextBackOff()
}

// Sleep waits for d. It returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
