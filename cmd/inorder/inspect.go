package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/shell"
)

type inspectCmd struct {
	What string `arg:"" help:"The id of an aggregate or a saga, a part of one, or a label. With a second word, an aggregate type."`
	ID   string `arg:"" optional:"" help:"The id of an aggregate of that type."`
}

// inspected has a timeline if one match is the best.
type inspected struct {
	admin.Results
	Timeline *admin.Timeline `json:"timeline"`
}

func (c inspectCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	if c.ID != "" {
		return c.showAggregate(ctx, s, a)
	}
	results, err := a.Search(ctx, c.What)
	if err != nil {
		return err
	}
	if len(results.Matches) == 0 {
		return nothingMatches(s, c.What, results)
	}
	best, found := results.Best()
	if !found {
		return s.show(inspected{Results: results}, func(p *page) { s.drawMatches(p, "MATCH", results, results.Matches) })
	}
	timeline, err := a.Timeline(ctx, best)
	if err != nil {
		return err
	}
	return s.show(inspected{results, &timeline}, func(p *page) {
		drawStanding(p, timeline)
		drawMoments(p, timeline)
		if len(results.Matches) > 1 || results.Partial {
			p.line("")
			s.drawMatches(p, "ALSO FOUND", results, results.Matches[1:])
		}
	})
}

func nothingMatches(s *session, text string, results admin.Results) error {
	err := fmt.Errorf("no aggregate or saga in schema %q matches %.80q", pg.Schema(s.Schema).Name(), text)
	if results.Partial {
		return fmt.Errorf("%w; %s", err, searchWasPartial)
	}
	return err
}

const searchWasPartial = "there are too many ids to look inside all, or too many commands; a whole id or its beginning finds more"

func (s *session) drawMatches(p *page, heading string, results admin.Results, matches []admin.Match) {
	if len(matches) > 0 {
		p.row(heading, "IS", "SEE")
	}
	for _, m := range matches {
		operands := slices.DeleteFunc([]string{m.Type, m.ID}, func(word string) bool { return word == "" })
		p.row(m.ID, m.Kinds(), s.inspectCommand(operands...))
	}
	if results.More {
		p.line("(there are more; give more of the id)")
	} else if results.Partial {
		p.line("(%s)", searchWasPartial)
	}
}

func (s *session) inspectCommand(operands ...string) string {
	return shell.Pasteable(shell.Command(pg.Schema(s.Schema), append([]string{"inspect"}, shell.Operands(operands...)...)...))
}

// showAggregate prints an [admin.Inspection], and never one of another aggregate than was named.
func (c inspectCmd) showAggregate(ctx context.Context, s *session, a *admin.Admin) error {
	timeline, err := a.Timeline(ctx, admin.Subject{Type: c.What, ID: c.ID})
	if errors.Is(err, admin.ErrUnknownAggregate) {
		timeline, err = a.Timeline(ctx, admin.Subject{Type: tidy(c.What), ID: tidy(c.ID)})
	}
	if errors.Is(err, admin.ErrUnknownAggregate) {
		return fmt.Errorf("%w; `%s` looks further", err, s.inspectCommand(c.ID))
	} else if err != nil {
		return err
	}
	return s.show(timeline.Aggregates[0], func(p *page) {
		drawStanding(p, timeline)
		if id := timeline.Aggregates[0].Saga; id != "" {
			p.line("It belongs to saga %s:", id)
			p.line("    %s", s.inspectCommand(id))
		}
		var events [][]any
		for _, m := range timeline.Moments {
			if e := m.Event; e != nil {
				events = append(events, []any{e.Version, e.Type, e.ID, e.Bytes, e.CreatedAt, e.Published, e.Skipped, m.State})
			}
		}
		p.tableOf(events, "VERSION", "EVENT", "ID", "BYTES", "CREATED", "PUBLISHED", "SKIPPED", "STATE")
	})
}

// drawStanding says where things stand now, and what to do.
func drawStanding(p *page, t admin.Timeline) {
	if t.Saga != nil {
		p.line("Saga %s of %s is %s.", t.ID, t.Saga.Definition, t.Saga.Status)
	} else if !slices.ContainsFunc(t.Aggregates, func(in admin.Inspection) bool { return in.AggregateID == t.ID }) {
		p.line("Saga %s is not in this database, but commands of it have come here.", t.ID)
	}
	for _, wait := range t.Waits {
		p.line("  %s", wait)
	}
	for _, in := range t.Aggregates {
		if in.AggregateID != t.ID {
			continue
		}
		if in.NextVersion > 1 || len(in.Events) > 0 {
			p.line("%s is published through version %d.", in.Aggregate(), in.NextVersion-1)
		} else {
			p.line("%s comes from another database.", in.Aggregate())
		}
		if in.Hold != nil {
			p.line("It is held (%s), and owed through version %d.", in.Hold.Reason, in.Hold.Through)
		}
		for _, c := range in.Consumers {
			p.line("  consumer %s is through version %d", c.Consumer, c.NextVersion-1)
		}
	}
	p.findings(t.Findings)
}

func drawMoments(p *page, t admin.Timeline) {
	var rows [][]any
	if t.Earlier > 0 {
		rows = append(rows, []any{"", "", fmt.Sprintf("(%d earlier)", t.Earlier)})
	}
	for _, m := range t.Moments {
		words := slices.DeleteFunc([]string{m.What, m.State, m.Error}, func(text string) bool { return text == "" })
		rows = append(rows, []any{m.At.UTC().Format("2006-01-02T15:04:05.000Z"), m.Kind, strings.Join(words, ": ")})
	}
	p.tableOf(rows, "WHEN", "KIND", "WHAT")
	if t.Partial {
		p.line("(there may be more commands and replies than were read)")
	}
}
