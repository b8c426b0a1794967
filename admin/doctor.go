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
	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/shell"
	"github.com/inorder/inorder/migrations"
)

// Checkup says what [Admin.Doctor] examines besides the database.
type Checkup struct {
	// Broker, if set, is asked about the topic of each aggregate type in use.
	Broker Broker
	// Topics defaults to the live relays' mapping.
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
		return []Finding{{"schema", "the schema is missing or out of date", a.command("migrate", "up")}}, nil
	case errors.Is(schemaErr, migrations.ErrTooNew):
		return []Finding{{"schema", schemaErr.Error(), "install the release of inorder that migrated the schema"}}, nil
	case schemaErr != nil && !denied(schemaErr):
		return nil, schemaErr
	}
	var found []Finding
	err := a.db.Run(ctx, collect(&found, pg.Exec(grantsSQL, a.db.Schema.Name())),
		collect(&found, pg.Exec(serverSQL, cmp.Or(c.OldTransaction, time.Minute).Seconds())))
	if err != nil {
		return nil, err
	}
	var failure error
	add := func(subject string, more []Finding, err error) {
		switch {
		case err == nil:
			found = append(found, more...)
		case denied(err):
			found = append(found, Finding{Unchecked, "could not check " + subject + ": " + err.Error(), "use a role that may read the schema"})
		default:
			failure = cmp.Or(failure, err)
		}
	}
	add("the schema's version", nil, schemaErr)
	relays, relaysErr := a.Relays(ctx)
	add("the relays", a.checkRelays(relays), relaysErr)
	slots, err := a.Slots(ctx)
	add("the slots", checkSlots(slots), err)
	switch {
	case c.Broker == nil:
	case len(c.Topics) == 0 && relaysErr != nil: // Without the mapping, the wrong topics would be judged.
		add("the topics", nil, relaysErr)
	default:
		mappings := []Mapping{c.Topics}
		if len(c.Topics) == 0 && len(relays) > 0 {
			mappings = column(relays, func(r Relay) Mapping { return r.Topics })
		}
		more, err := a.checkTopics(ctx, c.Broker, mappings)
		add("the topics", more, err)
	}
	return found, failure
}

func denied(err error) bool { return pg.Code(err) == pgerrcode.InsufficientPrivilege }

// grantsSQL asks only for what Doctor itself reads. It cannot know what else the role is for.
const grantsSQL = `
	SELECT 'grants', format('role %I lacks %s', current_user, privilege), format('GRANT %s TO %I', privilege, current_user)
	FROM pg_namespace n, LATERAL (
		SELECT format('USAGE ON SCHEMA %I', nspname) WHERE NOT has_schema_privilege(n.oid, 'USAGE')
		UNION ALL
		SELECT 'SELECT ON ' || string_agg(format('%I.%I', nspname, relname), ', ' ORDER BY relname) FROM pg_class c
		WHERE relnamespace = n.oid AND NOT has_table_privilege(c.oid, 'SELECT')
		  AND relname IN ('inorder_migrations', 'relays', 'shards', 'cursors', 'holds', 'backlog_candidates') HAVING count(*) > 0
		UNION ALL
		SELECT format('EXECUTE ON FUNCTION %I.%I', nspname, proname) FROM pg_proc p
		WHERE pronamespace = n.oid AND proname = 'aggregate_hash' AND NOT has_function_privilege(p.oid, 'EXECUTE')
	) lacking(privilege) WHERE nspname = $1::name`

// Other roles' transactions show only to members of pg_read_all_stats. Their
// statements are left out, since those may hold payloads.
const serverSQL = `
	SELECT 'standby', 'the database is a standby', 'connect relays to the primary' WHERE pg_is_in_recovery()
	UNION ALL
	SELECT 'fsync', 'fsync is off, so a crash can erase events that were published', 'set fsync = on' WHERE current_setting('fsync') = 'off'
	UNION ALL
	SELECT '` + Unchecked + `', 'could not check the transactions of other roles', format('GRANT pg_read_all_stats TO %I', current_user)
	WHERE EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND usesysid IS NOT NULL AND backend_type IS NULL)
	UNION ALL
	(SELECT 'old_transaction',
	        format('process %s (role %s, application "%s") has been in a transaction for %s: that delays its own events, and the sweep',
	               pid, usename, application_name, date_trunc('second', clock_timestamp() - xact_start)),
	        format('end it in its application, or with SELECT pg_terminate_backend(%s)', pid)
	 FROM pg_stat_activity
	 WHERE datname = current_database() AND backend_type = 'client backend' AND xact_start < now() - $1::float8 * interval '1 s'
	 ORDER BY xact_start LIMIT 20)`

var typesSQL = distinctSQL("inorder.cursors", "aggregate_type") + ` UNION ` + distinctSQL("inorder.holds", "aggregate_type") +
	` UNION (SELECT aggregate_type FROM inorder.backlog_candidates LIMIT $1::bigint)`

func (a *Admin) checkTopics(ctx context.Context, broker Broker, mappings []Mapping) ([]Finding, error) {
	names := map[string]bool{}
	for _, mapping := range mappings {
		for _, topic := range mapping {
			names[topic] = true
		}
	}
	err := a.db.Run(ctx, pg.Exec(typesSQL, countedEvents).Each(func(rows pgx.Rows) error {
		aggregateType, err := pgx.RowTo[string](rows)
		for _, mapping := range mappings {
			names[mapping.Topic(aggregateType)] = true
		}
		return err
	}))
	if err != nil {
		return nil, err
	}
	topics, err := broker.Describe(ctx, slices.Sorted(maps.Keys(names)))
	if err != nil {
		//nolint:nilerr // A broker out of reach is a finding, and must not hide the others.
		return []Finding{{"broker", "cannot ask the broker: " + err.Error(), "check the brokers' addresses, TLS, SASL and ACLs"}}, nil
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
		return []Finding{{"topic_missing", fmt.Sprintf("topic %s is missing or forbidden: %v", t.Name, t.Err),
			"create it, or grant access: kafka-topics.sh --bootstrap-server $KAFKA_BROKERS --create --topic " + shell.Quote(t.Name)}}
	}
	var found []Finding
	check := func(amiss bool, code, what, setting string) {
		if amiss {
			found = append(found, Finding{code, "topic " + t.Name + " " + what,
				"kafka-configs.sh --bootstrap-server $KAFKA_BROKERS --alter --topic " + shell.Quote(t.Name) + " --add-config " + setting})
		}
	}
	check(t.MaxMessageBytes < 1_000_000+4096, "topic_size",
		fmt.Sprintf("takes %d bytes, so an event that append accepts can become a dead letter", t.MaxMessageBytes),
		fmt.Sprint("max.message.bytes=", kafkaDefaultLimit))
	check(t.Compacted, "topic_compacted", "is compacted, which deletes all but an aggregate's last event", "cleanup.policy=delete")
	check(t.UncleanElection, "topic_unclean", "may elect a leader that lacks confirmed events", "unclean.leader.election.enable=false")
	check(t.Replicas > 1 && t.MinInSync < 2, "topic_in_sync", "confirms events that only one broker has", "min.insync.replicas=2")
	if t.Replicas < 2 {
		found = append(found, Finding{"topic_replicas", "topic " + t.Name + " has one replica, so losing a disk loses confirmed events",
			"in production, give it three with kafka-reassign-partitions.sh"})
	}
	return found
}
