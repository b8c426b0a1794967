package main

import (
	"context"
	"maps"
	"slices"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/outbox"
)

// drawRemedies ends a list with one remedy of each kind, which shows how the others go.
func drawRemedies[T any](p *page, items []T, name func(T) string, explain func(T) admin.Finding) {
	explained := map[string]bool{}
	for _, item := range items {
		if f := explain(item); !explained[f.Code] {
			explained[f.Code] = true
			p.line("")
			p.line("For %s:", name(item))
			p.findings([]admin.Finding{f})
		}
	}
}

// linkedSagas bounds the aggregates of a list whose sagas are looked up.
const linkedSagas = 1000

func sagasOf[T interface{ Aggregate() outbox.Aggregate }](ctx context.Context, a *admin.Admin, items []T) (map[outbox.Aggregate]string, error) {
	aggregates := make([]outbox.Aggregate, min(len(items), linkedSagas))
	for i := range aggregates {
		aggregates[i] = items[i].Aggregate()
	}
	return a.SagasOf(ctx, aggregates...)
}

func (s *session) drawSagasOf(p *page, sagas map[outbox.Aggregate]string) {
	var rows [][]any
	for _, stream := range slices.SortedFunc(maps.Keys(sagas), outbox.Aggregate.Compare) {
		rows = append(rows, []any{stream, sagas[stream], s.inspectCommand(sagas[stream])})
	}
	p.tableOf(rows, "COMMANDS OR REPLIES", "OF SAGA", "SEE")
}
