package admin

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/internal/pg"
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

const slotsSQL = `
	SELECT slot_name::text, coalesce(active_pid, 0),
	       greatest(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - restart_lsn, 0)::bigint
	FROM pg_replication_slots
	WHERE database = current_database() AND starts_with(slot_name::text, $1::text || '_') ORDER BY 1`

// Slots returns the slots of this schema's relays.
func (a *Admin) Slots(ctx context.Context) ([]Slot, error) {
	var slots []Slot
	err := a.db.Run(ctx, collect(&slots, pg.Exec(slotsSQL, wal.Name(a.db.Schema))))
	return slots, err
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

func checkSlots(slots []Slot) (found []Finding) {
	for _, slot := range slots {
		if slot.RetainedBytes <= muchWAL {
			continue
		}
		do := fmt.Sprintf("end any old transaction; if it stays, SELECT pg_terminate_backend(%d), which drops the slot and loses no event", slot.Process)
		if slot.Process == 0 {
			do = fmt.Sprintf("no relay uses it: SELECT pg_drop_replication_slot('%s')", slot.Name)
		}
		found = append(found, Finding{"wal_retained", fmt.Sprintf("slot %s retains %d MiB of WAL", slot.Name, slot.RetainedBytes>>20), do})
	}
	return found
}
