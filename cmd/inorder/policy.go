package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/inorder/inorder/admin"
)

type policyCmd struct {
	Show policyShowCmd `cmd:"" help:"Show the policy in force."`
	Set  policySetCmd  `cmd:"" help:"Change it. Only this can keep less, or move events elsewhere."`
}

type policyShowCmd struct{}

func (policyShowCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	policy, err := a.Policy(ctx)
	if err != nil {
		return err
	}
	return s.show(policy, func(p *page) { drawPolicy(p, policy) })
}

func drawPolicy(p *page, policy admin.Policy) {
	p.row("retention", policy.Retention)
	p.row("saga retention", policy.SagaRetention)
	p.row("archive required", policy.Archive)
	p.row("cluster", cmp.Or(policy.Cluster, "none yet"))
	p.row("outbox", cmp.Or(policy.Outbox, "none yet"))
	if len(policy.Topics) > 0 {
		p.table("TYPE", "TOPIC")
	}
	for _, aggregateType := range slices.Sorted(maps.Keys(policy.Topics)) {
		p.row(aggregateType, policy.Topics[aggregateType])
	}
}

// No flag has a variable: a relay's environment must not become an operator's decision.
type policySetCmd struct {
	Retention     retention `placeholder:"7d" help:"How long published events are kept: a duration, or forever."`
	SagaRetention retention `placeholder:"7d" help:"How long finished sagas, and so their ids, are kept."`
	Archive       choice    `selects:"" enum:"required,off," default:"" help:"required, or off: whether only relays with an archive may delete events."`
	Topic         []string  `placeholder:"TYPE=TOPIC" help:"Move an aggregate type to another topic."`
	Cluster       string    `selects:"" placeholder:"ID" help:"Move to the Kafka cluster with this id."`
	consent
}

func (c policySetCmd) Run(ctx context.Context, s *session, a *admin.Admin) error {
	topics, err := brokerFlags{Topics: c.Topic}.mapping()
	if err != nil {
		return err
	}
	change := admin.PolicyChange{
		Retention: admin.Retention(c.Retention), SagaRetention: admin.Retention(c.SagaRetention),
		Topics: topics, Cluster: strings.TrimSpace(c.Cluster),
	}
	if c.Archive != "" {
		change.Archive = new(c.Archive == "required")
	}
	policy, err := a.Policy(ctx)
	if err != nil {
		return err
	}
	parts := change.Against(policy)
	if len(parts) == 0 {
		return errors.New("pass --retention, --saga-retention, --archive, --topic or --cluster")
	}
	plan := func(p *page) {
		p.row("SETTING", "FROM", "TO")
		for _, part := range parts {
			p.row(part.Setting, part.From, part.To)
		}
	}
	if c.DryRun {
		return s.show(parts, plan)
	}
	if err := s.confirm(ctx, c.consent, plan); err != nil {
		return err
	}
	if policy, err = a.SetPolicy(ctx, change, c.Note); err != nil {
		return err
	}
	return s.show(policy, func(p *page) { drawPolicy(p, policy) })
}
