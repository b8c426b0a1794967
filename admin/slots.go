package admin

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/wal"
)

// Slot is the replication slot of a relay that uses the WAL source.
type Slot struct {
	Name string `json:"name"`
	// Process is the server's process that streams from it, or 0.
	Process int32 `json:"process"`
	// RetainedBytes is the WAL that the server keeps for it.
	RetainedBytes int64 `json:"retained_bytes"`
}

// Slots returns the slots of this schema's relays.
func (a *Admin) Slots(ctx context.Context) ([]Slot, error) {
	return list[Slot](ctx, a, store.Slots(wal.Name(a.db.Schema)))
}

// RetainedWAL returns the bytes of WAL that the slots keep. They share it, so that is the most that one does.
func (s Status) RetainedWAL() (bytes int64) {
	for _, slot := range s.Slots {
		bytes = max(bytes, slot.RetainedBytes)
	}
	return bytes
}

// muchWAL is PostgreSQL's default max_wal_size: past it, a slot makes the disk fill.
const muchWAL = 1 << 30

func checkSlots(slots []Slot) []Finding {
	found := []Finding{}
	for _, slot := range slots {
		if slot.RetainedBytes <= muchWAL {
			continue
		}
		advice := Advice{"end any old transaction; if the slot stays, this drops it and loses no event:", fmt.Sprintf("SELECT pg_terminate_backend(%d)", slot.Process)}
		if slot.Process == 0 {
			advice = Advice{"no relay uses it, so run", fmt.Sprintf("SELECT pg_drop_replication_slot('%s')", slot.Name)}
		}
		found = append(found, NewFinding("wal_retained", fmt.Sprintf("slot %s retains %d MiB of WAL", slot.Name, slot.RetainedBytes>>20), advice))
	}
	return found
}
