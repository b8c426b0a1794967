package consumer

import (
	"testing"
	"time"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/outbox"
)

// Otherwise a second reset, or a restore, would have an event passed over that is owed again.
func TestNoEventIsPassedOverForAStartThatIsOnlyRemembered(t *testing.T) {
	t.Parallel()
	c, start := &Consumer{}, time.Unix(5, 0)
	c.registration.Store(&store.Registration{StartAt: start})
	for created, wantReads := range map[time.Time]int{start: 0, start.Add(-1): 1} {
		routed := &delivery{Parkable: store.Parkable{Event: outbox.Event{Version: 1, CreatedAt: created}}}
		if reads := len(c.newTransaction([]*delivery{routed}).read()); reads != wantReads {
			t.Errorf("an event created at %v causes %d reads, want %d", created, reads, wantReads)
		}
	}
}
