package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/inorder/inorder/saga"
)

var errAuditFailed = errors.New("the audit failed")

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
	d.showCounts("Why checkouts turned back", causes)
	if d.opts.chaos {
		d.showCounts("Processes killed", d.cast.kills())
	}

	d.printf("\nAudit, read back from Kafka and the services' tables\n")
	for _, f := range e.audit(d.visits) {
		mark := "ok"
		if !f.ok {
			mark, err = "FAIL", errAuditFailed
		}
		d.printf("  %4s  %-9s %s\n", mark, f.subject, f.detail)
	}
	if err == nil {
		d.printf("\nThe audit passed.\n")
	}
	return err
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
	history, err := d.sagas.History(ctx, info.ID)
	if err != nil {
		return err
	}
	d.printf("\nTimeline of %s (%s)\n", info.ID, info.Status)
	for _, entry := range history {
		if entry.Event != saga.StepStarted { // Each is followed by how the step ended.
			d.printf("%6.2fs  %s\n", entry.At.Sub(info.StartedAt).Seconds(), entry)
		}
	}
	var events []string
	err = d.shop.Pool.QueryRow(ctx, `SELECT ARRAY(SELECT version || ' ' || event FROM journal WHERE order_id = $1 ORDER BY line)`,
		info.ID).Scan(&events)
	d.printf("  Its events, as the books got them: %s\n", strings.Join(events, ", "))
	return err
}

func (d *demo) showCounts(title string, counts map[string]int) {
	var lines strings.Builder
	commonestFirst := func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) }
	for _, what := range slices.SortedFunc(maps.Keys(counts), commonestFirst) {
		fmt.Fprintf(&lines, "%6d  %s\n", counts[what], what)
	}
	d.printf("\n%s\n%s", title, &lines)
}
