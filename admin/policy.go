package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/publish"
)

// Retention is how long something is kept. In JSON it is text, such as "7d" or "forever".
type Retention time.Duration

// Forever is the retention that deletes nothing.
const Forever = Retention(store.Forever)

func (r Retention) String() string { return store.RetentionText(time.Duration(r)) }

// MarshalText implements [encoding.TextMarshaler].
func (r Retention) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// Mapping maps aggregate types to topics.
type Mapping map[string]string

// Topic returns an aggregate type's topic, which is its own name unless it is mapped.
func (m Mapping) Topic(aggregateType string) string { return cmp.Or(m[aggregateType], aggregateType) }

// Policy is what the database holds for all replicas: where events go, and when
// anything is deleted. A replica adds to it as it starts, and never keeps less.
type Policy struct {
	// Retention is for published events, and SagaRetention for finished sagas. After
	// an upgrade each is zero, which deletes nothing, until someone states it.
	Retention     Retention `json:"retention"`
	SagaRetention Retention `json:"saga_retention"`
	// Archive means that only a relay with an archive may delete events.
	Archive bool `json:"archive_required"`
	// Topics has each aggregate type that was ever mapped or published.
	Topics Mapping `json:"topics"`
	// Cluster is the id of the Kafka cluster, and Outbox the identity that records carry.
	// They are empty until a relay has run.
	Cluster string `json:"cluster"`
	Outbox  string `json:"outbox"`
}

func policyOf(p store.Policy) Policy {
	return Policy{Retention(p.EventRetention), Retention(p.SagaRetention), p.Archive, p.Topics, p.Cluster, p.Outbox}
}

// Policy returns the policy in force.
func (a *Admin) Policy(ctx context.Context) (Policy, error) {
	var p store.Policy
	err := a.db.Run(ctx, store.ReadPolicy(&p))
	return policyOf(p), err
}

// PolicyChange replaces parts of the policy. A zero field leaves its part as it is.
type PolicyChange struct {
	Retention, SagaRetention Retention
	// Archive requires an archive, or drops the requirement.
	Archive *bool
	// Topics moves the types that it names. Their earlier events stay where they are.
	Topics Mapping
	// Cluster is the id of the cluster to move to. Relays of any other stop sending.
	Cluster string
}

func (c PolicyChange) check() error {
	err := errors.Join(
		store.CheckRetention("the retention", time.Duration(c.Retention)),
		store.CheckRetention("the saga retention", time.Duration(c.SagaRetention)))
	switch topicsErr := store.CheckTopics(c.Topics); {
	case topicsErr != nil:
		return topicsErr
	case !pg.IsText(c.Cluster) || strings.TrimSpace(c.Cluster) != c.Cluster:
		return fmt.Errorf("%q is not a cluster's id", c.Cluster)
	case len(c.Against(Policy{})) == 0:
		return errors.New("the change names no part of the policy")
	}
	return err
}

// PolicyDifference is one part of a change.
type PolicyDifference struct {
	Setting string `json:"setting"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// Against lists the parts that the change names, each with its value in p.
func (c PolicyChange) Against(p Policy) (parts []PolicyDifference) {
	add := func(named bool, setting string, from, to any) {
		if named {
			parts = append(parts, PolicyDifference{setting, cmp.Or(fmt.Sprint(from), "none"), fmt.Sprint(to)})
		}
	}
	add(c.Retention != 0, "retention", p.Retention, c.Retention)
	add(c.SagaRetention != 0, "saga retention", p.SagaRetention, c.SagaRetention)
	add(c.Archive != nil, "archive required", p.Archive, c.Archive != nil && *c.Archive)
	add(c.Cluster != "", "cluster", p.Cluster, c.Cluster)
	for _, aggregateType := range slices.Sorted(maps.Keys(c.Topics)) {
		add(true, "topic of "+aggregateType, p.Topics[aggregateType], c.Topics[aggregateType])
	}
	return parts
}

// SetPolicy makes a change, even one that keeps less, audits it, and returns the
// policy in force. Running replicas follow it within a second. One that later
// starts with a longer retention, or with an archive, keeps more again.
func (a *Admin) SetPolicy(ctx context.Context, c PolicyChange, note string) (Policy, error) {
	if err := c.check(); err != nil {
		return Policy{}, err
	}
	change := store.Policy{
		EventRetention: time.Duration(c.Retention), SagaRetention: time.Duration(c.SagaRetention),
		Archive: c.Archive != nil && *c.Archive, Topics: c.Topics, Cluster: c.Cluster,
	}
	var before, after store.Policy
	err := store.InTx(ctx, a.db, func(tx store.Tx) error {
		if err := tx.Run(ctx, store.ReplacePolicy(change, c.Archive != nil, &before)...); err != nil {
			return err
		}
		statements := []pg.Statement{store.ReadPolicy(&after)}
		for _, part := range c.Against(policyOf(before)) {
			statements = append(statements, store.Audit(a.entry("set policy", part.Setting, "from "+part.From+" to "+part.To, note)))
		}
		return tx.Run(ctx, statements...)
	})
	return policyOf(after), err
}

// policyWith returns the policy, with the given topics in place of its own.
func (a *Admin) policyWith(ctx context.Context, given Mapping) (Policy, error) {
	p, err := a.Policy(ctx)
	if err == nil {
		maps.Copy(p.Topics, given)
	}
	return p, err
}

// policyToSend is policyWith for sending, where a guess could put events in the wrong place.
func (a *Admin) policyToSend(ctx context.Context, sender publish.Sender, given Mapping) (Policy, error) {
	p, err := a.policyWith(ctx, given)
	if err != nil {
		return p, err
	}
	if p.Outbox == "" && len(given) == 0 {
		return p, errors.New("no relay has yet recorded where events go: start one, or give the relays' mapping " +
			"with --topic TYPE=TOPIC (in Go, Topics); if they map nothing, map a type to its own name")
	}
	broker, ok := sender.(publish.Cluster)
	if !ok || p.Cluster == "" {
		return p, nil
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	id, err := broker.ClusterID(ctx)
	if err == nil && id != "" && id != p.Cluster {
		err = fmt.Errorf("events go to the Kafka cluster %s, and these brokers are of %s", p.Cluster, id)
	}
	return p, err
}

// policyFindings says what the policy leaves undone, and what hides events from the relays.
func (a *Admin) policyFindings(ctx context.Context, relays []Relay) (found []Finding, err error) {
	var (
		p                             store.Policy
		anyEvents, anySagas, anyStray bool
		secured                       []string
	)
	err = a.db.Run(ctx, store.ReadPolicy(&p), store.ReadRetained(&anyEvents, &anySagas),
		store.SeesStrays(&anyStray), store.RowSecured(a.db.Schema, &secured))
	check := func(amiss bool, code, what string, advice ...Advice) {
		if amiss && err == nil {
			found = append(found, NewFinding(code, what, advice...))
		}
	}
	check(p.EventRetention == 0 && anyEvents, "retention_undecided", "no retention has been stated since the upgrade, so no event is deleted",
		a.run("first start any relay that archives; then state yours, or the default with", "policy", "set", "--retention=7d"))
	check(p.SagaRetention == 0 && anySagas, "saga_retention_undecided", "no saga retention has been stated since the upgrade, so no saga is deleted",
		a.run("state yours, or the default with", "policy", "set", "--saga-retention=7d"))
	check(p.Archive && p.EventRetention != store.Forever && len(relays) > 0 && !slices.ContainsFunc(relays, func(r Relay) bool { return r.Archives }),
		"no_archive", "an archive is required and no live relay has one, so no event is deleted",
		a.run("start a relay with Config.Archive, or drop the requirement with", "policy", "set", "--archive=off"))
	check(anyStray, "stray", "unpublished events lie where no relay will look, as after a restore of data alone",
		a.run("a running relay finds them within seconds, and so does", "reconcile", "--repair"))
	check(len(secured) > 0, "row_security", "row-level security on "+strings.Join(secured, ", ")+" could hide rows from this role, and from relays",
		Advice{Words: "disable it on those tables, or give inorder's roles BYPASSRLS"})
	return found, err
}
