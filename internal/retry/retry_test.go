package retry

import (
	"math"
	"testing"
	"time"
)

func TestDelayDoublesUpToItsCap(t *testing.T) {
	t.Parallel()
	for failures, want := range map[int]time.Duration{0: time.Second, 1: time.Second, 3: 4 * time.Second, math.MaxInt: time.Minute} {
		if got := Delay(failures, time.Second, time.Minute); got < want*3/4 || got > want*5/4+1 {
			t.Errorf("Delay(%d) = %v, want about %v", failures, got, want)
		}
	}
}
