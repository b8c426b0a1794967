package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inorder/inorder/admin"
)

type statusCmd struct {
	Check bool `help:"Exit with 3 unless all is healthy."`
}

func (c statusCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	status, err := a.Status(ctx)
	if err != nil {
		return err
	}
	if err := s.show(status, func(p *page) { drawStatus(p, status) }); err != nil {
		return err
	}
	if c.Check && !status.Healthy {
		return errAmiss
	}
	return nil
}

func drawStatus(p *page, s admin.Status) {
	if s.Healthy {
		p.line("Healthy.")
	} else {
		p.line("NOT HEALTHY")
		p.findings(s.Problems)
	}
	p.table("backlog", about(s.Estimated, s.Events))
	p.row("oldest waiting", about(s.Estimated, time.Duration(s.OldestSeconds*1000)*time.Millisecond))
	p.row("held aggregates", about(s.HeldEstimated, s.Held))
	for _, reason := range slices.Sorted(maps.Keys(s.HeldBy)) {
		if s.HeldBy[reason] > 0 {
			p.row("  "+reason, s.HeldBy[reason])
		}
	}
	p.row("dead letters", s.DeadLetters)
	p.row("relays", len(s.Relays))

	if len(s.Relays) > 0 {
		p.table("RELAY", "STARTED", "STALLED", "THROTTLED", "SHARDS")
	}
	for _, r := range s.Relays {
		p.row(r.ID, r.StartedAt, r.Stalled, r.Throttled, r.Shards)
	}
	drawSlots(p, s.Slots)
	drawConsumers(p, s.Consumers...)
	if len(s.Sagas) > 0 {
		p.table("SAGA", "RUNNING", "COMPENSATING", "STUCK", "OVERDUE", "BLOCKED")
	}
	for _, c := range s.Sagas {
		p.row(c.Definition, about(s.SagasEstimated, c.Running), c.Compensating, c.Stuck, c.Overdue, c.Blocked)
	}
}

func drawSlots(p *page, slots []admin.Slot) {
	if len(slots) > 0 {
		p.table("SLOT", "WAL RETAINED")
	}
	for _, slot := range slots {
		p.row(slot.Name, fmt.Sprintf("%.1f MiB", float64(slot.RetainedBytes)/(1<<20)))
	}
}
