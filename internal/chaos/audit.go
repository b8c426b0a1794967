package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/inordertest"
	"github.com/inorder/inorder/outbox"
)

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// audit compares the business rows, the topics and the consumers' effects.
func audit(ctx context.Context, producer, consumers querier, topic arrivals, wantEvents int) (inordertest.Report, error) {
	var history inordertest.History
	for _, g := range groups {
		var types []string
		for _, t := range g.topics {
			types = append(types, eventType(t, changed), eventType(t, noted))
		}
		history.Expect(g.name, types...)
	}
	for _, records := range topic {
		history.Published(merge(records)...)
	}
	var e outbox.Event
	var consumer string
	err := errors.Join(
		each(ctx, producer, `SELECT `+eventColumns+` FROM ledger`, fieldsOf(&e), func() { history.Committed(e) }),
		each(ctx, consumers, `SELECT `+eventColumns+`, consumer FROM effects ORDER BY seq`, append(fieldsOf(&e), &consumer),
			func() { history.Applied(consumer, e) }))
	if err != nil {
		return inordertest.Report{}, err
	}
	report, err := history.Check()
	if report.Committed != wantEvents {
		err = errors.Join(err, fmt.Errorf("%d events were committed, not %d", report.Committed, wantEvents))
	}
	var retained int
	if err = errors.Join(err, each(ctx, producer, `SELECT count(*) FROM inorder.retained_events`, []any{&retained}, func() {})); retained < wantEvents {
		err = errors.Join(err, fmt.Errorf("%d events were swept before their time", wantEvents-retained))
	}
	return report, errors.Join(err, auditCursors(ctx, producer, topic), auditLeftovers(ctx, producer), auditLeftovers(ctx, consumers))
}

// auditCursors checks that every version under a cursor is in the topic.
func auditCursors(ctx context.Context, db querier, topic arrivals) error {
	var a outbox.Aggregate
	var next int64
	var wrong int
	var example string
	err := each(ctx, db, `SELECT aggregate_type, aggregate_id, next_version FROM inorder.cursors`,
		[]any{&a.Type, &a.ID, &next}, func() {
			found := map[int64]bool{}
			for _, r := range topic[a] {
				found[r.event.Version] = true
			}
			for version := int64(1); version < next; version++ {
				if !found[version] {
					wrong, example = wrong+1, fmt.Sprintf("%s is at %d without %d", a, next, version)
					return
				}
			}
		})
	if wrong > 0 {
		err = errors.Join(err, fmt.Errorf("%d cursors have passed a version that is not in the topic: %s", wrong, example))
	}
	return err
}

func auditLeftovers(ctx context.Context, db querier) (found error) {
	var what, example string
	var count int64
	err := each(ctx, db, `
		SELECT 'holds (' || reason || ')', count(*), min(to_jsonb(h)::text) FROM inorder.holds h GROUP BY reason
		UNION ALL
		SELECT 'parked events (' || cause || ')', count(*), min((to_jsonb(p) - 'payload')::text)
		FROM inorder.parked p GROUP BY cause
		UNION ALL
		SELECT 'set-aside records', count(*), min(reason) FROM inorder.set_aside HAVING count(*) > 0`,
		[]any{&what, &count, &example}, func() {
			found = errors.Join(found, fmt.Errorf("%d %s remain, such as %s", count, what, example))
		})
	return errors.Join(found, err)
}

func each(ctx context.Context, db querier, query string, into []any, visit func()) error {
	rows, _ := db.Query(ctx, query) // ForEachRow returns its error.
	_, err := pgx.ForEachRow(rows, into, func() error {
		visit()
		return nil
	})
	return err
}
