package main

import (
	"context"
	"errors"
	"strings"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/cursor"
)

// target is the arguments that narrow a command to a type or an aggregate.
type target struct {
	Type      string `arg:"" optional:"" help:"Only this aggregate type."`
	ID        string `arg:"" optional:"" help:"Only this aggregate of it."`
	EventType string `selects:"" help:"Only aggregates that are stuck at an event of this type."`
}

// choice is one of a flag's words, as people type it: dead_letter, dead-letter or "Dead letter".
type choice string

func (c *choice) UnmarshalText(text []byte) error {
	*c = choice(strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(string(text)))))
	return nil
}

// listLimit is the flag of a command that lists.
type listLimit struct {
	Limit int `default:"100" help:"The most to list; 0 for all."`
}

func (l listLimit) footer(p *page, listed int) {
	switch listed {
	case 0:
		p.line("(none)")
	case l.Limit:
		p.line("(the first %d; raise --limit for more)", listed)
	}
}

type holdsCmd struct {
	List  holdsListCmd  `cmd:"" help:"List held aggregates."`
	Retry holdsRetryCmd `cmd:"" help:"Give held aggregates a fresh set of attempts."`
	Skip  holdsSkipCmd  `cmd:"" help:"Give up on dead letters or missing versions. Consumers get a marker for each."`
}

type holdSelection struct {
	target
	Cause choice `selects:"" enum:"dead_letter,gap,unavailable,refused,behind," default:"" help:"Only dead_letter, gap, unavailable, refused or behind."`
}

func (h holdSelection) filter(limit int) admin.HoldFilter {
	return admin.HoldFilter{Reason: cursor.Reason(h.Cause), AggregateType: h.Type, AggregateID: h.ID, EventType: h.EventType, Limit: limit}
}

func drawHolds(p *page, holds []admin.Hold) {
	p.row("TYPE", "ID", "CAUSE", "VERSION", "MISSING", "EVENT", "BYTES", "SINCE", "ERROR")
	for _, h := range holds {
		p.row(h.AggregateType, h.AggregateID, h.Reason, h.Version, h.Missing, h.EventType, h.Bytes, h.Since, h.LastError)
	}
}

type holdsListCmd struct {
	holdSelection
	listLimit
}

func (c holdsListCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	holds, err := a.Holds(ctx, c.filter(c.Limit))
	if err != nil {
		return err
	}
	sagas, err := sagasOf(ctx, a, holds)
	if err != nil {
		return err
	}
	return s.show(holds, func(p *page) {
		drawHolds(p, holds)
		c.footer(p, len(holds))
		s.drawSagasOf(p, sagas)
		drawRemedies(p, holds, func(h admin.Hold) string { return h.Aggregate().String() }, a.ExplainHold)
	})
}

type holdsRetryCmd struct{ holdSelection }

func (c holdsRetryCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	retried, err := a.Retry(ctx, c.filter(0))
	if err != nil {
		return err
	}
	if retried == 0 && c.ID != "" {
		return errors.New("nothing was retried: that aggregate has no such hold; `inorder inspect` says how it stands")
	}
	return s.tally("retried", retried)
}

type holdsSkipCmd struct {
	holdSelection
	consent
}

func (c holdsSkipCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	if c.ID == "" && c.Cause == "" {
		return errors.New("name an aggregate, or pass --cause dead_letter or --cause gap")
	}
	holds, err := a.Holds(ctx, c.filter(0))
	if err != nil {
		return err
	}
	for _, hold := range holds {
		if err := hold.CanSkip(); err != nil {
			return err
		}
	}
	plan := func(p *page) {
		drawHolds(p, holds)
		p.line("No consumer will ever get these versions; a marker takes the place of each.")
	}
	return carryOut(ctx, s, c.consent, "skipped", holds, plan, func(hold admin.Hold) error {
		_, err := a.Skip(ctx, hold, c.Note)
		return err
	})
}
