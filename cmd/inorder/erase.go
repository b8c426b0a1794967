package main

import (
	"context"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/outbox"
)

// erasing is the flags that both erasures have.
type erasing struct {
	Unread bool `help:"Erase though a consumer of this database has yet to catch up. An erased event that it cannot then apply at once is lost."`
	consent
}

type eraseCmd struct {
	Type string `arg:"" help:"The aggregate's type."`
	ID   string `arg:"" help:"Its id."`
	erasing
}

func (c eraseCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	aggregate := outbox.Aggregate{Type: c.Type, ID: c.ID}
	return s.erase(ctx, c.erasing, aggregate.String(), func(e admin.Erasure) (admin.Erased, error) { return a.Erase(ctx, aggregate, e) })
}

type sagasEraseCmd struct {
	ID    string `arg:"" help:"The saga's id."`
	Ended bool   `help:"In a participant's database: the saga has ended, though a command of it is unanswered here."`
	erasing
}

func (c sagasEraseCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	return s.erase(ctx, c.erasing, "saga "+c.ID, func(e admin.Erasure) (admin.Erased, error) {
		e.SagaEnded = c.Ended
		return a.EraseSaga(ctx, c.ID, e)
	})
}

// erase does a dry run, unless it has consent already, and then the erasure.
func (s *session) erase(ctx context.Context, c erasing, subject string, do func(admin.Erasure) (admin.Erased, error)) error {
	erasure := admin.Erasure{
		Note: c.Note, DryRun: c.DryRun || !c.Yes, Unread: c.Unread, Progress: func(text string) { s.progress("%s", text) },
	}
	erased, err := do(erasure)
	if err != nil {
		return err
	}
	plan := func(p *page) {
		p.line("would erase %s for good: %s", subject, erased)
		showParkedKinds(p, "would", erased.ParkedKinds)
		if c.Unread {
			p.line("with --unread, %s", admin.UnreadPrice)
		}
	}
	if c.DryRun {
		return s.show(erased, plan)
	}
	if erasure.DryRun {
		if err := s.confirm(ctx, c.consent, plan); err != nil {
			return err
		}
		erasure.DryRun = false
		if erased, err = do(erasure); err != nil {
			return err
		}
	}
	return s.show(erased, func(p *page) {
		p.line("erased %s: %s", subject, erased)
		showParkedKinds(p, "will", erased.ParkedKinds)
		p.line("Kafka, backups, your own tables and other services' databases keep their copies; see docs/erasing.md")
	})
}

func showParkedKinds(p *page, verb string, kinds []admin.ParkedKind) {
	for _, k := range kinds {
		p.line("consumer %s %s never apply what it has parked of type %q: %d with the cause %s", k.Consumer, verb, k.EventType, k.Events, k.Cause)
	}
}
