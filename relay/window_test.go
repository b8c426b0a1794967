package relay

import (
	"fmt"
	"testing"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

func TestAWindowThatGetsNoAnswersStopsAskingForMore(t *testing.T) {
	t.Parallel()
	for _, size := range []int{0, 900_000} {
		w, read := newWindow(Config{MaxInFlight: 1_000_000}), 0
		for ; w.hasRoomForStreams() && read < 1_000_000; read++ {
			event := outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: fmt.Sprint(read)}, Version: 1}
			w.admit([]*store.Row{{Event: event, Size: size}}, nil, progress{})
		}
		if read > 40_000 || read*size > 40<<20 {
			t.Errorf("it took %d events of %d bytes", read, size)
		}
	}
}

func TestAWindowStaysSmallWhileEnoughAggregatesAreSending(t *testing.T) {
	t.Parallel()
	w := newWindow(Config{MaxInFlight: 10_000})
	for read := 0; w.hasRoomForStreams(); read++ {
		event := outbox.Event{Aggregate: outbox.Aggregate{Type: "order", ID: fmt.Sprint(read / 4)}, Version: int64(read%4 + 1)}
		w.admit([]*store.Row{{Event: event}}, nil, progress{})
	}
	if len(w.ready) != 2500 {
		t.Errorf("it took %d aggregates, want a quarter of MaxInFlight", len(w.ready))
	}
}

func TestTheStreamMovesPositionsOnlyAsFarAsItHasBeenRead(t *testing.T) {
	t.Parallel()
	var s source
	s.add(store.Position{Shard: 7})
	f := follower{leads: true}
	first, later := store.Checkpoint{Snapshot: store.Snapshot{Xmax: 10}, LSN: 100}, store.Checkpoint{Snapshot: store.Snapshot{Xmax: 20}, LSN: 200}
	if moved := len(f.advance(&s, first, 50)) + len(f.advance(&s, later, 99)); moved > 0 {
		t.Error("a position moved past commits that are still on their way")
	}
	if moved := f.advance(&s, later, 100); moved[7].Xmax != 10 {
		t.Errorf("moved to %v, want the first checkpoint", moved)
	}
}
