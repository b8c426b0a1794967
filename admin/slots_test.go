package admin

import (
	"strings"
	"testing"
)

func TestOnlyASlotThatRetainsMuchWALIsAProblem(t *testing.T) {
	t.Parallel()
	found := checkSlots([]Slot{{"small", 1, muchWAL}, {"slow", 42, muchWAL + 1}, {"left", 0, 2 * muchWAL}})
	if len(found) != 2 || !strings.Contains(found[0].Do, "pg_terminate_backend(42)") || !strings.Contains(found[1].Do, "pg_drop_replication_slot('left')") {
		t.Fatalf("found %q", found)
	}
}
