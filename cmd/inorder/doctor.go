package main

import (
	"context"
	"slices"

	"github.com/inorder/inorder/admin"
)

type doctorCmd struct {
	Kafka brokerFlags `embed:"" group:"Kafka"`
}

func (c doctorCmd) Run(ctx context.Context, s *session, a *admin.Admin) (err error) {
	var checkup admin.Checkup
	if c.Kafka.Brokers != "" {
		if checkup.Broker, checkup.Topics, err = c.Kafka.topics(); err != nil {
			return err
		}
	}
	findings, err := a.Doctor(ctx, checkup)
	if err != nil {
		return err
	}
	slots, err := a.Slots(ctx)
	if err != nil {
		return err
	}
	if checkup.Broker == nil {
		findings = append(findings, admin.NewFinding(admin.Unchecked, "could not check the topics", admin.Advice{Words: "set KAFKA_BROKERS"}))
	}
	amiss := slices.ContainsFunc(findings, func(f admin.Finding) bool { return f.Code != admin.Unchecked })
	err = s.show(map[string]any{"findings": findings, "slots": slots}, func(p *page) {
		if !amiss {
			p.line("Nothing is amiss.")
		}
		p.findings(findings)
		drawSlots(p, slots)
	})
	if err == nil && amiss {
		return errAmiss
	}
	return err
}

type auditCmd struct{ listLimit }

func (c auditCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	entries, err := a.Audit(ctx, c.Limit)
	if err != nil {
		return err
	}
	return s.show(entries, func(p *page) {
		p.row("WHEN", "ROLE", "ACTOR", "ACTION", "DONE", "SUBJECT", "DETAIL", "NOTE")
		for _, e := range entries {
			p.row(e.At, e.Role, e.Actor, e.Action, e.Done, e.Subject, e.Detail, e.Note)
		}
		c.footer(p, len(entries))
	})
}
