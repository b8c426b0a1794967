package main

import (
	"context"

	"github.com/inorder/inorder/admin"
)

type reconcileCmd struct {
	Repair bool   `help:"Have the relay publish stray events."`
	Query  string `placeholder:"SQL" help:"Also check business rows: a query for aggregate type, id, and the version that each must have reached."`
}

func (c reconcileCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	result, err := a.Reconcile(ctx, admin.Reconciliation{
		Repair: c.Repair, Query: c.Query,
		Progress: func(r admin.Reconciled) { s.progress("checked %d events", r.Events) },
	})
	if err != nil {
		return err
	}
	err = s.show(result, func(p *page) {
		p.row("COMPARED", "CHECKED", "AMISS")
		p.row("events with cursors", result.Events, result.Strays)
		if c.Query != "" {
			p.row("rows with events", result.Rows, result.Unappended)
		}
		p.line("")
		p.line("difference: %d", result.Difference)
		p.findings(result.Findings)
	})
	if err == nil && result.Difference > 0 {
		return errAmiss
	}
	return err
}
