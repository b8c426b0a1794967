package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/shell"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/migrations"
)

// Checkup says what [Admin.Doctor] examines besides the database.
type Checkup struct {
	// Broker, if set, is asked about the topic of each aggregate type in use.
	Broker Broker
	// Topics, if set, takes the place of the policy's topic for the types that it names.
	Topics Mapping
	// OldTransaction is the age at which one is pointed out. The default is a minute.
	OldTransaction time.Duration
}

// Unchecked is the code of a [Finding] that says what [Admin.Doctor] could not
// examine. It does not mean that anything is amiss.
const Unchecked = "unchecked"

// Doctor examines the set-up: the schema, durability, the relays and their
// slots, old transactions and the topics. It changes nothing. If the role may
// not read something, Doctor names the grant, and goes on with the rest.
func (a *Admin) Doctor(ctx context.Context, c Checkup) ([]Finding, error) {
	schemaErr := a.checkSchema(ctx)
	switch {
	case errors.Is(schemaErr, migrations.ErrNotMigrated):
		return []Finding{NewFinding("schema", "the schema is missing or out of date", a.run("", "migrate", "up"))}, nil
	case errors.Is(schemaErr, migrations.ErrTooNew):
		return []Finding{NewFinding("schema", schemaErr.Error(), Advice{Words: "install the release of inorder that migrated the schema"})}, nil
	case schemaErr != nil && !denied(schemaErr):
		return nil, schemaErr
	}
	found, err := a.checkServer(ctx, cmp.Or(c.OldTransaction, time.Minute))
	if err != nil {
		return nil, err
	}
	var failure error
	add := func(subject string, more []Finding, err error) {
		switch {
		case err == nil:
			found = append(found, more...)
		case denied(err):
			found = append(found, NewFinding(Unchecked, "could not check "+subject+": "+err.Error(), Advice{Words: "use a role that may read the schema"}))
		default:
			failure = cmp.Or(failure, err)
		}
	}
	add("the schema's version", nil, schemaErr)
	relays, relaysErr := a.Relays(ctx)
	var onlyConsumes bool
	if err := a.db.Run(ctx, store.OnlyConsumes(&onlyConsumes)); !denied(err) { // A role that may not ask is told of the relays.
		failure = cmp.Or(failure, err)
	}
	if !onlyConsumes || len(relays) > 0 {
		add("the relays", a.checkRelays(relays), relaysErr)
	}
	slots, err := a.Slots(ctx)
	add("the slots", checkSlots(slots), err)
	if c.Broker != nil {
		more, err := a.checkTopics(ctx, c.Broker, c.Topics)
		add("the topics", more, err)
	}
	return found, failure
}

func denied(err error) bool { return pg.Code(err) == pgerrcode.InsufficientPrivilege }

func (a *Admin) checkServer(ctx context.Context, oldAfter time.Duration) (found []Finding, err error) {
	var (
		server  store.Server
		lacking []string
		old     []store.OldTransaction
	)
	err = a.db.Run(ctx, store.ReadServer(&server), collectNames(&lacking, store.LackingGrants(a.db.Schema)), collect(&old, store.OldTransactions(oldAfter)))
	if err != nil {
		return nil, err
	}
	found = []Finding{}
	check := func(amiss bool, code, what string, advice ...Advice) {
		if amiss {
			found = append(found, NewFinding(code, what, advice...))
		}
	}
	grant := func(privilege string) Advice { return Advice{Command: "GRANT " + privilege + " TO " + server.Role} }
	for _, privilege := range lacking {
		found = append(found, NewFinding("grants", "role "+server.Role+" lacks "+privilege, grant(privilege)))
	}
	check(server.Standby, "standby", "the database is a standby", Advice{Words: "connect relays to the primary"})
	check(server.NoSync, "fsync", "fsync is off, so a crash can erase events that were published", Advice{Words: "set fsync = on"})
	check(server.HidesOthers, Unchecked, "could not check the transactions of other roles", grant("pg_read_all_stats"))
	for _, t := range old {
		const harm = "that delays its own events, and the sweep"
		check(t.Prepared == "", "old_transaction",
			fmt.Sprintf("process %d (role %s, application %q) has been in a transaction for %v: %s", t.Process, t.Role, t.Application, t.Age, harm),
			Advice{"end it in its application, or with", fmt.Sprintf("SELECT pg_terminate_backend(%d)", t.Process)})
		check(t.Prepared != "", "prepared_transaction",
			fmt.Sprintf("transaction %s (role %s) has been prepared for %v: %s", t.Prepared, t.Role, t.Age, harm),
			Advice{"find out what its coordinator decided, and run", "COMMIT PREPARED " + t.Prepared}, Advice{"or", "ROLLBACK PREPARED " + t.Prepared})
	}
	return found, nil
}

func (a *Admin) checkTopics(ctx context.Context, broker Broker, given Mapping) ([]Finding, error) {
	policy, err := a.policyWith(ctx, given)
	if err != nil {
		return nil, err
	}
	var types []string
	if err := a.db.Run(ctx, collectNames(&types, store.AggregateTypes())); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, aggregateType := range slices.AppendSeq(types, maps.Keys(policy.Topics)) {
		names[policy.Topics.Topic(aggregateType)] = true
	}
	topics, err := broker.Describe(ctx, slices.Sorted(maps.Keys(names)))
	if err != nil {
		//nolint:nilerr // A broker out of reach is a finding, and must not hide the others.
		return []Finding{NewFinding("broker", "cannot ask the broker: "+err.Error(), Advice{Words: "check the brokers' addresses, TLS, SASL and ACLs"})}, nil
	}
	var found []Finding
	for _, topic := range topics {
		found = append(found, topic.findings()...)
	}
	return found, nil
}

// kafkaDefaultLimit has room for the largest event that append accepts by default.
const kafkaDefaultLimit = 1_048_588

func (t Topic) findings() []Finding {
	if t.Err != nil {
		return []Finding{NewFinding("topic_missing", fmt.Sprintf("topic %s is missing or forbidden: %v", t.Name, t.Err),
			Advice{"grant access, or create it with", "kafka-topics.sh --bootstrap-server $KAFKA_BROKERS --create --topic " + shell.Quote(t.Name)})}
	}
	var found []Finding
	check := func(amiss bool, code, what string, advice Advice) {
		if amiss && t.SettingsErr == nil {
			found = append(found, NewFinding(code, "topic "+t.Name+" "+what, advice))
		}
	}
	set := func(setting string) Advice { return Advice{Command: alterTopic(t.Name, setting)} }
	check(t.MaxMessageBytes < 1_000_000+4096, "topic_size",
		fmt.Sprintf("takes %d bytes, so an event that append accepts can become a dead letter", t.MaxMessageBytes),
		set(fmt.Sprint("max.message.bytes=", kafkaDefaultLimit)))
	check(t.Compacted, "topic_compacted", "is compacted, which deletes all but an aggregate's last event", set("cleanup.policy=delete"))
	check(t.UncleanElection, "topic_unclean", "may elect a leader that lacks confirmed events", set("unclean.leader.election.enable=false"))
	check(t.Replicas > 1 && t.MinInSync < 2, "topic_in_sync", "confirms events that only one broker has", set("min.insync.replicas=2"))
	if t.SettingsErr != nil {
		found = append(found, NewFinding(Unchecked, fmt.Sprintf("could not check the settings of topic %s: %v", t.Name, t.SettingsErr),
			Advice{Words: "grant DescribeConfigs on the topic"}))
	}
	if t.Replicas < 2 {
		found = append(found, NewFinding("topic_replicas", "topic "+t.Name+" has one replica, so losing a disk loses confirmed events",
			Advice{Words: "in production, give it three with kafka-reassign-partitions.sh"}))
	}
	return found
}

func alterTopic(topic, setting string) string {
	return "kafka-configs.sh --bootstrap-server $KAFKA_BROKERS --alter --topic " + shell.Quote(topic) + " --add-config " + setting
}
