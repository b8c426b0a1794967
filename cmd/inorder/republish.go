package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/publish"
)

// moment is a time, or a duration that stands for so long ago.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	word := tidy(string(text))
	if ago, err := parseDuration(word); err == nil {
		m.at = time.Now().Add(-ago)
	} else if monthsOrMinutes.MatchString(word) {
		return err
	} else if m.at, err = time.Parse(time.RFC3339, strings.ToUpper(word)); err != nil {
		return fmt.Errorf("%q is neither a time such as 2027-01-31T09:00:00Z nor a duration such as 2h or 3d", word)
	}
	return nil
}

type republishCmd struct {
	Type        string      `arg:"" optional:"" help:"Only this aggregate type."`
	ID          string      `arg:"" optional:"" help:"Only this aggregate of it."`
	FromVersion int64       `placeholder:"N" help:"Leave out earlier versions."`
	Since       moment      `placeholder:"TIME" help:"Only events appended since a time (RFC 3339), or for a duration such as 2h."`
	Until       moment      `placeholder:"TIME" help:"Only events appended before it."`
	DryRun      bool        `help:"Count, and send nothing."`
	Kafka       brokerFlags `embed:"" group:"Kafka"`
}

func (c republishCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	if c.Type == "" && c.Since.at.IsZero() && c.Until.at.IsZero() {
		return errors.New("name an aggregate type, or pass --since or --until")
	}
	topics, err := c.Kafka.mapping()
	if err != nil {
		return err
	}
	var sender publish.Sender
	verb := "would republish"
	if !c.DryRun {
		publisher, err := c.Kafka.publisher(nil)
		if err != nil {
			return err
		}
		defer publisher.Close()
		sender, verb = publisher, "republished"
	}
	progress := func(r admin.Republished) { s.progress("%s %d events", verb, r.Events) }
	progress(admin.Republished{})
	result, err := a.Republish(ctx, sender, admin.Republication{
		Selection: admin.Selection{AggregateType: c.Type, AggregateID: c.ID, FromVersion: c.FromVersion, Since: c.Since.at, Until: c.Until.at},
		Topics:    topics, DryRun: c.DryRun, Progress: progress,
	})
	if err != nil {
		return fmt.Errorf("after %d events: %w", result.Events, err)
	}
	err = s.show(result, func(p *page) {
		p.line("%s %d events", verb, result.Events)
		for _, topic := range slices.Sorted(maps.Keys(result.Topics)) {
			p.row("  to "+topic, result.Topics[topic])
		}
	})
	switch {
	case err != nil:
		return err
	case result.Swept > 0:
		return fmt.Errorf("%d earlier versions have been swept, so a consumer that waits for them must skip them; --from-version asks for later ones only", result.Swept)
	case result.Events == 0 && !c.DryRun:
		return errors.New("nothing matches: the outbox retains no such event that has been published")
	}
	return nil
}
