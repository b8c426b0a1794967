package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
)

type consumersCmd struct {
	List   consumersListCmd   `cmd:"" help:"List consumers, and how far behind each is."`
	Show   consumersShowCmd   `cmd:"" help:"Show one consumer: its problems, positions and types."`
	Reset  consumersResetCmd  `cmd:"" help:"Have a consumer apply every event again, as to rebuild a projection."`
	Ignore consumersIgnoreCmd `cmd:"" help:"Give up a type that has no handler, or records that were missed."`
	Delete consumersDeleteCmd `cmd:"" help:"Forget a retired consumer, or a topic that it no longer reads."`
}

type consumerName struct {
	Name string `arg:"" help:"The consumer."`
}

func wholeSeconds(s float64) time.Duration { return time.Duration(s) * time.Second }

// drawConsumers leaves out each table that would be empty.
func drawConsumers(p *page, consumers ...admin.Consumer) {
	var readings, unapplied, passed [][]any
	for _, c := range consumers {
		if len(c.Topics) == 0 {
			readings = append(readings, []any{c.Name, "-", "-", 0, "-", "-"})
		}
		for _, r := range c.Topics {
			var lag, behind any = "unknown", "unknown"
			if r.Positioned {
				lag, behind = r.Lag, wholeSeconds(r.BehindSeconds)
			}
			readings = append(readings, []any{c.Name, r.Topic, cmp.Or(r.Group, "-"), r.Replicas, lag, behind})
		}
		if c.Parked+c.SetAside > 0 {
			unapplied = append(unapplied, []any{c.Name, about(c.Estimated, c.Parked), c.Failed, c.Gaps, c.Forks, c.Unhandled, c.Conflicts, c.SetAside})
		}
		for _, t := range c.Types {
			if t.Passed > 0 {
				passed = append(passed, []any{c.Name, t.AggregateType, t.EventType, t.Passed})
			}
		}
	}
	p.tableOf(readings, "CONSUMER", "TOPIC", "GROUP", "REPLICAS", "UNREAD", "BEHIND")
	p.tableOf(unapplied, "CONSUMER", "PARKED", "FAILED", "GAPS", "FORKS", "UNHANDLED", "CONFLICTS", "SET ASIDE")
	p.tableOf(passed, "CONSUMER", "TYPE", "EVENT", "PASSED OVER")
}

type consumersListCmd struct{}

func (consumersListCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	consumers, err := a.Consumers(ctx)
	if err != nil {
		return err
	}
	return s.show(consumers, func(p *page) {
		p.line("Consumers: %d", len(consumers))
		drawConsumers(p, consumers...)
	})
}

type consumersShowCmd struct{ consumerName }

func (c consumersShowCmd) Run(ctx context.Context, s *session, a *admin.Admin) (err error) {
	var shown struct {
		admin.Consumer
		Positions []admin.Position `json:"positions"`
		Problems  []admin.Finding  `json:"problems"`
	}
	if shown.Consumer, err = a.Consumer(ctx, c.Name); err != nil {
		return err
	}
	if shown.Positions, err = a.Positions(ctx, c.Name); err != nil {
		return err
	}
	shown.Problems = a.ConsumerProblems(shown.Consumer)
	return s.show(shown, func(p *page) {
		p.line("Consumer %s starts from %s.", c.Name, describeStart(shown.StartAt))
		p.findings(shown.Problems)
		drawConsumers(p, shown.Consumer)
		var positions, types [][]any
		for _, at := range shown.Positions {
			positions = append(positions, []any{at.Topic, at.Partition, at.Offset, at.End, at.EndReadAt})
		}
		for _, t := range shown.Types {
			types = append(types, []any{cmp.Or(t.AggregateType, "(any)"), cmp.Or(t.EventType, "(any)"), t.State})
		}
		p.tableOf(positions, "TOPIC", "PARTITION", "OFFSET", "END", "AS OF")
		p.tableOf(types, "TYPE", "EVENT", "STATE")
	})
}

func describeStart(at *time.Time) string {
	if at == nil || at.IsZero() {
		return "the oldest record"
	}
	return at.UTC().Format(time.RFC3339)
}

// start is a moment, "now", or "oldest" for none.
type start struct{ moment }

func (s *start) UnmarshalText(text []byte) error {
	switch strings.ToLower(strings.TrimSpace(string(text))) {
	case "oldest":
		s.at = time.Time{}
	case "now":
		s.at = time.Now()
	default:
		return s.moment.UnmarshalText(text)
	}
	return nil
}

type consumersResetCmd struct {
	consumerName
	From     start    `placeholder:"TIME" help:"Where to start: oldest (the default), now, a time (RFC 3339), or a duration ago such as 2h."`
	Truncate []string `placeholder:"TABLE" help:"Tables to empty in the same transaction."`
	consent
}

func (c consumersResetCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	return c.change(ctx, s, a, c.consent, "reset", func(p *page, _ admin.Consumer) {
		p.line("Consumer %s will forget what it has applied and parked, and start again from %s.", c.Name, describeStart(&c.From.at))
		if len(c.Truncate) > 0 {
			p.line("These tables will be emptied: %s.", strings.Join(c.Truncate, ", "))
			p.line("What both the topic and the producer's outbox have deleted cannot be applied again.")
		} else {
			p.line("No table will be emptied, so events that have taken effect may do so again.")
		}
	}, func(admin.Consumer) error {
		return a.ResetConsumer(ctx, c.Name, admin.Reset{From: c.From.at, Truncate: c.Truncate, Note: c.Note})
	})
}

// change shows the consumer and the plan, and acts once it has consent.
func (n consumerName) change(ctx context.Context, s *session, a *admin.Admin, c consent, verb string,
	plan func(*page, admin.Consumer), act func(admin.Consumer) error,
) error {
	listed, err := a.Consumer(ctx, n.Name)
	if err != nil {
		return err
	}
	return carryOut(ctx, s, c, verb, []admin.Consumer{listed}, func(p *page) {
		drawConsumers(p, listed)
		p.line("")
		plan(p, listed)
	}, act)
}

type consumersIgnoreCmd struct {
	consumerName
	Type   string `arg:"" optional:"" help:"The aggregate type."`
	Event  string `arg:"" optional:"" help:"Only this event type of it."`
	Losses bool   `help:"Do without the records that it has missed."`
	consent
}

func (c consumersIgnoreCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	if c.Losses == (c.Type != "") {
		return errors.New("either name an aggregate type, or pass --losses")
	}
	if !c.Losses {
		return c.change(ctx, s, a, c.consent, "ignored", func(p *page, _ admin.Consumer) {
			p.line("Consumer %s will pass over %s events of %s, those that it has parked too.", c.Name, cmp.Or(c.Event, "all"), c.Type)
		}, func(admin.Consumer) error {
			_, err := a.IgnoreType(ctx, c.Name, c.Type, c.Event, c.Note)
			return err
		})
	}
	listed, err := a.Consumer(ctx, c.Name)
	if err != nil {
		return err
	}
	return carryOut(ctx, s, c.consent, "accepted", listed.Losses, func(p *page) {
		p.row("TOPIC", "PARTITIONS", "CAUSE", "RECORDS", "NOTICED")
		for _, l := range listed.Losses {
			p.row(l.Topic, l.Partitions, l.Cause, l.Records, l.At)
		}
		p.line("The status will no longer say that consumer %s missed these.", c.Name)
	}, func(l admin.Loss) error { return a.AcceptLosses(ctx, c.Name, []admin.Loss{l}, c.Note) })
}

type consumersDeleteCmd struct {
	consumerName
	Topic string `selects:"" help:"Forget only that it reads this topic."`
	consent
}

func (c consumersDeleteCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	plan := fmt.Sprintf("Consumer %s will be forgotten, with all that it has parked. Started again, it would apply every event again.", c.Name)
	act := func(admin.Consumer) error { return a.DeleteConsumer(ctx, c.Name, c.Note) }
	if c.Topic != "" {
		plan = fmt.Sprintf("Consumer %s will no longer be expected to read topic %s.", c.Name, c.Topic)
		act = func(admin.Consumer) error { return a.DeleteReading(ctx, c.Name, c.Topic, c.Note) }
	}
	return c.change(ctx, s, a, c.consent, "deleted", func(p *page, _ admin.Consumer) { p.line("%s", plan) }, act)
}
