package main

import (
	"context"
	"slices"
	"strings"

	"github.com/inorder/inorder/saga"
)

// report prints one order's timeline, why orders turned back, and the audit.
func (d *demo) report(ctx context.Context) error {
	e, err := d.gather(ctx)
	if err != nil {
		return err
	}
	if err := d.showTimeline(ctx, e.sagas[d.mostEventful(e)]); err != nil {
		return err
	}
	causes := map[string]int{}
	for _, info := range e.sagas {
		if cause := info.Cause; cause.Event != "" {
			cause.Step, _, _ = strings.Cut(cause.Step, "[")
			if cause.Event == saga.StepFailed || cause.Event == saga.StepTimedOut {
				cause.Detail = "" // An error's text may differ for each.
			}
			causes[cause.String()]++
		}
	}
	d.ShowCounts("Why checkouts turned back", causes)
	if d.opts.chaos {
		d.ShowCounts("Processes killed", d.cast.Kills())
	}

	return d.ShowAudit("Audit, read back from Kafka and the services' tables", e.audit(d.visits))
}

// mostEventful picks the order with the most to show, which is one that was cancelled after it was paid for.
func (d *demo) mostEventful(e evidence) string {
	refunded := map[string]bool{}
	for _, order := range e.orders {
		refunded[order.ID] = order.Refunded > 0
	}
	interest := func(v visit) (score int) {
		for _, trait := range []bool{refunded[v.ID], v.cancelAfter > 0, v.NeedsReview(), len(v.Lines) == 2} {
			if score *= 2; trait {
				score++
			}
		}
		return score
	}
	return slices.MaxFunc(d.visits, func(a, b visit) int { return interest(a) - interest(b) }).ID
}

func (d *demo) showTimeline(ctx context.Context, info saga.Info) error {
	if err := d.ShowTimeline(ctx, d.front.Sagas(), info); err != nil {
		return err
	}
	var events []string
	err := d.shop.Pool.QueryRow(ctx, `SELECT ARRAY(SELECT version || ' ' || event FROM journal WHERE order_id = $1 ORDER BY line)`,
		info.ID).Scan(&events)
	d.Printf("  Its events, as the books got them: %s\n", strings.Join(events, ", "))
	return err
}
