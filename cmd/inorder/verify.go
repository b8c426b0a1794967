package main

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/pg"
)

type verifyCmd struct {
	Producer       string   `required:"" selects:"" env:"INORDER_PRODUCER_URL" placeholder:"URL" help:"The producer's PostgreSQL. DATABASE_URL is the consumer's."`
	ProducerSchema string   `default:"inorder" env:"INORDER_PRODUCER_SCHEMA" help:"Schema that holds the producer's outbox."`
	Consumer       string   `required:"" selects:"" help:"The consumer to check."`
	Repair         bool     `help:"Fetch what is missing from the outbox, for this consumer alone."`
	Accept         bool     `help:"Do without the versions that cannot be fetched or compared: swept, overtaken, diverged or uncompared. It asks first."`
	Patience       duration `default:"30s" help:"How long to wait for the consumer to read what has been published."`
	Limit          int      `default:"20" help:"The most differences to list of each verdict; 0 for all."`
	consent
}

func (c verifyCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	pool, err := newPool(ctx, "--producer", c.Producer)
	if err != nil {
		return err
	}
	defer pg.Close(pool)
	producer, err := admin.New(pool, admin.Config{Schema: tidy(c.ProducerSchema)})
	if err != nil {
		return err
	}
	if c.Limit == 0 {
		c.Limit = math.MaxInt
	}
	verification := admin.Verification{
		Producer: producer, Consumer: c.Consumer, Repair: c.Repair && !c.DryRun, Note: c.Note, Patience: time.Duration(c.Patience), Limit: c.Limit,
		Progress: func(aggregates int64) { s.progress("compared %d aggregates", aggregates) },
	}
	verification.Progress(0)
	result, err := a.Verify(ctx, verification)
	if verification.Accept = result.Unrepairable(); err == nil && c.Accept && !c.DryRun && verification.Accept > 0 {
		err = s.confirm(ctx, c.consent, func(p *page) {
			drawVerified(p, result)
			p.line("Consumer %s will do without the versions that are swept, overtaken, diverged or uncompared: %d.", c.Consumer, verification.Accept)
		})
		if err == nil {
			result, err = a.Verify(ctx, verification)
		}
	}
	if err == nil {
		err = s.show(result, func(p *page) { drawVerified(p, result) })
	}
	switch {
	case err != nil || result.Whole:
		return err
	case result.Amiss > 0:
		return errAmiss
	}
	return errors.New("undecided: nothing is known to be lost, but some events could not be accounted for")
}

func drawVerified(p *page, r admin.Verified) {
	headline := "Whole."
	if r.Amiss > 0 {
		headline = "NOT WHOLE."
	} else if !r.Whole {
		headline = "UNDECIDED."
	}
	p.line("%s Aggregates compared: %d, of %s.", headline, r.Aggregates, strings.Join(r.Types, ", "))
	if r.LossesCleared > 0 {
		p.line("The status no longer says that it missed records.")
	}
	p.findings(r.Findings)
	var counts, differences [][]any
	for _, verdict := range slices.Sorted(maps.Keys(r.Versions)) {
		counts = append(counts, []any{verdict, r.Versions[verdict]})
		for _, d := range r.Differences {
			if d.Verdict == verdict {
				differences = append(differences, []any{verdict, d.AggregateType, d.AggregateID, d.From, d.Through})
			}
		}
	}
	p.tableOf(counts, "VERDICT", "VERSIONS")
	p.tableOf(differences, "VERDICT", "TYPE", "ID", "FROM", "THROUGH")
}
