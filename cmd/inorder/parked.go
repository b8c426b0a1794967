package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
)

type parkedCmd struct {
	List        parkedListCmd  `cmd:"" help:"List the aggregates that consumers are stuck on."`
	Retry       parkedRetryCmd `cmd:"" help:"Try failed events again now."`
	Skip        parkedSkipCmd  `cmd:"" help:"Give up on the event, or the missing versions, that each is stuck at."`
	ResolveFork resolveForkCmd `cmd:"" help:"Follow the producer's new history."`
}

type parkedSelection struct {
	target
	Consumer string `selects:"" help:"Only this consumer."`
	Cause    choice `selects:"" enum:"failed,gap,fork,unhandled,conflict," default:"" help:"Only failed, gap, fork, unhandled or conflict."`
}

func (c parkedSelection) filter(limit int) admin.ParkedFilter {
	return admin.ParkedFilter{
		Consumer: c.Consumer, AggregateType: c.Type, AggregateID: c.ID, Cause: consumer.Cause(c.Cause), EventType: c.EventType, Limit: limit,
	}
}

func causeOf(e admin.Parked) string {
	if e.LeftOver {
		return "fork (left over)"
	}
	return string(e.Cause)
}

func isLeftOver(e admin.Parked) bool { return e.LeftOver }

func drawParked(p *page, parked []admin.Parked) {
	p.row("CONSUMER", "TYPE", "ID", "CAUSE", "EXPECTED", "PARKED", "EVENT", "ATTEMPTS", "SINCE", "ERROR")
	for _, e := range parked {
		p.row(e.Consumer, e.AggregateType, e.AggregateID, causeOf(e), e.Expected, e.Version, e.EventType, e.Attempts, e.Since, e.LastError)
	}
}

type parkedListCmd struct {
	parkedSelection
	listLimit
}

func (c parkedListCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	parked, err := a.Parked(ctx, c.filter(c.Limit))
	if err != nil {
		return err
	}
	sagas, err := sagasOf(ctx, a, parked)
	if err != nil {
		return err
	}
	return s.show(parked, func(p *page) {
		drawParked(p, parked)
		c.footer(p, len(parked))
		s.drawSagasOf(p, sagas)
		drawRemedies(p, parked, func(e admin.Parked) string { return e.Aggregate().String() }, a.ExplainParked)
	})
}

type parkedRetryCmd struct{ parkedSelection }

func (c parkedRetryCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	retried, err := a.RetryParked(ctx, c.filter(0))
	if err != nil {
		return err
	}
	if retried == 0 && c.ID != "" {
		return errors.New("nothing was retried: that aggregate is not stuck on a failed event; `inorder inspect` says how it stands")
	}
	return s.tally("retried", retried)
}

type parkedSkipCmd struct {
	parkedSelection
	consent
}

func (c parkedSkipCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	if c.Consumer == "" || c.ID == "" && c.Cause == "" {
		return errors.New("pass --consumer, and either name an aggregate or pass --cause")
	}
	parked, err := a.Parked(ctx, c.filter(0))
	if err != nil {
		return err
	}
	plan := func(p *page) {
		p.row("TYPE", "ID", "CAUSE", "FROM", "THROUGH")
		for _, e := range parked {
			p.row(e.AggregateType, e.AggregateID, causeOf(e), min(e.Expected, e.Version), e.SkipsThrough())
		}
		p.line("Consumer %s will never apply these versions.", c.Consumer)
		if slices.ContainsFunc(parked, isLeftOver) {
			p.line("Where an event is left over, only it is discarded: the new history's event of that version still counts.")
		}
	}
	return carryOut(ctx, s, c.consent, "skipped", parked, plan, func(p admin.Parked) error { return a.SkipParked(ctx, p, c.Note) })
}

type resolveForkCmd struct {
	target
	Consumer  string `required:"" help:"The consumer that met the fork."`
	Conflicts bool   `help:"Resolve conflicts instead: follow a second producer, which has replaced the first."`
	consent
}

func (c resolveForkCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	cause := consumer.Fork
	if c.Conflicts {
		cause = consumer.Conflict
	}
	forks, err := a.Parked(ctx, parkedSelection{c.target, c.Consumer, choice(cause)}.filter(0))
	if err != nil {
		return err
	}
	if c.ID == "" { // To follow one of these would apply later versions again.
		listed := len(forks)
		if forks = slices.DeleteFunc(forks, isLeftOver); len(forks) < listed {
			fmt.Fprintf(s.stderr, "inorder: leaving alone %d that are older than what was applied; `inorder parked list` says what to do\n", listed-len(forks))
		}
	}
	plan := func(p *page) {
		drawParked(p, forks)
		p.line("The parked events will be applied on top of what the old history did. Nothing is undone.")
		if slices.ContainsFunc(forks, isLeftOver) {
			p.line("This event is older than what was applied, so later versions will be applied again. Unless a clock was set back, skip it instead.")
		}
	}
	return carryOut(ctx, s, c.consent, "resolved", forks, plan, func(p admin.Parked) error { return a.ResolveFork(ctx, p, c.Note) })
}

type setAsideCmd struct {
	List    setAsideListCmd `cmd:"" help:"List them."`
	Discard discardCmd      `cmd:"" help:"Delete them."`
}

func drawSetAside(p *page, records []admin.SetAside) {
	p.row("RECORD", "CONSUMER", "TOPIC", "TIMES", "SINCE", "REASON")
	for _, r := range records {
		p.row(r.ID, r.Consumer, r.Topic, r.Times, r.Since, r.Reason)
	}
}

type setAsideListCmd struct {
	Consumer string `selects:"" help:"Only this consumer."`
	listLimit
}

func (c setAsideListCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	records, err := a.SetAside(ctx, c.Consumer, c.Limit)
	if err != nil {
		return err
	}
	return s.show(records, func(p *page) {
		drawSetAside(p, records)
		c.footer(p, len(records))
		drawRemedies(p, records, func(r admin.SetAside) string { return fmt.Sprint("record ", r.ID) }, a.ExplainSetAside)
	})
}

type discardCmd struct {
	Record   int64  `arg:"" optional:"" help:"Only this record."`
	Consumer string `required:"" help:"The consumer that set them aside."`
	consent
}

func (c discardCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	records, err := a.SetAside(ctx, c.Consumer, 0)
	if err != nil {
		return fmt.Errorf("list records: %w", err)
	}
	records = slices.DeleteFunc(records, func(r admin.SetAside) bool { return c.Record != 0 && r.ID != c.Record })
	return carryOut(ctx, s, c.consent, "discarded", records, func(p *page) { drawSetAside(p, records) },
		func(r admin.SetAside) error { return a.Discard(ctx, r, c.Note) })
}
