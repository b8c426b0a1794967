package main

import (
	"context"

	"github.com/inorder/inorder/admin"
)

type reconcileCmd struct {
	Repair bool        `help:"Have the relay publish stray events."`
	Query  string      `placeholder:"SQL" help:"Also check business rows: a query for aggregate type, id, and the version that each must have reached."`
	Topics bool        `name:"kafka" help:"Also check that published events are in their topics, by reading those."`
	Since  moment      `default:"1d" help:"With --kafka: look for events appended since a time (RFC 3339), or for a duration."`
	Kafka  brokerFlags `embed:"" group:"Kafka"`
}

func (c reconcileCmd) Run(ctx context.Context, s *session, a *admin.Admin) (err error) {
	r := admin.Reconciliation{
		Repair: c.Repair, Query: c.Query, Since: c.Since.at,
		Progress: func(r admin.Reconciled) { s.progress("read %d events and %d records", r.Events, r.Records) },
	}
	if c.Topics {
		if r.Broker, r.Topics, err = c.Kafka.topics(); err != nil {
			return err
		}
	}
	r.Progress(admin.Reconciled{})
	result, err := a.Reconcile(ctx, r)
	if err != nil {
		return err
	}
	err = s.show(result, func(p *page) {
		p.row("COMPARED", "CHECKED", "AMISS")
		p.row("events with cursors", result.Events, result.Strays+result.Rewound)
		if c.Query != "" {
			p.row("rows with events", result.Rows, result.Unappended)
		}
		if c.Topics {
			p.row("cursors with topics", result.Published, result.Absent)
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
