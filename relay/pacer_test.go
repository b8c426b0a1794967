package relay

import (
	"testing"
	"time"

	"github.com/inorder/inorder/internal/store"
)

func TestOnlySlowPollsOfManyEventsAreSpacedOut(t *testing.T) {
	for events, want := range map[int]time.Duration{1: slowestPace, manyEvents: busyPace} {
		var p pacer
		started := time.Now().Add(-time.Second)
		if p.polled(started, events, store.Shards, time.Hour); p.next.Sub(started) != want {
			t.Errorf("after %d events the pause is %v, want %v", events, p.next.Sub(started), want)
		}
	}
}
