package store

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/pg"
	"github.com/inorder/inorder/internal/setting"
)

// Forever is the retention that deletes nothing.
const Forever time.Duration = 1<<63 - 1

// CheckRetention refuses one that is a number without its unit: under a second or,
// like 30 days in the milliseconds of Kafka's retention.ms, a few seconds and an odd fraction.
func CheckRetention(name string, d time.Duration) error {
	if d >= time.Second && d < time.Minute && d%(100*time.Millisecond) != 0 {
		return fmt.Errorf("%s is %v; did you mean %d*time.Millisecond?", name, d, d)
	}
	return setting.Duration(name, &d, 0, time.Second)
}

// RetentionText returns a retention as an operator would type it.
func RetentionText(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d == 0:
		return "undecided"
	case d == Forever:
		return "forever"
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	}
	return d.String()
}

// CheckTopics refuses a mapping that could never match. The rest of the rules for
// a topic are the publisher's, which may not be Kafka's.
func CheckTopics(topics map[string]string) error {
	for aggregateType, topic := range topics {
		if err := setting.Topic("an aggregate type", aggregateType); err != nil {
			return err
		}
		if topic == "" || !pg.IsText(topic) || strings.ContainsFunc(topic, unicode.IsSpace) {
			return fmt.Errorf("the topic of %s is %q; it must be a name without white space", aggregateType, topic)
		}
	}
	return nil
}

// Policy is what replicas must agree on. In one that is stated, a zero field has no opinion.
type Policy struct {
	// A retention in force is zero while it is undecided, and then nothing is deleted.
	EventRetention, SagaRetention time.Duration
	// Archive means that only a relay with an archive may delete events.
	Archive bool
	// Topics has the topic of each aggregate type that was ever mapped or published.
	Topics map[string]string
	// Cluster is the id of the Kafka cluster.
	Cluster string
	// Outbox is the identity that this outbox's records carry.
	Outbox string
}

// Topic returns where an aggregate type's events go.
func (p Policy) Topic(aggregateType string) string {
	return cmp.Or(p.Topics[aggregateType], aggregateType)
}

// sagaRetentionSQL is the retention in force, for the statement that deletes. It is NULL while undecided.
const sagaRetentionSQL = `(SELECT saga_retention FROM inorder.policy)`

// ReadPolicy reads the policy in force.
func ReadPolicy(into *Policy) pg.Statement {
	return pg.Exec(`
		SELECT coalesce(extract(epoch FROM event_retention), 0)::float8, coalesce(extract(epoch FROM saga_retention), 0)::float8,
		       archive, topics, coalesce(cluster, ''), coalesce(outbox, '') FROM inorder.policy`).Each(func(rows pgx.Rows) error {
		var (
			p             Policy
			events, sagas float64
		)
		if err := rows.Scan(&events, &sagas, &p.Archive, &p.Topics, &p.Cluster, &p.Outbox); err != nil {
			return err
		}
		p.EventRetention, p.SagaRetention = retention(events), retention(sagas)
		*into = p
		return nil
	})
}

func retention(seconds float64) time.Duration {
	if seconds >= float64(Forever/time.Second) {
		return Forever
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
}

// rows returns the fields that have an opinion, as the columns of policy_statements.
func (p Policy) rows() (settings, subjects, values []string) {
	add := func(stated bool, name, subject, value string) {
		if stated {
			settings, subjects, values = append(settings, name), append(subjects, subject), append(values, value)
		}
	}
	add(p.EventRetention > 0, "event_retention", "", strconv.FormatInt(p.EventRetention.Microseconds(), 10))
	add(p.SagaRetention > 0, "saga_retention", "", strconv.FormatInt(p.SagaRetention.Microseconds(), 10))
	add(p.Archive, "archive", "", "required")
	add(p.Cluster != "", "cluster", "", p.Cluster)
	add(p.Outbox != "", "outbox", "", p.Outbox)
	for aggregateType, topic := range p.Topics {
		add(true, "topic", aggregateType, topic)
	}
	return settings, subjects, values
}

// Without the lock, two replicas could each take their own name for the first.
// Events go out under what is stated, so a crash must not erase it.
var lockPolicy = pg.Exec(`SELECT pg_advisory_xact_lock(hashtextextended('inorder policy', 0)), ` + pg.Durable)

// A name is stated once, and so is each length of retention. The view makes the longest hold.
const stateSettingsSQL = `
	INSERT INTO inorder.policy_statements (setting, subject, value)
	SELECT * FROM unnest($1::text[], $2::text[], $3::text[]) new(setting, subject, value)
	WHERE NOT EXISTS (SELECT FROM inorder.policy_statements old WHERE (old.setting, old.subject) = (new.setting, new.subject)
	                  AND (old.setting NOT LIKE '%retention' OR old.value = new.value))`

// unlessShorter is a further condition of stateSettingsSQL. The default has no row, so any
// statement would replace it. This leaves out a shorter one, if the default already keeps some of the given rows.
func unlessShorter(name, rows string) string {
	return ` AND CASE WHEN new.setting = '` + name + `' THEN (
		SELECT wish < ` + name + ` AND EXISTS (SELECT FROM ` + rows + `)
		FROM inorder.policy, LATERAL (SELECT new.value::bigint * interval '1 microsecond') w(wish)) END IS NOT TRUE`
}

// StatePolicy adds what is safe of a replica's wishes: whatever keeps more, and
// whatever nobody has stated or relied on yet. It returns the policy that is then in force.
func StatePolicy(ctx context.Context, db Runner, wishes Policy) (inForce Policy, err error) {
	settings, subjects, values := wishes.rows()
	sql := stateSettingsSQL // A relay's role may not read sagas, nor an engine's cursors.
	if wishes.EventRetention > 0 {
		sql += unlessShorter("event_retention", `inorder.cursors`)
	}
	if wishes.SagaRetention > 0 {
		sql += unlessShorter("saga_retention", `inorder.sagas WHERE finished_at < inorder.saga_now() - wish`)
	}
	err = db.Run(ctx, lockPolicy, pg.Exec(sql, settings, subjects, values), ReadPolicy(&inForce))
	return inForce, err
}

// ReplacePolicy is an operator's change. Each field that has an opinion replaces
// the one in force, even if it keeps less. With setArchive, a false Archive is an opinion too.
func ReplacePolicy(change Policy, setArchive bool, before *Policy) []pg.Statement {
	settings, subjects, values := change.rows()
	return []pg.Statement{
		lockPolicy, ReadPolicy(before),
		pg.Exec(`DELETE FROM inorder.policy_statements
			WHERE (setting, subject) IN (SELECT * FROM unnest($1::text[], $2::text[])) OR setting = 'archive' AND $3::boolean`,
			settings, subjects, setArchive),
		pg.Exec(stateSettingsSQL, settings, subjects, values),
	}
}

// ReadRetained reads whether there is anything for each retention to apply to.
func ReadRetained(events, sagas *bool) pg.Statement {
	return pg.Exec(`SELECT EXISTS (SELECT FROM inorder.retained_events),
		EXISTS (SELECT FROM inorder.sagas) OR EXISTS (SELECT FROM inorder.saga_replies)`).Into(events, sagas)
}
