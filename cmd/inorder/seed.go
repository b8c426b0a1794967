package main

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/admin"
)

type seedCmd struct {
	Query string `required:"" placeholder:"SQL" help:"A query for aggregate type, id, and the last version used before inorder."`
	consent
}

func (c seedCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	seeding := admin.Seeding{
		Query: c.Query, Note: c.Note, DryRun: c.DryRun || !c.Yes,
		Progress: func(r admin.Seeded) { s.progress("moved %d cursors", r.Moved) },
	}
	seeding.Progress(admin.Seeded{})
	result, err := a.Seed(ctx, seeding)
	plan := func(p *page) {
		p.line("would move %d of %d cursors; the versions that they pass can never be appended", result.Moved, result.Aggregates)
	}
	if err == nil && c.DryRun {
		return s.show(result, plan)
	}
	if err == nil && seeding.DryRun {
		if err := s.confirm(ctx, c.consent, plan); err != nil {
			return err
		}
		seeding.DryRun = false
		seeding.Progress(admin.Seeded{})
		result, err = a.Seed(ctx, seeding)
	}
	if err != nil {
		return fmt.Errorf("after moving %d cursors: %w", result.Moved, err)
	}
	return s.show(result, func(p *page) { p.line("moved %d of %d cursors", result.Moved, result.Aggregates) })
}
